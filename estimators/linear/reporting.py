"""What a linear model tells the transfer report."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_transfer.blocks.linear.lending import MIRRORED
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.sites import Sites
from bayes_transfer.estimators.linear.evidence import Judge
from bayes_transfer.estimators.linear.hierarchy import Hierarchy
from bayes_transfer.estimators.linear.weights import LinearWeights
from bayes_transfer.estimators.report import DO_NOT_BORROW, TransferReport
from bayes_transfer.estimators.verdict import Evidence
from bayes_transfer.inference import nuts
from bayes_transfer.inference.settings import NUTS

# A source with more than this share of the sources, or of their rows, is left out before it is
# judged against them. A smaller one moves the population too little to matter.
_LARGE_SHARE = 0.1
_NOTABLE_CHANCE = 0.1
_SHORT_NUTS = NUTS(draws=400, tune=150, chains=1, target_accept=0.95)


class LinearModel(LinearWeights):
    """Base, with `Regressor` or `Classifier`, of the linear models."""

    def _report(self, target: int | None) -> TransferReport:
        report = super()._report(target)
        if target != self._target or self._accounts is None or not self._robust_weight():
            return report
        accounts = self._accounts[self._accounts["before"] > 0].rename_axis("its relation")
        mirrored, notes = accounts["after"].get(MIRRORED, 0), ()
        if mirrored > _NOTABLE_CHANCE:
            notes = (
                f"Predictions give a chance of {mirrored:.0%} to the target's relation being the "
                "sources' reversed. Check that the outcome is coded the same way everywhere.",
            )
        elif report.verdict == DO_NOT_BORROW:
            notes = ("Predictions allow for this: they weigh each relation by its chance below.",)
        tables = {"Chances before and after the target's rows": accounts, **report.tables}
        return replace(report, tables=tables, notes=(*notes, *report.notes))

    def _evidence(self, target: int) -> Evidence:
        summaries, sources = self._summaries, self._source_positions(target)
        n_labelled = int(summaries.totals.rows[target])
        if not len(sources):
            return Evidence(n_labelled, 0.0, pd.Series(dtype=float), np.zeros(0), np.zeros(1))
        if "_training" in vars(self):
            likelihood = self._training.likelihood_of(target)
        else:
            likelihood = Likelihood.of_sites(self._family(), summaries.likelier_sites[[target]])
        judge = self._judge(target, likelihood)
        overall, each = judge.log_bayes_factors() if n_labelled else (0.0, np.zeros(len(sources)))
        has_features = n_labelled and summaries.layout.slopes.any()
        return Evidence(
            n_labelled=n_labelled,
            log_bayes_factor=overall,
            source_log_bayes_factors=pd.Series(each, index=self.domains_[sources]),
            row_gains=judge.cross_validated_gains(),
            borrowed_rows=judge.borrowed_rows(),
            features=judge.features(self._to_effects()) if has_features else pd.DataFrame(),
        )

    def _rehearsal_gains(self, source: int, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        nothing = Likelihood.of_sites(
            self._family(), Sites.empty(1, len(self._summaries.layout.mean))
        )
        rows = self._training.rows
        return self._judge(source, nothing).gains(rows[seen], rows[held_out])

    def _labelled_sizes(self) -> np.ndarray:
        return self._summaries.totals.rows

    def _source_profiles(self) -> np.ndarray:
        """Each domain's own estimate, scaled so that distance is difference in predictions."""
        summaries, relation = self._summaries, self._summaries.layout.relation
        sizes, axes = np.linalg.eigh(
            summaries.own_sites.precision.sum(axis=0)[np.ix_(relation, relation)]
        )
        root = np.eye(len(relation))[:, relation] @ (axes * np.sqrt(sizes.clip(0)))
        own, heard = self._hierarchy().own_posteriors(summaries), summaries.totals.rows > 0
        profiles, errors = own.mean @ root, (own.cov[heard] * (root @ root.T)).sum(axis=(1, 2))
        # Estimates that differ by little more than their errors would be clustered by chance.
        return profiles * (profiles[heard].var(axis=0).sum() > 2 * np.median(errors))

    def _numeric_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if "_training" not in vars(self):
            return np.zeros((0, 1)), np.zeros(0), np.zeros(0, dtype=np.intp)
        data = self._training
        return data.rows.X, data.rows.y[:, 0], data.domain

    def _report_notes(self) -> tuple[str, ...]:
        ids, constant = list(self._design.schema.identifiers), list(self._design.constant)
        size, imputed = self._size_column(), self._imputed
        notes = {
            f"Imputed {imputed:,} missing cells, with an indicator for each such column.": imputed,
            f"Left out as identifiers: {ids}.": ids,
            f"Left out as constant: {constant}.": constant,
            f"The sources' weight is counted in units of {size!r}, not in rows.": size is not None,
        }
        return tuple(note for note, applies in notes.items() if applies)

    def _judge(self, domain: int, likelihood: Likelihood) -> Judge:
        """Any domain as the target."""
        return Judge(self._lender(domain, self._hierarchy_without(domain)), likelihood, self._rng())

    def _hierarchy_without(self, domain: int) -> Hierarchy:
        summaries, task = self._summaries, self._summaries.members.task
        # The population has not seen the target, if there is one to lend to.
        seen = np.arange(len(task)) != (None if self._accounts is None else self._target)
        rows = summaries.totals.rows * seen * (task == task[domain])
        large = (
            np.count_nonzero(rows) * _LARGE_SHARE < 1 or rows[domain] > _LARGE_SHARE * rows.sum()
        )
        if not (rows[domain] and large):
            return self._hierarchy()
        if reweighted := self._hierarchy().without(domain, summaries, self._rng()):
            return reweighted
        no_rows = Sample.empty(len(self._design.names)), np.zeros(0, dtype=np.intp)
        sites = summaries.likelier_sites.times(seen)
        data = self._as_data(summaries.layout, summaries.totals, *no_rows, sites)
        data = replace(data, target=domain)
        model, structure = self._model_for(data), self._structure(data)
        if self._diagnostics.engine != "nuts":
            return self._as_hierarchy(self._run(model, data).idata["posterior"].to_dataset(), data)
        draws = nuts.run(model, _SHORT_NUTS, structure, self._rng(), progress=False)
        return self._as_hierarchy(draws.posterior, data)
