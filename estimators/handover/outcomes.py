"""The distribution of a PyMC model's observed variable under each draw, in SciPy's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import vectorize_graph
from scipy import stats

from bayes_transfer.blocks.mixtures import Outcomes
from bayes_transfer.inference.draws import flat_draws

# From the parameters as PyMC's graph holds them.
_FAMILIES: dict[Any, Callable[..., Outcomes]] = {
    pm.Normal: lambda mu, sigma: (stats.norm, {"loc": mu, "scale": sigma}),
    pm.StudentT: lambda nu, mu, sigma: (stats.t, {"df": nu, "loc": mu, "scale": sigma}),
    pm.LogNormal: lambda mu, sigma: (stats.lognorm, {"s": sigma, "scale": np.exp(mu)}),
    pm.Gamma: lambda alpha, scale: (stats.gamma, {"a": alpha, "scale": scale}),
    pm.Beta: lambda alpha, beta: (stats.beta, {"a": alpha, "b": beta}),
    pm.Bernoulli: lambda p: (stats.bernoulli, {"p": p}),
    pm.Binomial: lambda n, p: (stats.binom, {"n": n, "p": p}),
    pm.Poisson: lambda mu: (stats.poisson, {"mu": mu}),
    pm.NegativeBinomial: lambda n, p: (stats.nbinom, {"n": n, "p": p}),
}


def outcomes(model: pm.Model, draws: xr.Dataset, n_rows: int) -> Outcomes:
    """A SciPy family, and its parameters as draws × rows."""
    node, as_scipy = _observed_node(model)
    values = {each: flat_draws(draws[each.name]) for each in model.free_RVs}
    parameters = [pt.broadcast_to(each, (n_rows,)) for each in node.op.dist_params(node)]
    stacked = vectorize_graph(parameters, {rv: pt.as_tensor(v) for rv, v in values.items()})
    shape = draws.sizes["chain"] * draws.sizes["draw"], n_rows
    return as_scipy(
        *(np.broadcast_to(each, shape) for each in pm.draw(stacked, mode="FAST_COMPILE"))
    )


def _observed_node(model: pm.Model) -> tuple[Any, Callable[..., Outcomes]]:
    nodes = [each.owner for each in model.observed_RVs if each.ndim == 1]
    for family, as_scipy in _FAMILIES.items():
        if len(nodes) == len(model.observed_RVs) == 1 and isinstance(nodes[0].op, family):
            return nodes[0], as_scipy
    raise ValueError(
        "The model needs one observed variable, with an entry for each row, that is one of "
        f"{[each.__name__ for each in _FAMILIES]}. For any other, use bt.posterior_as_prior."
    )
