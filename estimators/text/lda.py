"""Plain LDA, from which richer topic models start and on which they fall back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.estimators.text.anchors import anchored_start
from bayes_transfer.estimators.text.sharded import ShardedCounts
from bayes_transfer.estimators.text.tokens import log_probabilities
from bayes_transfer.inference import cvb
from bayes_transfer.inference.settings import CVB, Backend
from bayes_transfer.inference.structure import Structure

# A first fit is refined afterwards, so it need not converge.
_ROUGH = CVB(sweeps=80, draws=1)
# Small corpora have poor modes, and are cheap to fit again: cells × topics that restarts may cost.
_RESTART_BUDGET, _MOST_STARTS = 1_000_000, 4


def lda(
    counts: sparse.csr_matrix, words: Sequence[Any], n_topics: int, alpha: float, eta: float
) -> pm.Model:
    with pm.Model(coords=coords(topic=n_topics, word=words, document=counts.shape[0])) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)
        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))
        pm.Potential("words", admixture(theta, phi, counts))
    return model


def fit_lda(
    counts: Any,
    n_topics: int,
    alpha: float,
    eta: float,
    rng: np.random.Generator,
    restart: bool = True,
    backend: Backend = "numba",
) -> dict[str, np.ndarray]:
    """The posterior means of `theta` and `phi` after a short fit, or the likeliest of a few."""
    words, rough = range(counts.shape[1]), replace(_ROUGH, backend=backend)
    if sharded := isinstance(counts, ShardedCounts):
        partition = counts.partition(lambda shard: lda(shard.counts, words, n_topics, alpha, eta))
    model = lda(counts.blank() if sharded else counts, words, n_topics, alpha, eta)
    start = partial(anchored_start, counts, n_topics)
    structure = Structure(start=start, per_row=("theta",), partition=partition if sharded else None)
    affordable = _RESTART_BUDGET // (1 + counts.nnz * n_topics) if restart else 1
    fits = [
        cvb.means(cvb.run(model, rough, structure, rng, False).groups["variational"])
        for _ in range(np.clip(affordable, 1, _MOST_STARTS))
    ]
    return fits[0] if len(fits) == 1 else max(fits, key=partial(_log_likelihood, counts))


def _log_likelihood(counts: Any, fit: dict[str, np.ndarray]) -> float:
    if isinstance(counts, ShardedCounts):
        phi = fit["phi"]
        return counts.each(
            lambda shard, theta: _log_likelihood(shard.counts, {"theta": theta, "phi": phi}),
            fit["theta"],
        ).sum(float)
    cells = counts.tocoo()
    return cells.data @ log_probabilities(fit["theta"], fit["phi"], *cells.coords)
