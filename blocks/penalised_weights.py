"""The most probable weights of softmax and logistic classifiers under normal priors."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

_STEPS = 60


def with_intercept(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x))])


def most_probable_steps(
    x: np.ndarray, outcome: np.ndarray, offset: np.ndarray, loading: np.ndarray
) -> np.ndarray:
    """The mode of standard normal `steps`, when the logits are `offset + x @ (loading @ steps).T`.

    `outcome` is each row's class, for a softmax; or rows × outputs of 0 and 1, for logistic ones.
    """
    shape = (loading.shape[1], x.shape[1])
    # Equal curvature along every column makes the search several times shorter.
    stretch = (1 + np.mean(loading**2) * (x**2).sum(axis=0) / 10) ** -0.5

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        steps = flat.reshape(shape) * stretch
        logits = offset + x @ (loading @ steps).T
        if outcome.ndim == 1:
            own, log_proba = (np.arange(len(x)), outcome), log_softmax(logits, axis=1)
            value, error = -log_proba[own].sum(), np.exp(log_proba)
            error[own] -= 1
        else:
            value = np.sum(np.logaddexp(0, logits) - outcome * logits)
            error = expit(logits) - outcome
        gradient = (loading.T @ (error.T @ x) + steps) * stretch
        return value + np.sum(steps**2) / 2, gradient.ravel()

    start, options = np.zeros(shape).ravel(), {"maxiter": _STEPS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape) * stretch
