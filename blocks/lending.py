"""The ways in which sources may lend their counts to a target's naive Bayes tables."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import logsumexp

from bayes_transfer.blocks.class_tables import ClassTables
from bayes_transfer.blocks.fast_doubles import log_rising
from bayes_transfer.blocks.kernels import inlined, kernel

# Three states follow no lender. The lenders are all sources pooled ("typical"), then each source.
UNRELATED, BLIND, BLIND_WITH_CLASS_SIZES, TYPICAL, FIRST_SOURCE = range(5)
_NO_LENDER_PRIOR = (0.2, 0.2, 0.2)
# The significance level for a relation in the pooled sources, and again in any single one.
_LEVEL = 0.01
# The log prior of a state that is ruled out. It is finite so that gradients stay defined.
_NEVER = -1e30
_NODES = chebpts1(24)
_TERMS_PER_GRADIENT = 4000
_TARGETS_FOR_KAPPA = 8


class Terms(NamedTuple):
    """A target's nonzero counts and negated totals, and what each state lends to them."""

    signed_count: np.ndarray
    feature: np.ndarray
    base: np.ndarray
    lent: np.ndarray
    lent_total: np.ndarray

    def of_states(self, states: Any) -> "Terms":
        return self._replace(lent=self.lent[states], lent_total=self.lent_total[states])

    def log_evidence(self, kappa: np.ndarray) -> np.ndarray:
        """Draws × features × states."""
        by_term = (np.array(each.T, order="C") for each in self)
        return _evidence_by_feature(np.array(kappa, float, order="C"), *by_term)


def concentration(kappa: Any, base: Any, lent: Any, lent_total: Any) -> Any:
    """A Dirichlet prior that adds at most `kappa` lent counts to each table."""
    return base + lent * kappa / (kappa + lent_total)


_concentration = inlined(concentration)


@kernel(fastmath={"contract"})
def _evidence_by_feature(
    kappa: np.ndarray, count: np.ndarray, feature: np.ndarray, base: np.ndarray, lent: np.ndarray,
    total: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Draws × features × states of the log evidence, from draws × features and transposed terms."""
    found = np.zeros((len(kappa), kappa.shape[1], lent.shape[1]))
    for i in range(len(kappa)):
        for k in range(len(count)):
            sums, own, least = found[i, feature[k]], kappa[i, feature[k]], base[k]
            sign, n = np.sign(count[k]), abs(count[k])
            for state in range(len(sums)):
                a = _concentration(own, least, lent[k, state], total[k, state])
                sums[state] += sign * log_rising(a, n)
    return found


class Lenders:
    """Every state of one target: the counts that it would borrow, and its prior probability."""

    def __init__(self, tables: ClassTables, counts: np.ndarray, target: int) -> None:
        """`counts` is domains × cells; every domain but `target` is a source."""
        self.tables = tables
        source_counts = counts[np.arange(len(counts)) != target]
        lenders = np.concatenate([source_counts.sum(axis=0, keepdims=True), source_counts])
        self.lent = np.concatenate([np.zeros((TYPICAL, counts.shape[1])), lenders])
        # Class-blind states lend one row per level: more would hide the target's own relation.
        blind = tables.class_blind(lenders[0])
        self.lent[BLIND:TYPICAL] = (
            blind
            * np.minimum(1, tables.sizes / np.maximum(tables.totals(blind), 1))[tables.of_cell]
        )
        tables.split(self.lent)[0][BLIND:TYPICAL] = [[0], [1]] * tables.split(blind)[0]
        self.totals = tables.totals(self.lent)

        shares = np.append(1, np.ones(len(source_counts)) / len(source_counts))
        self.lender_prior = shares / 2
        # A lender whose features say nothing of its own classes would only flatten the target's.
        self.has_relation = tables.independence_p_values(source_counts) < _LEVEL * shares
        prior = np.append(
            _NO_LENDER_PRIOR, (1 - sum(_NO_LENDER_PRIOR)) * self.lender_prior * self.has_relation
        )
        self.log_prior = np.log(
            prior / prior.sum(), out=np.full(len(prior), _NEVER), where=prior > 0
        )

    def class_blind(self) -> Self:
        """The same states with each lender's frequencies, but not its relation."""
        twin = copy.copy(self)
        twin.lent = np.concatenate(
            [self.lent[:TYPICAL], self.tables.class_blind(self.lent[TYPICAL:])]
        )
        twin.totals = self.tables.totals(twin.lent)
        return twin

    def terms(self, counts: np.ndarray) -> Terms:
        tables = self.tables
        signed = tables.with_totals(counts, sign=-1)
        used = np.flatnonzero(signed)
        table = tables.of_term[used]
        return Terms(
            signed_count=signed[used],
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
        return self.log_evidence(kappa, counts) + self.log_prior

    def log_evidence(self, kappa: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """log p(counts | state, κ), as draws × states, for κ of shape draws × features."""
        terms = self.terms(counts)
        if len(kappa) <= len(_NODES):
            return terms.log_evidence(kappa).sum(axis=1)
        # A feature's share is a smooth function of its own log κ, so a polynomial stands for it.
        logs = np.log(kappa)
        middle, reach = (logs.max(axis=0) + logs.min(axis=0)) / 2, np.ptp(logs, axis=0) / 2 + 1e-9
        at_nodes = terms.log_evidence(np.exp(middle + reach * _NODES[:, None]))
        degree = len(_NODES) - 1
        weights = chebvander((logs - middle) / reach, degree) @ np.linalg.inv(
            chebvander(_NODES, degree)
        )
        return np.tensordot(weights, at_nodes, ([1, 2], [1, 0]))

    def log_weights(
        self, kappa: np.ndarray, counts: np.ndarray, fitted: np.ndarray | None = None
    ) -> np.ndarray:
        """log p(draw, state | counts), for draws of κ that were fitted to `fitted`."""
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
        by_draw = self.terms(counts).of_states([state]).log_evidence(kappa)[..., 0]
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
        return terms.of_states(kept), self.log_prior[kept]


def terms_for_kappa(
    tables: ClassTables, counts: np.ndarray, target: int | None
) -> tuple[Terms, np.ndarray]:
    """The terms and log state priors that κ is learned from, with a first axis of targets.

    With no single target, a few of the smaller domains take the part in turn. States
    that fit badly are left out here, to bound the cost of a gradient; prediction uses them all.
    """
    if target is None:
        by_size = np.argsort(tables.split(counts)[0].sum(axis=1), kind="stable")
        targets = by_size[
            np.unique(np.linspace(0, len(counts) // 2, _TARGETS_FOR_KAPPA).astype(int))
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
    width = max(1, *(len(each.signed_count) for each in terms))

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
