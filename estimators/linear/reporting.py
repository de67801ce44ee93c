"""What a linear model tells the transfer report."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.estimators.linear.evidence import Judge
from bayes_transfer.estimators.linear.hierarchy import Hierarchy
from bayes_transfer.estimators.linear.weights import LinearWeights
from bayes_transfer.estimators.tabular import TabularPredictor
from bayes_transfer.estimators.verdict import Evidence

# A source with more than this share of the sources, or of their rows, is left out before it is
# judged against them. A smaller one moves the population too little to matter.
_LARGE_SHARE = 0.1


class LinearModel(LinearWeights, TabularPredictor):
    """Base, with `Regressor` or `Classifier`, of the linear models."""

    def _evidence(self, target: int) -> Evidence:
        summaries, sources = self._summaries, self._source_positions(target)
        n_labelled = int(summaries.totals.rows[target])
        if not len(sources):
            return Evidence(n_labelled, 0.0, pd.Series(dtype=float), np.zeros(0), np.zeros(1))
        judge = self._judge(target)
        overall, each = judge.log_bayes_factors() if n_labelled else (0.0, np.zeros(len(sources)))
        information = summaries.likelier_sites.precision.sum(axis=0) / summaries.totals.size.sum()
        features = judge.features(self._to_effects())
        if not summaries.layout.slopes.any():
            features = features.iloc[:0]
        return Evidence(
            n_labelled=n_labelled,
            log_bayes_factor=overall,
            source_log_bayes_factors=pd.Series(each, index=self.domains_[sources]),
            row_gains=judge.cross_validated_gains(),
            borrowed_rows=judge.borrowed_rows(information),
            features=features,
        )

    def _rehearsal_gains(self, source: int, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        judge, rows = self._judge(source), self._training.rows
        forgetful = replace(judge.likelihood, frozen=judge.likelihood.frozen.times(np.zeros(1)))
        return replace(judge, likelihood=forgetful).gains(rows[seen], rows[held_out])

    def _source_profiles(self) -> np.ndarray:
        """Each domain's own estimate, in coordinates where distance is difference in predictions."""
        relation = self._summaries.layout.relation
        pooled = self._summaries.own_sites.precision.sum(axis=0)[np.ix_(relation, relation)]
        sizes, axes = np.linalg.eigh(pooled)
        estimates = self._hierarchy().own_posteriors(self._summaries).mean[:, relation]
        return estimates @ (axes * np.sqrt(sizes.clip(0)))

    def _numeric_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if "_training" not in vars(self):
            return np.zeros((0, 1)), np.zeros(0), np.zeros(0, dtype=np.intp)
        data = self._training
        return data.rows.X, data.rows.y[:, 0], data.domain

    def _report_notes(self) -> tuple[str, ...]:
        design, size = self._design, self._size_column()
        notes = {
            f"Imputed {self._imputed:,} missing cells, with an indicator for each column that had "
            "any.": self._imputed,
            f"Left out as identifiers: {list(design.schema.identifiers)}.": design.schema.identifiers,
            f"Left out as constant: {list(design.constant)}.": design.constant,
            f"The sources' weight is counted in units of {size!r}, not in rows.": size is not None,
        }
        return tuple(note for note, applies in notes.items() if applies)

    def _judge(self, domain: int) -> Judge:
        """Any domain as the target."""
        summaries, hierarchy = self._summaries, self._hierarchy()
        if "_training" in vars(self):
            likelihood = self._training.likelihood
        else:
            likelihood = Likelihood.of_sites(self._family(), summaries.likelier_sites)
        if domain != self._target:
            hierarchy = self._hierarchy_without(domain, hierarchy)
        lender = self._lender(domain, hierarchy, summaries)
        return Judge(lender, likelihood.select([domain]), self._rng())

    def _hierarchy_without(self, domain: int, fitted: Hierarchy) -> Hierarchy:
        summaries = self._summaries
        scatters = np.full_like(summaries.members.scatters, self.borrowing != "power")
        rows = summaries.totals.rows * (summaries.members.task == summaries.members.task[domain])
        if (
            max(1 / max(1, np.count_nonzero(rows)), rows[domain] / max(1, rows.sum()))
            > _LARGE_SHARE
        ):
            others = Likelihood.of_sites(self._family(), summaries.likelier_sites)
            data = self._as_data(
                summaries.layout,
                summaries.totals,
                others.samples[0],
                np.zeros(0, int),
                others.frozen,
            )
            data = replace(data, target=domain)
            fitted = self._as_hierarchy(
                self._run(self._model_for(data), data).idata["posterior"].to_dataset(), data
            )
        elif "sigma" in fitted.draws:
            # Its own rows must not tell it its noise either.
            noise = fitted.draws["sigma_domain"].copy()
            noise[..., domain] = np.exp(fitted.newcomer(0, True, self._rng()).log_sigma).reshape(
                noise.shape[:2]
            )
            fitted = replace(fitted, draws=fitted.draws.assign(sigma_domain=noise))
        return replace(fitted, members=replace(fitted.members, scatters=scatters))
