"""A normal child of other variables, in coordinates that a sampler finds easy."""

from typing import Any

import pymc as pm


def normal_child(name: str, mean: Any, sd: Any, estimate: Any, precision: Any, **dims: Any) -> Any:
    """A N(mean, sd) variable, sampled as `name`_raw: its distance from a rough posterior.

    The rough posterior combines the prior with an `estimate` of the given `precision`. Those two
    change no distribution. With no precision this is the non-centred form, with much it is the
    centred one, and so neither few data nor many make a funnel.
    """
    gain = precision * sd**2
    narrowing = pm.math.sqrt(1 + gain)
    shift = (estimate - mean) * gain / (1 + gain)
    raw = pm.Normal(f"{name}_raw", -shift * narrowing / sd, narrowing, **dims)
    return mean + shift + raw * sd / narrowing
