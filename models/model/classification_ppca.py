"""Classification PPCA: one factor model for all domains, and a probit on its factors.

It is `LatentProbitClassifier` with one set of loadings under a normal prior. Every row informs the
loadings, labelled or not, so the target needs no labels.

What transfers: the classifier, and the loadings. A column that varies only in the target gains
weight if it moves with predictive columns there.
When it hurts: where the target's classes lie elsewhere than the sources'. Without target labels
nothing can show that.
Deviation: an exact probit replaces the paper's sigmoid with Laplace's approximation.

Cheng & Li (2011). Classification probabilistic PCA with application in domain adaptation. PAKDD.
"""

from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blended
from bayes_transfer.datasets.simulated_views import N_TEST, views_split
from bayes_transfer.models.prior.latent_probit import LatentProbitClassifier


class ClassificationPPCA(LatentProbitClassifier):
    """Classifies an unlabelled target with its sources' columns, by factors learned from both."""

    n_factors: int = 40
    share_loadings: bool = field(default=True, init=False)
    sparse: bool = field(default=False, init=False)

    paper = "Cheng & Li (2011)"
    labels_needed = "source, and target if any"

    @staticmethod
    def simulate(  # type: ignore[override]
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_source_rows: int = 80,
        n_target: int = 0,
        n_unlabelled: int = 120,
    ) -> TransferSplit:
        """Two factors, and two classes that they decide as in the source (1) or otherwise (0).

        Columns x0 to x2 show the first factor, and x3 to x5 the second. So does x6 show the first,
        but only in the target: in the source it is constant.
        """
        rng = np.random.default_rng(random_state)
        loadings, direction = np.eye(2)[:, [0, 0, 0, 1, 1, 1, 0]], np.array([1.4, 0])
        truth = {"source": direction, "target": blended(direction, relatedness, rng)}
        frames, sizes = {}, (n_source_rows, n_target + n_unlabelled + N_TEST)
        for (name, own), n_rows in zip(truth.items(), sizes, strict=True):
            factors = rng.normal(size=(n_rows, 2))
            y = (rng.normal(2 * factors @ own) > 0).astype(int)
            values = rng.normal(factors @ loadings, 0.7)
            frames[name] = pd.DataFrame(values).add_prefix("x").assign(y=y)
        frames["source"]["x6"] = 0.0
        return views_split(frames, n_target, {"class_vector": truth}, n_factors=2)
