"""Blocked Gibbs sampling for factorisations of ratings.

`Structure.roles` gives each of the model's variables, by name, one of these parts. For rating n,
with i = user[n], j = item[n] and d = domain[n]:

    u = user_mean + factor_scale · user_factors[i]
    v = item_mean[item_domain[j]] + item_factors[j]
    mean = intercept[d] + user_bias_scale · user_bias[i] + item_bias_scale · item_bias[j] + u · v
    rating ~ Normal(mean, noise[d] / √user_weight[i])
    user_weight ~ Gamma(ν, ν), with ν = exp(log_shape)

The factors and biases are Normal(0, 1). The means and intercepts may have any Normal prior, and
the scales, the noise and log_shape any prior at all. All are read from the graph, and a model that
departs from this form is refused. It may be extended in one of two ways.

- The likelihood may be a Potential of the data `rating`, with any of three more roles for data on
  each domain: `power` tempers its likelihood, `is_binary` makes mean / noise[d] the log odds of a
  1, and a false `has_biases` leaves both biases out of its mean.
- In place of `item_mean`, `root_below` ~ Normal(0, 1) and `root_diagonal` ~ ChiSquared(D + 3 − d)
  may make a Wishart's root L for the D domains. `user_bias` and `user_factors` then have a second
  dim of length D, along which L[d] combines them.
"""

from bayes_transfer.inference.gibbs.priors import UnsupportedModel
from bayes_transfer.inference.gibbs.reading import can_fit
from bayes_transfer.inference.gibbs.sampler import run

__all__ = ["UnsupportedModel", "can_fit", "run"]
