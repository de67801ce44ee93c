"""From tables of word counts by class to probabilities and verdicts. No estimator is known here."""
