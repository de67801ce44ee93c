"""The simplest bridge: an LDA with a topic for each class, from a class table to documents."""

import numpy as np
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.estimators.trial_fits import ROUGH
from bayes_transfer.inference import cvb
from bayes_transfer.inference.structure import Structure

# Few topics that stand for classes want flatter priors than many free ones.
ALPHA, ETA = 0.5, 0.3


def crossed(table: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """A words × classes table, after bridging from it to unlabelled documents."""
    n_words, n_classes = table.shape
    with pm.Model() as model:
        phi = pm.Dirichlet("phi", np.full(n_words, ETA), shape=(n_classes, n_words))
        theta = pm.Dirichlet("theta", np.full(n_classes, ALPHA), shape=(counts.shape[0], n_classes))
        pm.Potential("words", admixture(theta, phi, counts))
        pm.Potential("labelled_words", admixture(np.eye(n_classes), phi, table.T))
    centre = Structure(start=lambda _: {"phi": table.T + 1, "theta": np.ones(n_classes)})
    # Every variable has a start, so the seed decides only the draw, which is not used.
    fit = cvb.run(model, ROUGH, centre, np.random.default_rng(0), progress=False)
    return (fit.groups["variational"]["phi"].to_numpy().T - ETA).clip(min=0)
