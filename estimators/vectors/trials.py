"""Score held-out rows by quick point fits: for a temperature, a source weight and the verdict."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from bayes_transfer.estimators.vectors.data import Vectors

N_FOLDS, MAX_HELD_OUT = 3, 900
N_REHEARSALS, MAX_PLAYERS, ROWS_PER_PLAYER = 4, 32, 30
TEMPERATURES = 2 ** np.arange(0, 8, 0.25)
# An example may be an outlier or mislabelled, so this much probability is spread over all classes.
HEDGE = 0.01

# From training rows, new rows and the classes that compete, to log scores as rows × those classes.
type QuickFit = Callable[[Vectors, np.ndarray, np.ndarray], np.ndarray]


class Trial:
    """Rows that are held out in turn. A round is their positions and the classes that compete."""

    def __init__(self, rows: Vectors, rounds: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.rows, self.rounds = rows, [each for each in rounds if len(each[0])]

    @classmethod
    def of_target(
        cls, rows: Vectors, in_target: np.ndarray, classes: np.ndarray, needs_example: bool
    ) -> "Trial":
        """Cross-validation of the target's rows, but for those that their class cannot spare."""
        spare = np.bincount(rows.label)[rows.label] > needs_example
        held = np.flatnonzero(in_target & spare)
        held = held[np.argsort(rows.label[held], kind="stable")][:: 1 + len(held) // MAX_HELD_OUT]
        return cls(rows, [(held[fold::N_FOLDS], classes) for fold in range(N_FOLDS)])

    @classmethod
    def rehearsal(cls, rows: Vectors, n_examples: int, rng: np.random.Generator) -> "Trial":
        """Groups of classes in turn play new ones, and keep only `n_examples` rows each."""
        count = np.bincount(rows.label)
        players = rng.permutation(np.flatnonzero(count > min(n_examples, 1)))[:MAX_PLAYERS]
        n_groups = min(len(players) // 2, N_REHEARSALS)
        rounds = []
        for group in (np.sort(players[first::n_groups]) for first in range(n_groups)):
            orders = [rng.permutation(np.flatnonzero(rows.label == each)) for each in group]
            held = [order[min(n_examples, len(order) * 4 // 5) :] for order in orders]
            rounds.append((np.concatenate(held), group))
        return cls(rows, rounds)

    def run(
        self, fit: QuickFit, change: Callable[[Vectors, np.ndarray], Vectors] | None = None
    ) -> "Scores":
        """Fit to the other rows of each round, after `change(rows, classes)` if it is given."""
        results = []
        for held, classes in self.rounds:
            kept = self.rows[np.isin(np.arange(len(self.rows)), held, invert=True)]
            kept = change(kept, classes) if change else kept
            scored = self.rows[held[:: 1 + len(held) // (ROWS_PER_PLAYER * len(classes))]]
            scores = np.zeros((len(scored), len(classes)))
            if kept.weight.any():
                scores = fit(kept, scored.x, classes)
            results.append((scores, np.searchsorted(classes, scored.label)))
        return Scores(results)


class Scores:
    """For each round of a trial, log scores as rows × classes, and each row's true column."""

    def __init__(self, rounds: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.rounds = rounds

    def log_proba(self, temperature: float) -> np.ndarray:
        """Of each held-out row's class."""
        parts = [
            hedged(log_softmax(scores / temperature, axis=1))[np.arange(len(truth)), truth]
            for scores, truth in self.rounds
        ]
        return np.concatenate([[], *parts])

    def best_temperature(self) -> float:
        return float(max(TEMPERATURES, key=lambda each: self.log_proba(each).sum()))

    def accuracy(self) -> float:
        hits = [scores.argmax(axis=1) == truth for scores, truth in self.rounds]
        return float(np.concatenate(hits).mean())


def hedged(log_proba: np.ndarray) -> np.ndarray:
    """Rows × classes, mixed with a little of the uniform distribution over the possible classes."""
    possible = np.isfinite(log_proba)
    even = np.where(possible, np.log(HEDGE / possible.sum(axis=1, keepdims=True)), -np.inf)
    return np.logaddexp(np.log1p(-HEDGE) + log_proba, even)


def first_as_good_as_best(results: list[Scores]) -> int:
    """The first of these scores of the same rows that is within a standard error of the best."""
    if not results[0].rounds:
        return 0
    scores = np.array([each.log_proba(each.best_temperature()) for each in results])
    loss = scores[scores.sum(axis=1).argmax()] - scores
    return int(np.argmax(loss.mean(axis=1) <= loss.std(axis=1) / np.sqrt(loss.shape[1])))
