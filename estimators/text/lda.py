"""Plain LDA, from which richer topic models start and on which they fall back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.estimators.text.tokens import log_probabilities
from bayes_transfer.inference import cvb
from bayes_transfer.inference.settings import CVB
from bayes_transfer.inference.structure import Structure

# A first fit is refined afterwards, so it need not converge.
_ROUGH = CVB(sweeps=80, draws=1)
# Small corpora have poor modes, and are cheap to fit again: cells × topics that restarts may cost.
_RESTART_BUDGET, _MOST_STARTS = 1_000_000, 4


def lda(
    counts: sparse.csr_matrix, words: Sequence[Any], n_topics: int, alpha: float, eta: float
) -> pm.Model:
    coords = {"topic": range(n_topics), "word": words, "document": range(counts.shape[0])}
    with pm.Model(coords=coords) as model:
        alpha, eta = pm.Data("alpha", float(alpha)), pm.Data("eta", float(eta))
        size = model.dim_lengths
        phi = pm.Dirichlet("phi", pt.full(size["word"], eta), dims=("topic", "word"))
        theta = pm.Dirichlet("theta", pt.full(size["topic"], alpha), dims=("document", "topic"))
        pm.Potential("words", admixture(theta, phi, counts))
    return model


def fit_lda(
    counts: sparse.csr_matrix,
    n_topics: int,
    alpha: float,
    eta: float,
    rng: np.random.Generator,
    restart: bool = True,
) -> dict[str, np.ndarray]:
    """The posterior means of `theta` and `phi` after a short fit, or the likeliest of a few."""
    model, cells = lda(counts, range(counts.shape[1]), n_topics, alpha, eta), counts.tocoo()
    n_starts = np.clip(
        _RESTART_BUDGET // (1 + counts.nnz * n_topics), 1, _MOST_STARTS if restart else 1
    )
    runs = (cvb.run(model, _ROUGH, Structure(), rng, False) for _ in range(n_starts))
    return max(
        (cvb.means(each.groups["variational"]) for each in runs),
        key=lambda fit: cells.data @ log_probabilities(fit["theta"], fit["phi"], *cells.coords),
    )
