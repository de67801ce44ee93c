"""Whether a target's outcomes rise with what a source predicts for them."""

import numpy as np
import pymc as pm
from scipy import optimize, stats
from scipy.special import logsumexp

from bayes_transfer.inference.density import Density
from bayes_transfer.inference.handover import Handover

# Equally likely slopes of the outcome on the prediction, if the target follows the source.
_SLOPES = stats.lognorm(0.5).ppf((np.arange(15) + 0.5) / 15)
_MOST_STEPS = 30


def log_bayes_factor(predicted: np.ndarray, y: np.ndarray) -> float:
    """For `y` rising with the predictions, against ignoring them or falling with them.

    Level and noise are integrated out under flat priors, so agreeing in those is no evidence.
    """
    if len(y) < 3 or not np.ptp(y) or not np.isfinite(predicted).all():
        return 0.0
    slopes = np.concatenate([[0], _SLOPES, -_SLOPES])[:, None]
    left = (y - slopes * predicted).var(axis=1) / y.var()
    fits = -(len(y) - 1) / 2 * np.log(np.maximum(left, 1e-12))
    follows, opposes = logsumexp(fits[1:].reshape(2, -1), axis=1, b=1 / len(_SLOPES))
    return float(follows - np.logaddexp(fits[0], opposes) + np.log(2))


def mode_near(model: pm.Model, pooled: Handover, n_rows: int) -> dict[str, np.ndarray]:
    """The likeliest values for a model of some of the pooled rows, as one chain of one draw."""
    density = Density(model)
    root = np.linalg.cholesky(pooled.covariance * pooled.rows / n_rows)

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = density(pooled.mean + root @ steps)
        return -logp, -gradient @ root

    best = optimize.minimize(
        loss, 0 * pooled.mean, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS}
    )
    return density.constrain((pooled.mean + root @ best.x)[None, None])
