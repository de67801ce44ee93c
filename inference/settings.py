"""What a user may set on each engine."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from bayes_transfer.inference.checks import Count, Probability, require_as_annotated

# Whether JAX is installed matters only to a fit: a saved model must load without it.
type Backend = Literal["numba", "jax"]


@dataclass(frozen=True)
class Settings:
    """Base of the engines' settings."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        require_as_annotated(self)


@dataclass(frozen=True)
class NUTS(Settings):
    """The No-U-Turn sampler: `tune` warm-up draws, then `draws` kept ones, in each chain.

    A draw takes at most 2 ** `max_depth` steps. With `backend="jax"`, JAX computes the gradients,
    on a GPU if it finds one.
    """

    name: ClassVar[str] = "nuts"
    draws: Count = 1000
    tune: Count = 500
    chains: Count = 4
    target_accept: Probability = 0.85
    max_depth: Count = 10
    backend: Backend = "numba"


@dataclass(frozen=True)
class ADVI(Settings):
    """Mean-field variational inference: at most `steps` gradient steps, then `draws` draws.

    `backend` is as for NUTS.
    """

    name: ClassVar[str] = "advi"
    steps: Count = 20_000
    draws: Count = 1000
    backend: Backend = "numba"


@dataclass(frozen=True)
class CVB(Settings):
    """Collapsed variational Bayes for count models: at most `sweeps` passes over the data.

    It stops once a sweep reassigns less than the share `tolerance` of the tokens. With
    `batch_size`, topics move after every so many rows. By default large models keep fewer `draws`.
    With `backend="jax"`, JAX makes the passes over the tokens, on a GPU if it finds one.
    """

    name: ClassVar[str] = "cvb"
    sweeps: Count = 1000
    tolerance: Probability = 0.002
    batch_size: Count | None = None
    draws: Count | None = None
    backend: Backend = "numba"


@dataclass(frozen=True)
class Gibbs(Settings):
    """Blocked Gibbs sampling. `sweeps` are per chain and include warm-up, which is a quarter.

    Without `sweeps`, the chains run until they pass their diagnostics.
    """

    name: ClassVar[str] = "gibbs"
    sweeps: Count | None = None
    chains: Count = 2


ENGINES: dict[str, type[Settings]] = {kind.name: kind for kind in (NUTS, ADVI, CVB, Gibbs)}


def as_settings(inference: str | Settings) -> Settings:
    """An engine's settings, from themselves or from the engine's name."""
    if isinstance(inference, Settings):
        return inference
    if isinstance(inference, str) and inference in ENGINES:
        return ENGINES[inference]()
    raise ValueError(
        f"inference must be 'auto', one of {list(ENGINES)}, or settings such as "
        f"bt.NUTS(draws=500); got {inference!r}."
    )
