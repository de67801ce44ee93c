"""Factor analysis in which domains share one set of factors, and each switches some of them on.

For domain d, factor k of K and feature j, with columns standardised by pooled statistics:

    direction[k]     ~ Normal(anchor[k], spread[k])          mean square 1
    beta[k]          ~ Beta(alpha / K, 1)                    how widely the factor is used
    full_scale[k]    ~ LogNormal(log size[k], 1)             0.25, or 0.03 for a spare factor
    scale[d, k]      ~ beta[k] · LogNormal(log full_scale[k], 0.15)             on
                       + (1 − beta[k]) · HalfNormal(0.4 · full_scale[k])        off
    typical_noise    ~ LogNormal(−1, 1)
    feature_noise[j] ~ LogNormal(log typical_noise, 0.3)
    noise_level[d]   ~ StudentT(3, 0, 0.05)
    noise[d, j]      ~ LogNormal(log feature_noise[j] + noise_level[d], noise_spread)
    Σ[d]             = directionᵀ diag(scale[d]²) direction + diag(noise[d]² + 0.0001)
    shift[d]         ~ LogNormal(log 0.2, 1)
    mean[d]          ~ Normal(0, shift[d]² · Σ[d])
    x                ~ Normal(mean[d], Σ[d])

Switches, factor scores and means are summed out.

What transfers: the directions, and the scales, noise and means as far as the domains agree.
When it hurts: where domains are identical, plain pooling is slightly better; and a few unusual
target rows can switch a shared factor off.
Deviations: the paper switches factors on row by row, as row_masks.py does. Here a soft switch acts
on a whole domain, so the beta hierarchy has one level; and means, scales and noise are partly
pooled. A pilot fit to the same data sets anchor, spread, size and noise_spread. It holds the
factors' rotation, which the likelihood barely identifies.

Gupta, Phung & Venkatesh (2012). A Bayesian nonparametric joint factor model for learning shared
and individual subspaces from multiple data sources.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_transfer.blocks.factor_anchors import SPARE_SCALE, Anchors
from bayes_transfer.blocks.low_rank_gaussian import low_rank_logp
from bayes_transfer.blocks.soft_switch import OFF_SCALE, ON_SPREAD, SoftSwitch
from bayes_transfer.datasets import TransferSplit, split_domains
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.estimators.factors.base import FactorModel
from bayes_transfer.estimators.factors.checks import identified, truncation
from bayes_transfer.estimators.factors.draws import FactorDraws
from bayes_transfer.estimators.factors.moments import Moments
from bayes_transfer.estimators.factors.noise import (
    NOISE_FLOOR,
    new_noise,
    noise_start,
    noise_variance,
)
from bayes_transfer.estimators.factors.statistics import Measured
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.inference.checks import require_one_of, require_positive
from bayes_transfer.inference.draws import Values
from bayes_transfer.inference.settings import ADVI, Settings
from bayes_transfer.inference.structure import Exchangeable, Structure
from bayes_transfer.models.factor import row_masks
from bayes_transfer.models.factor.row_masks import TYPICAL_SHIFT, row_masked_factors


def beta_process_factors(
    moments: Moments,
    anchors: Anchors,
    *,
    alpha: float,
    domains: Sequence[Hashable],
    features: Sequence[Hashable],
) -> pm.Model:
    """`moments` holds each domain's count, mean and scatter, of standardised columns."""
    coords = {"domain": domains, "feature": features, "factor": range(len(anchors.scale))}
    with pm.Model(coords=coords, check_bounds=False) as model:
        count = pm.Data("count", moments.count, dims="domain")
        average = pm.Data("average", moments.mean, dims=("domain", "feature"))
        scatter = pm.Data("scatter", moments.scatter)
        anchor = pm.Data("anchor", anchors.direction, dims=("factor", "feature"))
        spread = pm.Data("spread", anchors.spread, dims="factor")
        size = pm.Data("size", anchors.scale, dims="factor")
        mass = pm.Data("alpha_per_factor", alpha / len(coords["factor"]))

        direction = pm.Normal("direction", anchor, spread[:, None], dims=("factor", "feature"))
        beta = pm.Beta("beta", mass, 1, dims="factor")
        full_scale = pm.LogNormal("full_scale", pm.math.log(size), 1, dims="factor")
        scale = SoftSwitch("scale", beta, full_scale, dims=("domain", "factor"))

        noise = noise_variance(moments.count, anchors.noise_spread)
        shift = pm.LogNormal("shift", np.log(TYPICAL_SHIFT), 1, dims="domain")
        # With the mean summed out, a domain's average has covariance Σ · widening / count.
        widening = 1 + count * shift**2
        offset = average * (pm.math.sqrt(count) * widening**-0.5)[:, None]
        logp = low_rank_logp(direction, scale, noise, offset, scatter, count)
        pm.Potential("rows", logp - average.shape[1] / 2 * pm.math.log(widening).sum())
    return model


def _start(data: Measured, rng: np.random.Generator) -> dict[str, np.ndarray]:
    pilot, anchors = data.pilot, Anchors.of(data.pilot)
    scale = np.maximum(pilot.scale, SPARE_SCALE)
    jitter = np.where(pilot.found, anchors.spread / 3, 1)
    return noise_start(pilot.noise, data.moments.count, anchors.noise_spread) | {
        "direction": rng.normal(pilot.direction, jitter[:, None]),
        "scale": scale,
        "full_scale": scale.max(axis=0),
    }


def _new_domain(draws: Values, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The scale, noise and shift of a domain that was not in the model, from their priors."""
    beta, shape = draws["beta"], draws["beta"].shape
    on, off = rng.lognormal(0, ON_SPREAD, shape), np.abs(rng.normal(0, OFF_SCALE, shape))
    scale = draws["full_scale"] * np.where(rng.random(shape) < beta, on, off)
    return scale, new_noise(draws, rng), rng.lognormal(np.log(TYPICAL_SHIFT), 1, len(beta))


class BetaProcessFactorAnalysis(FactorModel):
    """Factor analysis that learns which factors the domains share, and which are one domain's own.

    Parameters
    ----------
    alpha
        The mass of the beta process: the larger, the more factors a domain is expected to use.
    masks
        "domain" switches a factor on for a whole domain, at a cost that is free of the rows. "row"
        switches it row by row, as the paper does, for at most 8 factors.
    """

    alpha: float = 30.0
    masks: str = "domain"

    model_function = staticmethod(beta_process_factors)
    paper = "Gupta, Phung & Venkatesh (2012)"

    def _encode_more(self, rows: Rows) -> Measured:
        if self.masks == "row" and self._moments.count.any():
            raise ValueError("Row masks need the earlier rows too, so fit again to all the rows.")
        return super()._encode_more(rows)

    def _factor_counts(self) -> tuple[int, int]:
        require_one_of(self.masks, "masks", ("domain", "row"))
        return (6, 8) if self.masks == "row" else super()._factor_counts()

    def _model_function(self) -> Callable[..., pm.Model]:
        return row_masked_factors if self.masks == "row" else beta_process_factors

    def _build(self, data: Measured) -> pm.Model:
        require_positive(self.alpha, "alpha")
        anchors = Anchors.of(data.pilot)
        common = {"alpha": self.alpha, "domains": self.domains_, "features": self._table.names}
        if self.masks == "domain":
            return beta_process_factors(data.moments, anchors, **common)
        values = self._units.standard_rows(data.values)
        return row_masked_factors(
            values,
            data.domain,
            n_factors=self._n_factors,
            noise_spread=anchors.noise_spread,
            **common,
        )

    def _structure(self, data: Measured) -> Structure:
        # Only the factors without an anchor can trade places.
        groups: tuple[int, ...] | None = tuple(
            k if known else -1 for k, known in enumerate(data.pilot.found)
        )
        start = partial(_start, data)
        if self.masks == "row":
            groups, start = None, partial(row_masks.start, data, self._units)
        return Structure(
            exchangeable=(Exchangeable("factor", "direction", ("direction",), groups=groups),),
            identified=partial(identified, moments=data.moments, target=self._target),
            start=start,
            truncation=truncation,
        )

    def _auto_engine(self, data: Measured) -> Settings:
        # Row masks visit every row at every step, which is too slow for NUTS.
        return ADVI() if self.masks == "row" else super()._auto_engine(data)

    def _domain_draws(
        self, draws: Values, domain: int, count: float, mean: np.ndarray
    ) -> FactorDraws:
        if self.masks == "row":
            return row_masks.domain_draws(draws, domain, self._rng())
        if domain < draws["shift"].shape[1]:
            scale, noise, shift = (draws[name][:, domain] for name in ("scale", "noise", "shift"))
        else:
            scale, noise, shift = _new_domain(draws, self._rng())
        rows_behind_mean = count + shift**-2
        return FactorDraws(
            mean=np.outer(count / rows_behind_mean, mean),
            mean_doubt=1 / rows_behind_mean,
            direction=draws["direction"],
            scale=scale,
            noise=noise**2 + NOISE_FLOOR,
        )

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 2,
        n_source_rows: int = 200,
        n_target: int = 15,
        n_features: int = 12,
        n_shared: int = 2,
        n_private: int = 1,
    ) -> TransferSplit:
        """Domains with private factors, and others that the target shares (1) or not (0)."""
        rng = np.random.default_rng(random_state)
        names = ["target", *(f"source {number + 1}" for number in range(n_sources))]
        shared, unrelated = rng.normal(size=(2, n_shared, n_features))
        private = rng.normal(size=(len(names), n_private, n_features))
        own = blend(shared, unrelated, relatedness)
        loadings = np.concatenate([[own, *[shared] * n_sources], private], axis=1)
        mean = rng.normal(0, 0.2, (len(names), n_features))
        noise = rng.uniform(0.4, 0.7, n_features)
        domain = np.repeat(np.arange(len(names)), [n_target + 200, *[n_source_rows] * n_sources])
        scores = rng.normal(size=(len(domain), n_shared + n_private))
        values = rng.normal(mean[domain] + np.einsum("nk,nkj->nj", scores, loadings[domain]), noise)
        split = split_domains(
            pd.DataFrame(values).add_prefix("x").assign(domain=np.array(names)[domain]),
            domain="domain",
            target="target",
            n_target=n_target,
            random_state=rng,
            description="Simulated shared and private factors.",
        )
        covariance = loadings.swapaxes(1, 2) @ loadings + np.diag(noise**2)
        by_domain = {"mean": mean, "loadings": loadings, "covariance": covariance}
        truth = {key: dict(zip(names, values, strict=True)) for key, values in by_domain.items()}
        return replace(split, truth=truth)
