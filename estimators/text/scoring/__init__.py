"""From tables of word counts by class to probabilities and verdicts, for any text classifier."""
