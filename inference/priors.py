"""Replace, describe and draw from a model's priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.model.fgraph import fgraph_from_model, model_free_rv, model_from_fgraph
from pymc.pytensorf import toposort_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayes_transfer.inference.draws import as_dataset
from bayes_transfer.inference.turns import BUILDING

_PROBES = 200


def with_priors(model: pm.Model, priors: Mapping[str, Any] | None) -> pm.Model:
    """The model with the named free variables given other distributions."""
    if not priors:
        return model
    with BUILDING:
        return _replaced(model, priors)


def _replaced(model: pm.Model, priors: Mapping[str, Any]) -> pm.Model:
    known = [variable.name for variable in model.free_RVs]
    if unknown := [name for name in priors if name not in known]:
        raise ValueError(f"priors names {unknown}, but the model's variables are {known}.")
    fgraph, memo = fgraph_from_model(model)
    replacements = []
    for name, prior in priors.items():
        old = memo[model[name]]
        new = _fitted_to(as_distribution(prior, name), old.owner.inputs[0], model[name])
        transform = _default_transform(new.owner.op, new)
        _require_same_support(name, new, model)
        value = (new if transform is None else transform.forward(new, *new.owner.inputs)).type()
        value.name = name if transform is None else f"{name}_{transform.name}__"
        dims = model.named_vars_to_dims.get(name, ())
        replacements.append((old, model_free_rv(new, value, transform, name, *dims)))
    toposort_replace(fgraph, replacements, reverse=True)
    return model_from_fgraph(fgraph, mutate_fgraph=True)


def as_distribution(prior: Any, name: str) -> Any:
    """A PreliZ distribution, or a PyMC one from `.dist()`, as the latter."""
    if hasattr(prior, "to_pymc"):
        with pm.Model(model=None):
            prior = prior.to_pymc(name)
    if not is_distribution(prior):
        raise TypeError(
            f"The prior for {name!r} must be a distribution such as preliz.Normal(0, 1) or "
            f"pm.Normal.dist(0, 1), not {prior!r}."
        )
    if not prior.dtype.startswith("float"):
        raise ValueError(f"The prior for {name!r} must be continuous.")
    return prior


def is_distribution(value: Any) -> bool:
    operation = getattr(getattr(value, "owner", None), "op", None)
    return hasattr(value, "to_pymc") or isinstance(
        operation, RandomVariable | SymbolicRandomVariable
    )


def prior_parts(prior: Any) -> tuple[str, str, Any]:
    """A distribution as its library, its name there and its parameters, for saving."""
    if hasattr(prior, "to_pymc"):
        if type(prior).__name__ in ("Truncated", "Censored"):
            return (
                "preliz",
                type(prior).__name__,
                {"dist": prior.dist, "lower": prior.lower, "upper": prior.upper},
            )
        return "preliz", type(prior).__name__, dict(prior.params_dict)
    operation = prior.owner.op
    parameters = operation.dist_params(prior.owner)
    for name, family in _pymc_families().items():
        if family.rv_type is type(operation) and not any(map(_is_random, parameters)):
            return "pymc", name, [_value(parameter) for parameter in parameters]
    raise TypeError(f"Cannot save the prior {operation}. Give it as a PreliZ distribution instead.")


def prior_from_parts(library: str, name: str, parameters: Any) -> Any:
    """The inverse of `prior_parts`. It can build nothing but a distribution."""
    if library == "pymc":
        # The parameters are the graph's own, so skip the family's translation of its arguments.
        return pm.Distribution.dist.__func__(_pymc_families()[name], parameters)
    from preliz import distributions  # Slow to import, and few models need it.

    families = {key: each for key, each in vars(distributions).items() if hasattr(each, "to_pymc")}
    return families[name](**parameters)


def _pymc_families() -> dict[str, Any]:
    return {name: each for name, each in vars(pm.distributions).items() if hasattr(each, "rv_type")}


def describe_priors(model: pm.Model) -> dict[str, str]:
    """Each free variable's distribution, such as "Normal(mu, 2)"."""
    return {variable.name: _describe(variable, model) for variable in model.free_RVs}


def draw_prior(model: pm.Model, draws: int, rng: np.random.Generator) -> xr.Dataset:
    """One chain of prior draws of the free and deterministic variables."""
    variables = [*model.free_RVs, *model.deterministics]
    values = pm.draw(variables, draws=max(draws, 2), random_seed=rng, mode="FAST_COMPILE")
    return as_dataset(
        model,
        {each.name: value[None, :draws] for each, value in zip(variables, values, strict=True)},
    )


def _fitted_to(prior: Any, old: Any, original: Any) -> Any:
    """The prior in the old variable's shape, with numbers that can change without recompiling."""
    numbers = {
        parameter: pytensor.shared(_value(parameter).astype(float), shape=parameter.type.shape)
        for parameter in prior.owner.op.dist_params(prior.owner)
        if not _is_random(parameter) and np.isfinite(_value(parameter)).all()
    }
    if isinstance(prior.owner.op, RandomVariable):
        inputs = (numbers.get(each, each) for each in prior.owner.inputs)
        prior = prior.owner.op.make_node(*inputs).default_output()
    shape, given = tuple(_value(original.shape)), tuple(_value(prior.shape))
    core = prior.owner.op.ndim_supp
    fits = len(given) <= len(shape) and all(
        size in (1, wanted) for size, wanted in zip(given[::-1], shape[::-1], strict=False)
    )
    if not fits or (core and given[-core:] != shape[-core:]):
        raise ValueError(
            f"The prior for {original.name!r} has shape {tuple(map(int, given))}, but the variable "
            f"has {tuple(map(int, shape))}."
        )
    size = pytensor.shared(
        np.array(shape[: len(shape) - core], dtype="int64"), shape=(len(shape) - core,)
    )
    return change_dist_size(prior, tuple(size) if len(shape) > core else ())


def _require_same_support(name: str, new: Any, model: pm.Model) -> None:
    """Refuse a prior that gives, say, a negative scale or weights that do not sum to one."""
    old, transform = model[name], model.rvs_to_transforms[model[name]]
    if transform is None:
        return
    value = old.type()
    round_trip = transform.backward(transform.forward(value, *old.owner.inputs), *old.owner.inputs)
    check = pm.compile([value], round_trip, mode="FAST_COMPILE", random_seed=0)
    count = max(2, min(_PROBES, 10**6 // int(_value(old.size) or 1)))
    with np.errstate(all="ignore"):
        probes = pm.draw(new, draws=count, random_seed=0, mode="FAST_COMPILE")
        if not all(np.allclose(check(probe), probe) for probe in probes if np.all(probe != 0)):
            raise ValueError(
                f"The prior for {name!r} allows values that its default, {_describe(old, model)}, "
                "rules out. Choose a distribution with the same support."
            )


def _describe(variable: Any, model: pm.Model) -> str:
    operation = variable.owner.op
    family = getattr(operation, "_print_name", (type(operation).__name__,))[0]
    parameters = [
        _describe_parameter(each, model) for each in operation.dist_params(variable.owner)
    ]
    # PyMC takes a rate for these two, but its graph holds the inverse.
    if family in ("Gamma", "Exponential"):
        parameters[-1] = f"scale={parameters[-1]}"
    return f"{family}({', '.join(parameters)})"


def _describe_parameter(parameter: Any, model: pm.Model) -> str:
    parents = [
        each.name
        for each in ancestors([parameter], blockers=model.free_RVs)
        if each in model.free_RVs
    ]
    if parents:
        itself = (
            parameter.owner
            and type(parameter.owner.op).__name__ == "DimShuffle"
            and parameter.owner.inputs[0] in model.free_RVs
        )
        return (
            parents[0]
            if parameter in model.free_RVs or itself
            else f"f({', '.join(sorted(parents))})"
        )
    if _is_random(parameter):
        return "..."
    values = np.unique(_value(parameter))
    return f"{values[0]:.4g}" if len(values) == 1 else "..."


def _is_random(variable: Any) -> bool:
    return bool(pm.pytensorf.find_rng_nodes([variable]))


def _value(variable: Any) -> np.ndarray:
    return np.asarray(pm.draw(variable, random_seed=0, mode="FAST_COMPILE"))
