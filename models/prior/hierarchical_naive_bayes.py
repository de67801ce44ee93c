"""Naive Bayes whose tables borrow counts from the sources, as far as the target agrees with them.

Feature 0 is the class label, so class sizes are borrowed too. κ[f] caps the rows' worth of counts
that are lent to feature f. N are the sources' counts, n the target's.

    mu         ~ Normal(log(10 · mean levels), 1)
    κ[f]       ~ LogNormal(mu + log(levels[f] / mean levels), 2)

coupling="mixture" (the default) conditions on the sources, and judges them only by the target:

    state      ~ typical 0.2 | like source s, 0.2 in all | class-blind 0.4       | unrelated 0.2
    lent       = Σ_s N[s]    | N[s]                      | a few class-blind rows | 0
    θ[c, f]    ~ Dirichlet(1 + lent · κ[f] / (κ[f] + Σ_levels lent))
    x[f] | c   ~ Categorical(θ[c, f])

coupling="symmetric" is the paper's hierarchy, read as Dirichlet distributions:

    mean[c, f] ~ Dirichlet(1)
    θ[d, c, f] ~ Dirichlet(κ[f] · mean[c, f])        for every domain d

θ and the state are summed out. A source, or their sum, is a possible state only if its own
features depend on its classes.

What transfers: the class-conditional frequencies of the sources that predict the target's rows.
When it hurts: with no target labels a misleading source cannot be caught; and under "symmetric",
many agreeing sources outvote a small target.
Deviations: the mixture and the temperature in prediction are ours. The paper gives no equations.

Rosenstein, Marx, Kaelbling & Dietterich (2006). To transfer or not to transfer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_transfer.blocks.class_tables import ClassTables
from bayes_transfer.blocks.count_tables import broken_sticks, log_rising_sum
from bayes_transfer.blocks.lending import Terms, concentration, terms_for_kappa
from bayes_transfer.datasets import TransferSplit, split_domains
from bayes_transfer.estimators.naive_bayes.counting import Counted
from bayes_transfer.estimators.naive_bayes.coupled import CoupledTables

_TERM_NAMES = ("count", "feature_of_term", "base", "lent", "lent_total")


def mixture_naive_bayes(
    terms: Terms, log_prior: np.ndarray, levels: np.ndarray, features: Sequence[str]
) -> pm.Model:
    """`terms` holds each target's nonzero counts, and what each of its states would lend them."""
    with pm.Model(coords={"feature": features}) as model:
        count, feature, base, lent, lent_total = map(pm.Data, _TERM_NAMES, terms)
        log_prior = pm.Data("log_state_prior", log_prior)
        levels = pm.Data("levels", levels.astype(float), dims="feature")

        mu = pm.Normal("mu", pm.math.log(10 * levels.mean()), 1)
        kappa = pm.LogNormal("kappa", mu + pm.math.log(levels / levels.mean()), 2, dims="feature")
        prior = concentration(kappa[feature][:, None], base[:, None], lent, lent_total)
        # Dirichlet-multinomial evidence, as targets × states.
        evidence = log_rising_sum(prior, count)
        pm.Potential("target_counts", pm.math.logsumexp(log_prior + evidence, axis=1).sum())
    return model


def symmetric_naive_bayes(
    counts: np.ndarray, tables: ClassTables, features: Sequence[str]
) -> pm.Model:
    """`counts` is domains × cells, and `tables` says which cells make up each table."""
    signed = tables.with_totals(counts, sign=-1)
    _, used = nonzero = np.nonzero(signed)
    with pm.Model(coords={"feature": features, "cell": range(counts.shape[1])}) as model:
        count, term = pm.Data("count", signed[nonzero]), pm.Data("term", used)
        feature = pm.Data("feature_of_term", tables.feature[tables.of_term[used]])
        breaks = pm.Data("breaks", np.flatnonzero(tables.later_cells))
        first = pm.Data("first_cell", tables.starts[tables.of_cell], dims="cell")
        later = pm.Data("later_cells", tables.later_cells[tables.later_cells > 0].astype(float))
        levels = pm.Data("levels", tables.levels.astype(float), dims="feature")

        mu = pm.Normal("mu", pm.math.log(10 * levels.mean()), 1)
        kappa = pm.LogNormal("kappa", mu + pm.math.log(levels / levels.mean()), 2, dims="feature")
        # Tables differ in size, so their Dirichlet(1) means are built from one vector of sticks.
        stick = pm.Beta("stick", 1, later)
        mean = pm.Deterministic("mean", broken_sticks(stick, breaks, first), dims="cell")
        # Terms past the last cell are tables' totals, where the mean sums to 1.
        share = pm.math.concatenate([mean, [1.0]])[pm.math.minimum(term, mean.size)]
        pm.Potential(
            "counts", log_rising_sum((kappa[feature] * share)[None, None], count[None]).sum()
        )
    return model


class HierarchicalNaiveBayes(CoupledTables):
    """Naive Bayes that borrows from the sources which predict the target's labelled rows."""

    model_function = staticmethod(mixture_naive_bayes)
    paper = "Rosenstein, Marx, Kaelbling & Dietterich (2006)"

    def _model_function(self) -> Callable[..., pm.Model]:
        return mixture_naive_bayes if self.coupling == "mixture" else symmetric_naive_bayes

    def _build(self, data: Counted) -> pm.Model:
        if self.coupling == "symmetric":
            return symmetric_naive_bayes(data.counts, self._tables, self._feature_names)
        return self._mixture(data, self._target)

    def _mixture(self, data: Counted, target: int | None) -> pm.Model:
        terms, log_prior = terms_for_kappa(self._tables, data.counts, target)
        return mixture_naive_bayes(terms, log_prior, self._tables.levels, self._feature_names)

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 4,
        n_source_rows: int = 200,
        n_target: int = 8,
        n_features: int = 6,
    ) -> TransferSplit:
        """Sources whose tables are the target's (relatedness 1), unrelated (0) or swapped (-1)."""
        rng = np.random.default_rng(random_state)
        own, other = rng.dirichlet(np.ones(3), size=(2, 2, n_features))
        likeness = abs(relatedness)
        mean = likeness * (own if relatedness >= 0 else own[::-1]) + (1 - likeness) * other
        theta = rng.gamma(100 * np.stack([own, *[mean] * n_sources])) + 1e-9
        theta /= theta.sum(axis=-1, keepdims=True)
        domain = np.repeat(np.arange(n_sources + 1), [n_target + 200, *[n_source_rows] * n_sources])
        label = rng.integers(2, size=len(domain))
        level = rng.multinomial(1, theta[domain, label]).argmax(axis=-1)
        frame = pd.DataFrame(np.array(["a", "b", "c"])[level]).add_prefix("x")
        frame = frame.assign(
            domain=np.where(domain, "source " + domain.astype(str), "target"), y=label
        )
        split = split_domains(
            frame,
            "y",
            domain="domain",
            target="target",
            n_target=n_target,
            random_state=rng,
            description="Simulated naive Bayes tables.",
        )
        return replace(split, truth={"theta": theta})
