"""Rough fits of a count model to part of its data, for scoring the rest."""

from typing import Any

import numpy as np

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.inference import cvb
from bayes_transfer.inference.priors import with_priors
from bayes_transfer.inference.settings import CVB

# Held-out scores settle long before the last tokens do.
ROUGH = CVB(tolerance=0.01, draws=1)


class TrialFits(TransferEstimator):
    """Base of the models that calibrate or judge themselves by fitting again."""

    def _trial_means(self, data: Any) -> dict[str, np.ndarray]:
        """The posterior means given other data, by cvb whatever the engine of the real fit."""
        model = self._build(data)
        # Priors that another engine took may be of a form that cvb refuses.
        given = self.priors if self.priors and self._diagnostics.engine == "cvb" else {}
        model = with_priors(model, {name: given[name] for name in given if name in model})
        fit = cvb.run(model, ROUGH, self._structure(data), self._rng(), progress=False)
        return cvb.means(fit.groups["variational"])
