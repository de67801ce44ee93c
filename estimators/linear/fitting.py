"""Fitting in two stages: the sources' hierarchy by the runner, then the target given that.

The stages give the target the same posterior as one joint fit would. Keeping its rows out of the
first is what lets them judge the sources, and lets a new fold or sample reuse that stage.
"""

import copy
import warnings
from dataclasses import replace
from typing import Any, ClassVar

import joblib
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from cachetools import LRUCache

from bayes_transfer.blocks.linear.collapsed import summarise
from bayes_transfer.blocks.linear.guide import Guide
from bayes_transfer.blocks.linear.lending import Lender
from bayes_transfer.blocks.linear.mixture_posterior import MixturePosterior, WeightDraws, lightened
from bayes_transfer.blocks.linear.pilot import TYPICAL_SIGMA_SPREAD, Pilot
from bayes_transfer.estimators.linear.data import DomainSummaries, LinearData
from bayes_transfer.estimators.linear.design import INTERCEPT
from bayes_transfer.estimators.linear.encoding import LinearEncoding
from bayes_transfer.estimators.linear.hierarchy import Hierarchy
from bayes_transfer.inference.diagnostics import InferenceWarning
from bayes_transfer.inference.draws import flat_values
from bayes_transfer.inference.priors import describe_priors, with_priors
from bayes_transfer.inference.runner import Fit
from bayes_transfer.inference.settings import ADVI, NUTS, Settings
from bayes_transfer.inference.structure import Structure

# The group of `idata_` for variables that would swamp a trace plot.
DETAILS = "posterior_details"
# In multiplications for one pass over the reduced rows.
_MOST_WORK_FOR_NUTS, _WORK_PER_DOMAIN = 7e5, 150
_FEW_SOURCES = 20
# The bytes of statistics past which a first stage is not worth keeping in memory.
_MOST_KEPT = 3e7
# Diagnostics are slow, so they judge a sample of each long variable.
_JUDGED_WEIGHTS, _JUDGED_OTHERS = 30, 8
_UNSETTLED = (
    "The Gaussian match to some source's likelihood did not settle; look for extreme values in the "
    "features or the outcome, and transform or drop them."
)
_PARTLY_CORRECTED = (
    "The target has too many weights for its rows to correct its Gaussian approximation in full, "
    "so its intervals may be a little narrow."
)


class LinearFitting(LinearEncoding):
    """Builds the PyMC model, and fits it and the target."""

    _recent_sources: ClassVar[LRUCache[str, tuple[Pilot, Fit]]] = LRUCache(maxsize=4)

    def _fit_encoded(self, data: LinearData) -> None:
        self.__dict__.pop("_model", None)
        self._training, self._reports, self._accounts = data, {}, None
        self._summaries, fit = self._fit_sources(data)
        draws, self._diagnostics = fit.idata["posterior"].to_dataset(), fit.diagnostics
        shown = [*self._hyperparameters(data), "w0", "w_task"]
        details = draws[[name for name in draws if name not in shown]]
        posterior = draws[[name for name in shown if name in draws]]
        if self._target is not None:
            target = self._fit_target(self._target, data, self._as_hierarchy(draws, data))
            shape, dims = draws["w0"].shape, draws["w0"].dims
            posterior["w_target"] = dims, target.weights.reshape(shape)
            if data.family.has_sigma:
                posterior["sigma_target"] = dims[:2], np.exp(target.log_sigma).reshape(shape[:2])
        self.idata_ = xr.DataTree.from_dict(
            fit.idata.to_dict() | {"/posterior": posterior, DETAILS: details}
        )

    def _fit_sources(self, data: LinearData) -> tuple[DomainSummaries, Fit]:
        """The first stage. The same sources, options and seed give the same draws: keep a few."""
        names = self.domains_.tolist(), self._weight_names(), self._task_names().tolist()
        settings = type(self), self._seed, self.inference, self.covariance, self.tasks is None
        key = joblib.hash((data.sources(), data.layout, names, settings))
        if not self.priors and (recent := self._recent_sources.get(key)):
            pilot, fit = copy.deepcopy(recent)
        else:
            pilot, fit = data.pilot, self._run(self._model_for(data), data)
            if pilot.unsettled > 1 and not data.likelihood.conjugate:
                fit.diagnostics.problems.append(_UNSETTLED)
                warnings.warn(f"This fit failed its diagnostics. {_UNSETTLED}", InferenceWarning, 2)
            if fit.diagnostics.ok and not self.priors and data.frozen.precision.nbytes < _MOST_KEPT:
                self._recent_sources[key] = copy.deepcopy((pilot, fit))
        kept = pilot.sites, pilot.own_sites, pilot.follows
        return DomainSummaries(data.layout, data.members, data.totals, *kept), fit

    def _fit_target(self, target: int, data: LinearData, hierarchy: Hierarchy) -> WeightDraws:
        """The second stage. It also keeps a site for the target's rows, for later updates."""
        rng, summaries, n = self._rng(), self._summaries, len(hierarchy.draws["w0"])
        if data.target is None:
            weights = hierarchy.source_weights(target, summaries, rng)
            return WeightDraws(weights, hierarchy.population(target).log_sigma, np.zeros(n))
        lender = self._lender(target, hierarchy)
        likelihood = lightened(data.likelihood.select([target]), lender.own[-1:])
        beliefs, roles = lender.prior(likelihood, rng)
        posterior = MixturePosterior.of(likelihood, beliefs, rng)
        draws, chances = posterior.draw(roles.chance, n, rng), posterior.chances(roles.chance)
        if not posterior.exact:
            self._diagnostics.notes.append(_PARTLY_CORRECTED)
        after = pd.Series(chances).groupby(roles.account).sum()
        self._accounts = pd.DataFrame({"before": lender.chances, "after": after.to_dict()})
        site = likelihood.settle(beliefs[[chances.argmax()]])[0]
        is_source = np.arange(len(data.frozen)) != target
        self._summaries = replace(
            summaries,
            sites=summaries.sites.where(is_source, site),
            own_sites=summaries.own_sites.where(is_source, site),
        )
        return draws

    def _lender(self, target: int, hierarchy: Hierarchy) -> Lender:
        summaries, sources = self._summaries, self._source_positions(target)
        task, own_sd = summaries.members.task[target], summaries.members.own_sd[target]
        precision = summaries.likelier_sites.precision[sources].sum(axis=0)
        return Lender(
            layout=summaries.layout,
            population=hierarchy.newcomer(task, self.borrowing != "power", own_sd, self._rng()),
            sources=hierarchy.own_posteriors(summaries)[sources],
            outlying=1 - summaries.follows[sources],
            row_information=precision / (summaries.totals.size[sources].sum() or 1),
            reach=summaries.totals.reach(self._family())[target],
            mirror=self._family().mirror,
            # With no rows to judge by, a target is drawn from the population like any new domain.
            robust_weight=self._robust_weight() * bool(summaries.totals.rows[target]),
        )

    def _source_positions(self, target: int) -> np.ndarray:
        labelled = np.flatnonzero(self._summaries.totals.rows)
        return labelled[labelled != target]

    def _as_hierarchy(self, draws: xr.Dataset, data: LinearData | DomainSummaries) -> Hierarchy:
        return Hierarchy(flat_values(draws), data.layout, data.members, self._covariance(data))

    def _covariance(self, data: LinearData | DomainSummaries) -> str:
        return self.covariance if data.layout.slopes.any() else "scalar"

    def _build(self, data: LinearData) -> pm.Model:
        pilot, members, layout = data.pilot, data.sources()[1], data.layout
        sites, own_sites = (each.times(members.power) for each in (pilot.sites, pilot.own_sites))
        names = pd.Index(self._weight_names())
        coords = {"weight": names, "slope": names[layout.slopes], "domain": self.domains_}
        if self.tasks is not None:
            coords["task"] = self._task_names()
        return self._model_function()(
            summarise(sites, own_sites, layout, members, layout.low_rank(self._covariance(data))),
            layout,
            Guide.of(pilot, layout),
            coords=coords,
            covariance=self._covariance(data),
            sigma_scale=data.family.unit if data.family.has_sigma else None,
        )

    def _model_for(self, data: LinearData) -> pm.Model:
        known = self._hyperparameters(data)
        coefficients = [INTERCEPT, *(column.name for column in self._design.schema.columns)]
        priors = {
            name: prior for name, prior in (self.priors or {}).items() if name not in coefficients
        }
        if unknown := [name for name in priors if name not in known]:
            raise ValueError(
                f"priors names {unknown}, but the model's variables are {known}, and its "
                f"coefficients are {coefficients[:20]}."
            )
        return with_priors(self._build(data), priors)

    def _hyperparameters(self, data: LinearData) -> list[str]:
        """The variables that matter under these options. The others keep the graph the same."""
        scatters = self.borrowing != "power"
        matters = {
            "tau_intercept": scatters,
            "tau_slope": scatters and data.layout.slopes.any(),
            "outlier_share": data.members.may_leave.any(),
            "tau_task": self.tasks is not None,
            "slope_size": data.layout.plain.any(),
            "sigma": data.family.has_sigma,
            "sigma_spread": data.family.has_sigma,
        }
        return [name for name, used in matters.items() if used]

    @property
    def priors_(self) -> dict[str, str]:
        """The prior in force for each hyperparameter, and each coefficient that was given one."""
        if "_priors" not in vars(self):
            described = describe_priors(self.model_)
            self._priors = {name: described[name] for name in self._hyperparameters(self._training)}
            for name, (mean, sd) in self._coefficient_priors(self._design).items():
                self._priors[name] = f"Normal({mean:.4g}, {sd:.4g})"
        return self._priors

    def _auto_engine(self, data: LinearData) -> Settings:
        weights, rank = len(data.layout.mean), len(data.layout.low_rank(self._covariance(data)))
        rows = np.minimum(data.totals.rows * data.family.outputs, weights)
        rows = rows[(np.arange(len(rows)) != data.target) & (rows > 0)]
        if (
            rows.sum() * (weights + 3 * rank**2) + _WORK_PER_DOMAIN * len(rows)
            > _MOST_WORK_FOR_NUTS
        ):
            return ADVI()
        # Few sources leave the scales vague, which takes small steps; they are cheap, too.
        return NUTS(tune=300, target_accept=0.95 if len(rows) < _FEW_SOURCES else 0.85)

    def _structure(self, data: LinearData) -> Structure:
        def identified(draws: xr.Dataset) -> xr.Dataset:
            names = [
                *self._hyperparameters(data),
                "w0",
                "w_task",
                "log_sigma",
                "correlation_raw",
            ]
            judged = draws[[name for name in names if name in draws]]
            some = {
                dim: slice(
                    None, None, 1 + size // (_JUDGED_WEIGHTS if dim == "weight" else _JUDGED_OTHERS)
                )
                for dim, size in judged.sizes.items()
                if dim not in ("chain", "draw")
            }
            return judged.isel(some)

        return Structure(identified=identified, start=lambda rng: self._start(data, rng))

    def _start(self, data: LinearData, rng: np.random.Generator) -> dict[str, Any]:
        """Near the pilot's estimate, since a start far away can settle on a minority of sources."""
        pilot, layout = data.pilot, data.layout
        typical = np.average(
            pilot.sigma_estimate, weights=np.minimum(pilot.sigma_precision, 50) + 1e-9
        )
        scales = {
            "tau_intercept": pilot.spread[0],
            "tau_slope": pilot.spread[layout.relation][0],
            "sigma": np.exp(typical) if pilot.sigma_precision.any() else layout.unit,
            "sigma_spread": TYPICAL_SIGMA_SPREAD,
        }
        return {
            name: scale * rng.lognormal(0, 0.2)
            for name, scale in scales.items()
            if name in self._hyperparameters(data) and name not in (self.priors or {})
        }
