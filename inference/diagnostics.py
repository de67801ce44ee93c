"""Did inference work? Each problem is one sentence that ends with what to do."""

import html
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bayes_transfer.inference.draws import Draws
from bayes_transfer.inference.structure import Structure

MAX_RHAT = 1.01
ESS_PER_CHAIN, ENOUGH_ESS = 100, 400
MIN_BFMI = 0.3
MAX_SHARE_AT_DEPTH = 0.01
# A variational fit has nothing to check in its draws, so its summary is only a sample of them.
_VARIATIONAL_ROWS = 1000
_MORE_DRAWS = {"nuts": "bt.NUTS(draws=..., tune=...)", "gibbs": "bt.Gibbs(sweeps=...)"}
_MORE_STEPS = {"advi": "bt.ADVI(steps=...)", "cvb": "bt.CVB(sweeps=...)"}
VARIATIONAL_CAVEAT = (
    "For a variational fit, ok means only that the optimiser converged: it cannot show that the "
    "approximation is close to the posterior, and its intervals are usually too narrow."
)


class InferenceWarning(UserWarning):
    """A fit failed its diagnostics, or a truncation binds."""


@dataclass(frozen=True, repr=False, eq=False)
class Diagnostics:
    """Whether inference worked. It does not say whether the model is good.

    Attributes
    ----------
    engine
        "nuts", "advi", "cvb" or "gibbs".
    problems
        Why the fit cannot be trusted, and what to do.
    notes
        What else to know.
    summary
        Mean and sd of each judged quantity; for a sampler also its ESS and R-hat.
    """

    engine: str
    problems: list[str]
    notes: list[str]
    summary: pd.DataFrame

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *(f"- {line}" for line in self.problems + self.notes)])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(line)}</li>" for line in self.problems + self.notes)
        return f"<div><b>{html.escape(self._headline())}</b><ul>{items}</ul></div>"

    def _headline(self) -> str:
        headline = f"{self.engine}: {'ok' if self.ok else 'FAILED'}"
        if "r_hat" not in self.summary:
            return headline
        return (
            f"{headline} (largest R-hat {self.summary['r_hat'].max(skipna=False):.3f}, "
            f"least bulk ESS {self.summary['ess_bulk'].min(skipna=False):,.0f})"
        )


def diagnose(draws: Draws, engine: str, structure: Structure, free: list[str]) -> Diagnostics:
    """Judge aligned draws on the structure's identified quantities, or else on the `free` ones."""
    posterior = draws.posterior
    if "identified" in draws.groups:
        judged = draws.groups["identified"]
    elif structure.identified:
        judged = structure.identified(posterior)
    else:
        judged = posterior[[name for name in free if name in posterior]]
    problems, notes = list(_not_finite(posterior, judged)), list(draws.notes)
    if draws.converged is None:
        summary = _sampler_summary(judged)
        problems += _mixing_problems(summary, posterior.sizes["chain"], _MORE_DRAWS[engine])
        problems += _trajectory_problems(draws.groups.get("sample_stats", xr.Dataset()))
        if not problems:
            notes += _differing_components(posterior, structure)
    else:
        summary = _summary(*labelled_entries(judged, _VARIATIONAL_ROWS))
        notes.append(VARIATIONAL_CAVEAT)
        if not draws.converged:
            problems.append(
                f"The optimiser had not converged when it stopped; allow more with "
                f"inference={_MORE_STEPS[engine]}."
            )
    return Diagnostics(engine, problems, notes, summary)


def mixed(quantities: xr.Dataset) -> bool:
    """Whether these draws pass the checks on R-hat and ESS."""
    return not any(_mixing_problems(_sampler_summary(quantities), quantities.sizes["chain"], ""))


def labelled_entries(judged: xr.Dataset, limit: int | None = None) -> tuple[list[str], np.ndarray]:
    """Labels, and values as quantity × chain × draw, of at most `limit` entries per variable."""
    labels, blocks = [], []
    for name, variable in judged.items():
        variable = variable.transpose("chain", "draw", ...)
        entries = itertools.product(*(variable[dim].to_numpy() for dim in variable.dims[2:]))
        for entry in itertools.islice(entries, limit):
            labels.append(f"{name}[{', '.join(map(str, entry))}]" if entry else str(name))
        blocks.append(variable.to_numpy().reshape(*variable.shape[:2], -1)[..., :limit])
    return labels, np.moveaxis(np.concatenate(blocks, axis=-1, dtype=float), -1, 0)


def _summary(labels: list[str], values: np.ndarray) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        # One draw says nothing of the spread.
        sd = values.std((1, 2)) if values[0].size > 1 else np.nan
        return pd.DataFrame({"mean": values.mean((1, 2)), "sd": sd}, index=labels)


def _sampler_summary(judged: xr.Dataset) -> pd.DataFrame:
    labels, values = labelled_entries(judged)
    with np.errstate(all="ignore"):
        return _summary(labels, values).assign(
            ess_bulk=array_stats.ess(values, method="bulk"),
            ess_tail=array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
            r_hat=array_stats.rhat(values) if values.shape[1] > 1 else np.nan,
        )


def _not_finite(*datasets: xr.Dataset) -> Iterator[str]:
    names = {
        str(name)
        for dataset in datasets
        for name, variable in dataset.items()
        if not np.isfinite(variable.to_numpy()).all()
    }
    if names:
        yield f"Draws of {sorted(names)} include NaN or infinity; check data and priors."


def _mixing_problems(summary: pd.DataFrame, chains: int, more: str) -> Iterator[str]:
    r_hat = summary["r_hat"]
    if chains < 2:
        yield "One chain cannot show convergence; run two or more."
    elif r_hat.isna().any():
        yield (
            f"R-hat is undefined for {r_hat.isna().idxmax()}, whose draws are stuck, too few or "
            f"NaN; check its prior, and run longer with inference={more}."
        )
    elif r_hat.max() > MAX_RHAT:
        yield (
            f"The chains disagree on {(r_hat > MAX_RHAT).sum()} of {len(r_hat)} quantities, most "
            f"on {r_hat.idxmax()} (R-hat {r_hat.max():.3f}, above {MAX_RHAT}); run longer with "
            f"inference={more}, and if that does not help look for several modes."
        )
    needed = min(ESS_PER_CHAIN * chains, ENOUGH_ESS)
    for part, use in (("bulk", "means"), ("tail", "intervals")):
        ess = summary[f"ess_{part}"].fillna(0)
        if ess.min() < needed:
            yield (
                f"The {part} ESS of {ess.idxmin()} is {ess.min():.0f}, below the {needed} that "
                f"reliable {use} need; run longer with inference={more}."
            )


def _trajectory_problems(stats: xr.Dataset) -> Iterator[str]:
    if "diverging" not in stats:
        return
    if divergent := int(stats["diverging"].sum()):
        yield (
            f"{divergent} of {stats['diverging'].size} draws were divergent, so part of the "
            "posterior may be missed; use bt.NUTS(target_accept=0.99) or tighter priors on scales."
        )
    if (share := float(stats["maxdepth_reached"].mean())) > MAX_SHARE_AT_DEPTH:
        yield (
            f"{share:.0%} of draws hit the greatest tree depth, so the sampler explores slowly; "
            "drop collinear features or use tighter priors."
        )
    with np.errstate(all="ignore"):
        bfmi = array_stats.bfmi(stats["energy"].to_numpy()).min()
    if not bfmi >= MIN_BFMI:
        yield (
            f"The energy mixes poorly (BFMI {bfmi:.2f}, below {MIN_BFMI}), so the tails may be "
            "missed; use lighter-tailed priors or a non-centred form."
        )


def _differing_components(posterior: xr.Dataset, structure: Structure) -> Iterator[str]:
    for symmetry in structure.exchangeable:
        if symmetry.by not in posterior:
            continue
        variable = posterior[symmetry.by]
        between = float(variable.mean("draw").var("chain").sum())
        if between > 0.1 * float(variable.var("draw").mean("chain").sum()):
            yield (
                f"The chains agree on what the data identify but differ in {symmetry.by}, even "
                "after alignment; trust the predictions more than any single component."
            )
