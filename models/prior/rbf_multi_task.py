"""Curves that scatter around a shared one: a hierarchical regression on Gaussian bumps.

    h_m(x) = height · exp(−|x − centre_m|² / 2 length²)       m = 1 … n_centres
    w_d    ~ Normal(w0, tau)                                  or the domain goes its own way
    y      ~ Normal([1, x, h(x)] · w_d, sigma_d)

The hierarchy over the weights is that of hierarchical_linear.py, with its guard against
misleading sources.

What transfers: the mean curve [1, x, h(x)] · w0, also where the target has no rows.
When it hurts: with many features, distances say little and the bumps only add noise; far from the
sources' rows the curve is a straight line.
Deviations: the centres are fixed by k-means. Length and height are chosen on a grid by the
sources' marginal likelihood, so that the weights can be integrated out. The linear terms are ours,
and the weights share one tau unless covariance="diag".

Yang, Tan & Ding (2008). Bayesian task-level transfer learning for non-linear regression. CSSE.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets import TransferSplit, split_domains
from bayes_transfer.estimators.linear.curves import CurveRegressor
from bayes_transfer.models.prior.hierarchical_linear import hierarchical_linear


class RBFMultiTaskRegressor(CurveRegressor):
    """Non-linear regression that borrows the shape of its curve from other domains."""

    model_function = staticmethod(hierarchical_linear)
    paper = "Yang, Tan & Ding (2008)"

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 8,
        n_source_rows: int = 40,
        n_target: int = 8,
    ) -> TransferSplit:
        """Sine waves. The target's is in phase at `relatedness` 1, and opposite at -1."""
        rng = np.random.default_rng(random_state)
        domain = np.repeat(np.arange(n_sources + 1), [n_target + 200, *[n_source_rows] * n_sources])
        height, level = rng.normal(1, 0.1, n_sources + 1), rng.normal(0, 0.2, n_sources + 1)
        phase = np.append(np.arccos(relatedness), np.zeros(n_sources))
        x = rng.uniform(-np.pi, np.pi, len(domain))
        y = rng.normal(level[domain] + height[domain] * np.sin(2 * x + phase[domain]), 0.3)
        names = np.where(domain, "source " + domain.astype(str), "target")
        split = split_domains(
            pd.DataFrame({"x": x, "domain": names, "y": y}),
            "y",
            domain="domain",
            target="target",
            n_target=n_target,
            random_state=rng,
            description="Simulated sine waves.",
        )
        return replace(split, truth={"height": height, "level": level, "phase": phase})
