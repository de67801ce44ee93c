"""Mean-field ADVI (Kucukelbir et al. 2017), on the same compiled density as NUTS."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayes_transfer.blocks.kernels import kernel
from bayes_transfer.inference.density import Density, density_for
from bayes_transfer.inference.draws import Draws, as_dataset
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.progress import progress_bar
from bayes_transfer.inference.settings import ADVI
from bayes_transfer.inference.structure import Structure

WINDOW = 250
FIRST_RATE, LAST_RATE = 0.1, 0.01
# Converged: at the last rate, averages over successive windows differ by less than this, in
# posterior sds for the means and in logs for the sds (root mean square over parameters).
TOLERANCE = 0.1
_START_SD = 0.05


def run(
    model: pm.Model, settings: ADVI, structure: Structure, rng: np.random.Generator, progress: bool
) -> Draws:
    with progress_bar("Compiling", None, progress):
        density = density_for(model, settings.backend)
        start = density.start(structure, rng, jitter=0.1)
    require_memory(
        3 * 8 * settings.draws * density.size,
        f"{settings.draws:,} ADVI draws of {density.size:,} parameters",
        "Ask for fewer draws, or choose another engine.",
    )
    # JAX holds the data as constants, so it takes every row at every step.
    minibatches = structure.minibatches if settings.backend == "numba" else None
    batches = minibatches(rng) if minibatches else itertools.repeat({})
    ascent = _Ascent(density, start, batches, rng)
    average, bounds, converged = ascent.state.copy(), np.empty(0), False
    with progress_bar("ADVI", settings.steps, progress) as show:
        while len(bounds) < settings.steps and not converged:
            previous, earlier = average, bounds[-WINDOW:]
            average, recent = ascent.window(min(WINDOW, settings.steps - len(bounds)))
            bounds = np.append(bounds, recent)
            if len(recent) == WINDOW and _stopped_rising(earlier, recent):
                converged = ascent.rate <= LAST_RATE and _distance(previous, average) < TOLERANCE
                ascent.rate = max(ascent.rate / 2, LAST_RATE / 10)
            show(len(bounds))
    mean, log_sd = average
    points = mean + np.exp(log_sd) * rng.standard_normal((1, settings.draws, density.size))
    return Draws(
        posterior=as_dataset(model, density.constrain(points)),
        converged=converged,
        groups={"variational": xr.Dataset({"elbo": ("step", bounds)})},
    )


class _Ascent:
    """Adam on the means and log sds, with a pair of antithetic draws at each step."""

    def __init__(
        self,
        density: Density,
        start: np.ndarray,
        batches: Iterator[Mapping[str, np.ndarray]],
        rng: np.random.Generator,
    ) -> None:
        self.state = np.stack([start, np.full_like(start, np.log(_START_SD))])
        self.rate = FIRST_RATE
        self._density, self._rng, self._steps = density, rng, 0
        self._batches = batches
        self._momentum, self._power = np.zeros_like(self.state), np.zeros_like(self.state)

    def window(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Take some steps; return the average state and each step's estimate of the ELBO."""
        total, bounds = np.zeros_like(self.state), np.empty(steps)
        for step in range(steps):
            bounds[step] = self._step()
            total += self.state
        return total / steps, bounds

    def _step(self) -> float:
        self._density.set_data(next(self._batches))
        mean, log_sd = self.state
        sd = np.exp(log_sd)
        noise = self._rng.standard_normal(len(mean))
        offset = sd * noise
        (above, rising), (below, falling) = map(self._density, (mean + offset, mean - offset))
        bound = (
            (above + below) / 2 + log_sd.sum() + (noise @ noise + len(mean) * np.log(2 * np.pi)) / 2
        )
        if not (np.isfinite(bound) and np.isfinite(rising).all() and np.isfinite(falling).all()):
            return np.nan
        self._steps += 1
        averages = self._momentum, self._power
        _adam(self.state, *averages, self._steps, self.rate, sd, noise, rising, falling)
        return bound


@kernel
def _adam(
    state: Any, momentum: Any, power: Any, step: int, rate: float,
    sd: Any, noise: Any, rising: Any, falling: Any,
) -> None:  # fmt: skip
    """Move `state` and its running averages in place, from the gradients at mean ± sd · noise."""
    fast, slow = 1 / min(step, 10), 1 / min(step, 100)
    for part in range(2):
        for j in range(len(sd)):
            if part == 0:
                # A parameter on a large scale needs steps of that scale.
                slope, reach = (rising[j] + falling[j]) / 2, max(sd[j], 1.0)
            else:
                # Written with noise² for 1, the entropy term cancels the noise near the optimum.
                slope, reach = (rising[j] - falling[j]) * sd[j] * noise[j] / 2 + noise[j] ** 2, 1.0
            momentum[part, j] += (slope - momentum[part, j]) * fast
            power[part, j] += (slope**2 - power[part, j]) * slow
            state[part, j] += rate * reach * momentum[part, j] / (np.sqrt(power[part, j]) + 1e-12)


def _stopped_rising(earlier: np.ndarray, recent: np.ndarray) -> bool:
    if len(earlier) < WINDOW or np.isnan(recent).mean() > 0.1 or np.isnan(earlier).all():
        return False
    noise = np.nanstd(np.diff(recent)) / np.sqrt(WINDOW)
    return bool(np.nanmean(recent) - np.nanmean(earlier) <= noise + 1e-3)


def _distance(old: np.ndarray, new: np.ndarray) -> float:
    change = new - old
    change[0] /= np.exp(new[1])
    return float(np.sqrt(np.mean(change**2)))
