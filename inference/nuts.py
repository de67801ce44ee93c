"""NUTS, by nutpie."""

import threading
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import nutpie
import pymc as pm
from nutpie.compile_pymc import CompiledPyMCModel
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_transfer.inference.density import Density, density_for
from bayes_transfer.inference.draws import Draws, as_dataset
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.native import argument_table
from bayes_transfer.inference.progress import progress_bar
from bayes_transfer.inference.settings import NUTS
from bayes_transfer.inference.structure import Structure

_STATS = ["diverging", "energy", "depth", "maxdepth_reached", "n_steps", "step_size", "logp"]


def run(
    model: pm.Model, settings: NUTS, structure: Structure, rng: np.random.Generator, progress: bool
) -> Draws:
    with progress_bar("Compiling", None, progress):
        density = density_for(model, settings.backend)
        # This reports a hopeless model in plain words, and compiles for the data's types.
        density.start(structure, rng, jitter=1)
    total = settings.chains * (settings.tune + settings.draws)
    require_memory(
        3 * 8 * total * density.size,
        f"{total:,} NUTS draws of {density.size:,} parameters",
        "Ask for fewer draws, or choose another engine.",
    )
    # Chains start in threads of their own, and a PyTensor function serves one caller at a time.
    lock = threading.Lock()

    def start(seed: int) -> np.ndarray:
        with lock:
            return density.start(structure, np.random.default_rng(seed), jitter=1)

    as_nutpie_model = _through_python if settings.backend == "jax" else _through_c
    with progress_bar("NUTS", total, progress) as show:
        sampler = nutpie.sample(
            as_nutpie_model(density, start),
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            target_accept=settings.target_accept,
            maxdepth=settings.max_depth,
            cores=min(settings.chains, joblib.cpu_count()),
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda chains: show(sum(chain.finished_draws for chain in chains)),
            # When blocking, nutpie answers Ctrl-C with a partial trace that looks like a whole one.
            blocking=False,
        )
        try:
            trace = sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
    return Draws(
        posterior=as_dataset(model, density.constrain(trace["posterior"]["point"].to_numpy())),
        groups={"sample_stats": trace["sample_stats"].to_dataset()[_STATS]},
    )


def _through_python(density: Density, start: Callable[[int], np.ndarray]) -> Any:
    """A nutpie model whose one variable is the unconstrained point."""
    return from_pyfunc(
        ndim=density.size,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *seeds_and_chain: lambda point: {"point": point},
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[(density.size,)],
        expanded_names=["point"],
        make_initial_point_fn=start,
    )


def _through_c(density: Density, start: Callable[[int], np.ndarray]) -> Any:
    """The same for a numba density, which nutpie can then call without the GIL."""
    callbacks = density.program.callbacks
    return CompiledPyMCModel(
        compiled_logp_func=callbacks.logp,
        compiled_expand_func=callbacks.expand,
        initial_point_func=start,
        user_data=argument_table(density.offsets.tolist(), density.shapes, density.data),
        shape_info=(["point"], None, [(density.size,)]),
        n_expanded=density.size,
        _n_dim=density.size,
        _shapes={"point": (density.size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )
