"""What a user may set on each engine."""

from dataclasses import dataclass
from typing import ClassVar

from bayes_transfer.inference.checks import require_count, require_one_of, require_probability


@dataclass(frozen=True)
class Settings:
    """Base of the engines' settings."""

    name: ClassVar[str]

    def _require_counts(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                require_count(value, name)

    def _require_backend(self) -> None:
        # Whether JAX is installed matters only to a fit: a saved model must load without it.
        require_one_of(vars(self)["backend"], "backend", ("numba", "jax"))


@dataclass(frozen=True)
class NUTS(Settings):
    """The No-U-Turn sampler: `tune` warm-up draws, then `draws` kept ones, in each chain.

    A draw takes at most 2 ** `max_depth` steps. With `backend="jax"`, JAX computes the gradients,
    on a GPU if it finds one.
    """

    name: ClassVar[str] = "nuts"
    draws: int = 1000
    tune: int = 500
    chains: int = 4
    target_accept: float = 0.85
    max_depth: int = 10
    backend: str = "numba"

    def __post_init__(self) -> None:
        self._require_counts("draws", "tune", "chains", "max_depth")
        require_probability(self.target_accept, "target_accept")
        self._require_backend()


@dataclass(frozen=True)
class ADVI(Settings):
    """Mean-field variational inference: at most `steps` gradient steps, then `draws` draws.

    `backend` is as for NUTS.
    """

    name: ClassVar[str] = "advi"
    steps: int = 20_000
    draws: int = 1000
    backend: str = "numba"

    def __post_init__(self) -> None:
        self._require_counts("steps", "draws")
        self._require_backend()


@dataclass(frozen=True)
class CVB(Settings):
    """Collapsed variational Bayes for count models: at most `sweeps` passes over the data.

    It stops once a sweep reassigns less than the share `tolerance` of the tokens. With
    `batch_size`, topics move after every so many rows. By default large models keep fewer `draws`.
    """

    name: ClassVar[str] = "cvb"
    sweeps: int = 1000
    tolerance: float = 0.002
    batch_size: int | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        self._require_counts("sweeps", "batch_size", "draws")
        require_probability(self.tolerance, "tolerance")


@dataclass(frozen=True)
class Gibbs(Settings):
    """Blocked Gibbs sampling. `sweeps` are per chain and include warm-up, which is a quarter.

    Without `sweeps`, the chains run until they pass their diagnostics.
    """

    name: ClassVar[str] = "gibbs"
    sweeps: int | None = None
    chains: int = 2

    def __post_init__(self) -> None:
        self._require_counts("sweeps", "chains")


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
