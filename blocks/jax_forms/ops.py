"""Tell PyTensor which form each Op has. `blocks.fused` imports this when JAX is asked for."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from pytensor.link.jax.dispatch import jax_funcify

from bayes_transfer.blocks.admixture import Admixture
from bayes_transfer.blocks.admixture_paths import PathAdmixture
from bayes_transfer.blocks.count_tables import LogRisingSum
from bayes_transfer.blocks.forward import ChainLikelihood
from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.gathered_dot import GatheredDot, GatheredDotGradients
from bayes_transfer.blocks.hidden_states import StateSum
from bayes_transfer.blocks.jax_forms import admixtures, discrete, gaussians, probits
from bayes_transfer.blocks.latent_probit import LatentProbitLogp, RotationPenalty
from bayes_transfer.blocks.linear.collapsed import CollapsedRegressions
from bayes_transfer.blocks.low_rank_gaussian import LowRankGaussianLogp
from bayes_transfer.blocks.masked_factors import MaskedFactorsLogp
from bayes_transfer.blocks.probit import ProbitLogp
from bayes_transfer.blocks.two_covariance import TwoCovarianceLogp

FORMS: dict[type[FusedOp], Callable[..., jax.Array]] = {
    Admixture: admixtures.admixture,
    ChainLikelihood: discrete.chain_likelihood,
    CollapsedRegressions: gaussians.collapsed_likelihood,
    LatentProbitLogp: probits.latent_probit_logp,
    LogRisingSum: discrete.log_rising_sum,
    LowRankGaussianLogp: gaussians.low_rank_logp,
    MaskedFactorsLogp: gaussians.masked_logp,
    PathAdmixture: admixtures.path_admixture,
    ProbitLogp: probits.probit_logp,
    RotationPenalty: probits.rotation_penalty,
    StateSum: discrete.state_sum,
    TwoCovarianceLogp: gaussians.two_covariance_logp,
}


def _fused(op: FusedOp, **kwargs: Any) -> Callable[..., Any]:
    def value_and_gradients(*inputs: Any) -> tuple[jax.Array, ...]:
        varying, data = map(jnp.asarray, inputs[: op.n_varying]), inputs[op.n_varying :]
        value, pull_back = jax.vjp(lambda *each: FORMS[type(op)](*each, *data), *varying)
        return value, *pull_back(jnp.ones_like(value))

    return value_and_gradients


for _kind in FORMS:
    jax_funcify.register(_kind, _fused)


@jax_funcify.register(GatheredDot)
def _dots(op: GatheredDot, **kwargs: Any) -> Callable[..., Any]:
    return admixtures.gathered_dot


@jax_funcify.register(GatheredDotGradients)
def _dot_gradients(op: GatheredDotGradients, **kwargs: Any) -> Callable[..., Any]:
    def gradients(left: Any, right: Any, i: Any, j: Any, slopes: Any) -> Any:
        return jax.vjp(lambda a, b: admixtures.gathered_dot(a, b, i, j), left, right)[1](slopes)

    return gradients
