"""Fit any identified model to the sources, and let its posterior be the target's prior.

    m, C          = mean and covariance of the sources' draws, on the unconstrained scale
    source_weight ~ LogUniform(1 / source rows, 1)      unless it is given
    parameters    ~ Normal(m, C / source_weight)        on that scale
    y             ~ the wrapped model, on the target's rows

The wrapped model is by default the linear regression below.

What transfers: m and C. With source_weight = 1 the result is close to pooling all rows.
When it hurts: one weight discounts every parameter, so a target that differs only in its level
must borrow less of the slopes too; and sources are pooled, so a misleading one is not set aside.
Deviations: the Gaussian summary and the learned weight are ours. Being normalised, this prior
allows the weight to be sampled, which a power of the sources' likelihood does not.

Villalba & Lleida (2012). Bayesian adaptation of PLDA based speaker recognition to domains with
scarce development data. Odyssey.
"""

import numpy as np
import pandas as pd
import pymc as pm

from bayes_transfer.estimators.handover.reporting import WrappedModel
from bayes_transfer.models.prior.hierarchical_linear import HierarchicalRegressor


def linear_regression(X: pd.DataFrame, y: np.ndarray, centre: float, unit: float) -> pm.Model:
    """`X` is standardised, with a column of ones. `w` and `sigma` are in the outcome's `unit`."""
    with pm.Model(coords={"term": X.columns, "row": range(len(y))}) as model:
        X = pm.Data("X", np.ascontiguousarray(X), dims=("row", "term"))
        y = pm.Data("y_observed", y, dims="row")
        centre, unit = pm.Data("centre", float(centre)), pm.Data("unit", float(unit))

        w = pm.Normal("w", 0, 1, dims="term")
        sigma = pm.LogNormal("sigma", -0.5, 1)
        pm.Normal("y", centre + unit * (X @ w), unit * sigma, observed=y, dims="row")
    return model


class PosteriorAsPrior(WrappedModel):
    """A model of your own, or a linear regression, whose prior is its posterior on the sources."""

    model_function = staticmethod(linear_regression)
    simulate = staticmethod(HierarchicalRegressor.simulate)
    paper = "After Villalba & Lleida (2012)"
