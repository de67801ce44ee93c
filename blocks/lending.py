"""The ways in which sources may lend their counts to a target's naive Bayes tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from bayes_transfer.blocks.count_tables import Tables, log_rising_sum_and_gradient

# The states before the one "like source s" for each source, and their prior probabilities.
UNRELATED, BLIND, BLIND_WITH_CLASS_SIZES, TYPICAL, FIRST_SOURCE = range(5)
_STATE_PRIOR = (1 / 4, 1 / 8, 1 / 8, 1 / 4)
_TERMS_PER_BATCH = 2_000_000
_TERMS_PER_GRADIENT = 4000
_TARGETS_FOR_KAPPA = 8


class ClassTables(Tables):
    """A table of class sizes, then for each class a table for each feature.

    Feature 0 is the class label; `levels` counts the levels of the others.
    """

    def __init__(self, n_classes: int, levels: Sequence[int]) -> None:
        super().__init__([n_classes, *list(levels) * n_classes])
        self.n_classes, self.levels = n_classes, np.array([n_classes, *levels])
        self.feature = np.array([0, *list(range(1, len(levels) + 1)) * n_classes])

    def split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the class sizes, and of the rest as classes × all features' levels."""
        by_class = cells[..., self.n_classes :].reshape(*cells.shape[:-1], self.n_classes, -1)
        return cells[..., : self.n_classes], by_class


class Terms(NamedTuple):
    """A target's nonzero counts and negated totals, and what each state lends to them."""

    count: np.ndarray
    feature: np.ndarray
    base: np.ndarray
    lent: np.ndarray
    lent_total: np.ndarray


def concentration(kappa: Any, base: Any, lent: Any, lent_total: Any) -> Any:
    """A Dirichlet prior that adds at most `kappa` lent counts to each table."""
    return base + lent * kappa / (kappa + lent_total)


class Lenders:
    """Every state of one target: the counts that it would borrow, and its prior probability."""

    def __init__(self, tables: ClassTables, counts: np.ndarray, target: int) -> None:
        """`counts` is domains × cells; every domain but `target` is a source."""
        self.tables = tables
        source_counts = counts[np.arange(len(counts)) != target]
        shared = np.zeros((FIRST_SOURCE, source_counts.shape[1]))
        shared[BLIND:] = source_counts.sum(axis=0)
        class_sizes, by_class = tables.split(shared)
        by_class[BLIND:TYPICAL] = by_class[TYPICAL].mean(axis=0)
        class_sizes[BLIND] = 0
        self.lent = np.concatenate([shared, source_counts])
        self.totals = tables.totals(self.lent)
        like_one = np.full(len(source_counts), 1 - sum(_STATE_PRIOR)) / len(source_counts)
        prior = np.concatenate([_STATE_PRIOR, like_one])
        self.log_prior = np.log(prior / prior.sum())

    def terms(self, counts: np.ndarray) -> Terms:
        tables = self.tables
        signed = tables.with_totals(counts, sign=-1)
        used = np.flatnonzero(signed)
        table = tables.of_term[used]
        return Terms(
            count=signed[used],
            feature=tables.feature[table],
            base=tables.with_totals(np.ones(len(counts)))[used],
            lent=np.hstack(
                [
                    self.lent[:, np.flatnonzero(counts)],
                    self.totals[:, used[used >= len(counts)] - len(counts)],
                ]
            ),
            lent_total=self.totals[:, table],
        )

    def log_joint(self, kappa: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """log p(state, counts | κ), as draws × states, for κ of shape draws × features."""
        count, feature, *lent = self.terms(counts)
        evidence = []
        for batch in np.array_split(
            kappa, min(len(kappa), 1 + len(kappa) * lent[1].size // _TERMS_PER_BATCH)
        ):
            prior = np.ascontiguousarray(concentration(batch[:, None, feature], *lent))
            evidence.append(log_rising_sum_and_gradient(prior, np.tile(count, (len(batch), 1)))[0])
        return np.concatenate(evidence) + self.log_prior

    def log_weights(
        self, kappa: np.ndarray, counts: np.ndarray, fitted: np.ndarray | None = None
    ) -> np.ndarray:
        """log p(draw, state | counts), for draws of κ from its posterior given the `fitted` counts."""
        joint = self.log_joint(kappa, counts)
        given = (
            joint
            if fitted is None or np.array_equal(fitted, counts)
            else self.log_joint(kappa, fitted)
        )
        joint = joint - logsumexp(given, axis=1, keepdims=True)
        return joint - logsumexp(joint)

    def log_evidence_by_feature(
        self, kappa: np.ndarray, counts: np.ndarray, state: int
    ) -> np.ndarray:
        """Each feature's share of log p(counts | state), averaged over the draws of its κ."""
        count, feature, base, lent, total = self.terms(counts)
        prior = concentration(kappa[:, feature], base, lent[state], total[state])
        terms = np.sign(count) * (gammaln(prior + abs(count)) - gammaln(prior))
        by_draw = [np.bincount(feature, each, minlength=kappa.shape[1]) for each in terms]
        return logsumexp(by_draw, axis=0) - np.log(len(kappa))

    def prior_counts(self, kappa: np.ndarray, state: int) -> np.ndarray:
        """The target's Dirichlet prior on every cell, for one κ and one state."""
        table = self.tables.of_cell
        return concentration(
            kappa[self.tables.feature[table]], 1, self.lent[state], self.totals[state, table]
        )

    def likeliest_terms(self, counts: np.ndarray, n_states: int) -> tuple[Terms, np.ndarray]:
        """The terms and log prior of the `n_states` states that fit best at any common κ."""
        terms = self.terms(counts)
        if n_states >= len(self.lent):
            return terms, self.log_prior
        common = np.outer(np.geomspace(1, 1e6, 7), np.ones(len(self.tables.levels)))
        kept = np.sort(
            np.argsort(-self.log_joint(common, counts).max(axis=0), kind="stable")[:n_states]
        )
        return terms._replace(
            lent=terms.lent[kept], lent_total=terms.lent_total[kept]
        ), self.log_prior[kept]


def terms_for_kappa(
    tables: ClassTables, counts: np.ndarray, target: int | None
) -> tuple[Terms, np.ndarray]:
    """The terms and log state priors that κ is learned from, with a first axis of targets.

    With no single target, a few domains across the range of sizes take the part in turn. States
    that fit badly are left out here, to bound the cost of a gradient; prediction uses them all.
    """
    if target is None:
        by_size = np.argsort(tables.split(counts)[0].sum(axis=1), kind="stable")
        targets = by_size[
            np.unique(np.linspace(0, len(counts) - 1, _TARGETS_FOR_KAPPA).astype(int))
        ]
    else:
        targets = np.array([target])
    widest = max(1, np.count_nonzero(counts[targets], axis=1).max())
    n_states = max(FIRST_SOURCE, _TERMS_PER_GRADIENT // (len(targets) * widest))
    terms, log_priors = zip(
        *(
            Lenders(tables, counts, each).likeliest_terms(counts[each], n_states)
            for each in targets
        ),
        strict=True,
    )
    return _stacked(terms), np.stack(log_priors)


def _stacked(terms: Sequence[Terms]) -> Terms:
    """Several targets' terms along a new first axis, padded with terms that count for nothing."""
    width = max(1, *(len(each.count) for each in terms))

    def padded(array: np.ndarray, filler: int) -> np.ndarray:
        extra = [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])]
        return np.pad(array, extra, constant_values=filler)

    return Terms(
        *(
            np.stack([padded(getattr(each, name), int(name == "base")) for each in terms])
            for name in Terms._fields
        )
    )


def evenly_chosen(log_weights: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """`n` (draw, state) pairs that stand for the weights, by systematic sampling."""
    cumulative = np.cumsum(np.exp(log_weights.T))
    chosen = np.searchsorted(cumulative, (np.arange(n) + 0.5) / n * cumulative[-1])
    states, draws = np.divmod(chosen, len(log_weights))
    return draws, states
