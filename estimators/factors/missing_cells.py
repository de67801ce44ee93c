"""Sufficient statistics of rows with gaps, by EM.

The exact likelihood would need a term for each pattern of gaps, and a pattern that occurs once is
a training row. Expected statistics keep the cost free of the rows, and the rows out of a saved
model. They assume that cells are missing at random.
"""

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from bayes_transfer.blocks.factor_estimates import fit_factors
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.factors.moments import Moments, Units

_MAX_ROUNDS = 100
# While gaps are filled, the pooled fit weighs this many rows per feature in a domain's covariance.
_POOLED_ROWS = 5
_CELLS_PER_BATCH = 2**22


def add_rows(earlier: Moments, values: np.ndarray, domain: np.ndarray, n_factors: int) -> Moments:
    """The statistics of earlier rows and of these, whose NaN cells are summed out."""
    n_domains, missing = len(earlier.count), np.isnan(values)
    if not missing.any():
        return earlier + Moments.of_complete(values, domain, n_domains)
    kept = ~missing.all(axis=1)
    values, domain, missing = values[kept], domain[kept], missing[kept]

    own = pd.DataFrame(values).groupby(domain)
    observed = (
        earlier.count[:, None] + own.count().reindex(range(n_domains), fill_value=0).to_numpy()
    )
    means = np.where(earlier.count[:, None] > 0, earlier.mean, own.mean().reindex(range(n_domains)))
    means = np.where(observed > 0, means, np.nanmedian(means, axis=0))
    filled = np.where(missing, means[domain], values)
    current = earlier + Moments.of_complete(filled, domain, n_domains)
    for _ in range(_MAX_ROUNDS):
        previous = current
        current = earlier + _expected(previous, values, domain, observed, n_factors)
        if _settled(previous, current):
            break
    return current


def fill_gaps(centred: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian rows with conditional means for NaN, and their summed conditional covariance."""
    missing = np.isnan(centred)
    filled, doubt = np.where(missing, 0.0, centred), np.zeros(precision.size)
    pull, n_gaps = filled @ precision, missing.sum(axis=1)
    for size in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == size)
        for batch in gen_batches(len(alike), max(1, int(_CELLS_PER_BATCH // size**2))):
            rows = alike[batch, None]
            gaps = np.nonzero(missing[alike[batch]])[1].reshape(-1, size)
            pairs = gaps[:, :, None] * len(precision) + gaps[:, None, :]
            covariance = np.linalg.inv(precision.take(pairs))
            filled[rows, gaps] = -np.einsum("nij,nj->ni", covariance, pull[rows, gaps])
            doubt += np.bincount(pairs.ravel(), covariance.ravel(), precision.size)
    return filled, doubt.reshape(precision.shape)


def _expected(
    current: Moments, values: np.ndarray, domain: np.ndarray, observed: np.ndarray, n_factors: int
) -> Moments:
    """The rows' expected statistics, under Gaussians estimated from the current ones.

    `observed` counts the known cells of each domain and column.
    """
    units, total = Units.of(current), current.count.sum()
    standard = units.standardise(current)
    loadings, noise = fit_factors(standard.scatter.sum(axis=0) / total, total, n_factors)
    pooled = loadings.T @ loadings + np.diag(noise)
    # Where a domain never measured a column, its mean follows from the shift in the others.
    shifts = fill_gaps(np.where(observed > 0, standard.mean, np.nan), np.linalg.inv(pooled))[0]
    sd = units.scale * units.varies
    means = np.where(observed > 0, current.mean, units.centre + shifts * sd)

    missing, filled, doubt = np.isnan(values), np.empty_like(values), np.zeros_like(current.scatter)
    for position, rows in rows_by_domain(domain).items():
        # A domain's own covariance is trusted as far as its least observed column allows.
        trust = observed[position].min() / (observed[position].min() + _POOLED_ROWS * len(noise))
        own = standard.scatter[position] / current.count[position]
        precision = np.linalg.inv(trust * own + (1 - trust) * pooled)
        centred = (values[rows] - means[position]) / units.scale
        guesses, doubt[position] = fill_gaps(centred, precision)
        filled[rows] = means[position] + guesses * sd
    whole = Moments.of_complete(np.where(missing, filled, values), domain, len(means))
    count = np.bincount(domain, 1 - missing.mean(axis=1), len(means))
    share = (count / np.maximum(whole.count, 1))[:, None, None]
    return Moments(count, whole.mean, share * (whole.scatter + doubt * np.outer(sd, sd)))


def _settled(previous: Moments, current: Moments) -> bool:
    """Whether the last round moved means and covariances by far less than their sampling error."""
    scale = Units.of(current).scale
    before, after = (
        np.dstack([each.scatter / np.maximum(each.count, 1)[:, None, None] / scale, each.mean])
        for each in (previous, current)
    )
    change = np.abs((after - before) / scale[:, None]).max(axis=(1, 2))
    return bool((change * np.sqrt(current.count) < 0.1).all())
