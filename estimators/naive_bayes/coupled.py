"""Prediction and evidence for naive Bayes whose Dirichlet priors come from other domains."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import log_softmax

from bayes_transfer.blocks.lending import Lenders, evenly_chosen, terms_for_kappa
from bayes_transfer.estimators.naive_bayes.base import NaiveBayes
from bayes_transfer.estimators.naive_bayes.counting import N_COMPONENTS, Counted
from bayes_transfer.estimators.naive_bayes.evidence import lending_evidence
from bayes_transfer.estimators.verdict import Evidence
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.runner import fit_model
from bayes_transfer.inference.settings import ADVI, NUTS, Settings

_MOST_TERMS_FOR_NUTS = 80_000


class CoupledTables(NaiveBayes):
    """Base of naive Bayes whose tables are integrated out under a prior that the sources inform.

    Parameters
    ----------
    coupling
        "mixture" resists misleading sources; "symmetric" is the paper's hierarchy.
    """

    coupling: Literal["mixture", "symmetric"] = "mixture"

    def _mixture(self, data: Counted, target: int | None) -> pm.Model:
        """The model under coupling="mixture", for any target."""
        raise NotImplementedError

    def _prior_tables(
        self, domain: int, draws: xr.Dataset, counts: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[np.ndarray]:
        # The draws were conditioned on the target's counts, which may not be the ones asked about.
        fitted = self._counts[domain] if domain == self._target else counts
        if self.coupling == "symmetric":
            kappa = flat_draws(draws["kappa"], None if rng else 4 * N_COMPONENTS)
            means = flat_draws(draws["mean"], None if rng else 4 * N_COMPONENTS)
            priors = kappa[:, self._tables.feature[self._tables.of_cell]] * means
            if rng:
                return iter(priors)
            log_weights = self._tables.log_evidence(priors, counts) - self._tables.log_evidence(
                priors, fitted
            )
            return iter(priors[evenly_chosen(log_softmax(log_weights)[:, None], N_COMPONENTS)[0]])
        lenders = Lenders(self._tables, self._counts, domain)
        if rng:
            kappa = flat_draws(draws["kappa"])
            joint = lenders.log_joint(kappa, counts)
            states = (joint + rng.gumbel(size=joint.shape)).argmax(axis=1)
            return map(lenders.prior_counts, kappa, states)
        # Any number of other domains may be asked about, so each gets fewer draws.
        kappa = flat_draws(
            draws["kappa"], 256 if domain == self._target else 2 + 1600 // len(lenders.lent)
        )
        chosen, states = evenly_chosen(lenders.log_weights(kappa, counts, fitted), N_COMPONENTS)
        return map(lenders.prior_counts, kappa[chosen], states)

    def _evidence(self, target: int) -> Evidence:
        data, draws = self._training_data("This report"), self._posterior
        if self.coupling == "symmetric" or self._target not in (None, target):
            # The verdict compares the mixture's states, so it needs that model's draws of κ.
            fit = fit_model(
                self._mixture(data, target), "auto", random_state=self._seed, progress=False
            )
            draws = fit.idata["posterior"].to_dataset()
        return lending_evidence(
            Lenders(self._tables, self._counts, target),
            flat_draws(draws["kappa"], 1000 if target == self._target else 100),
            self._counts[target],
            sources=self.domains_.delete(target),
            features=pd.Index(self._cells.features),
            row_gains=self._held_out_gains(target),
        )

    def _models_sources(self) -> bool:
        return self.coupling == "symmetric"

    def _rehearses(self) -> bool:
        # The symmetric model's means have already seen the rows that a rehearsal would hold out.
        return self.coupling == "mixture"

    def _auto_engine(self, data: Counted) -> Settings:
        if self.coupling == "symmetric":
            work = 10 * np.count_nonzero(data.counts) + 100 * data.counts.shape[1]
        else:
            work = terms_for_kappa(self._tables, data.counts, self._target)[0].lent.size
        return NUTS() if work < _MOST_TERMS_FOR_NUTS else ADVI()
