"""`RatingPatternModel` in which each domain has rating patterns of its own besides the common ones.

What transfers: the common codebook, for the share s[d] of a domain's ratings that follow it.
When it hurts: a small target learns its own codebook poorly, and is better off without one.

Deviations: those of `RatingPatternModel`; and s is learned. It is weakly identified, since a
domain's own codebook can imitate the common one.

Ren, Gao, Liao & Guo (2015). Improving cross-domain recommendation through probabilistic
cluster-level latent factor model. AAAI.
"""

from typing import Annotated

from bayes_transfer.inference.checks import Between
from bayes_transfer.models.topic.rating_patterns import MAX_CLUSTERS, RatingPatternModel


class PCLF(RatingPatternModel):
    """Predict how likely each rating is, from common patterns and the domain's own."""

    n_specific: Annotated[int, Between(0, MAX_CLUSTERS)] = 3

    paper = "Ren, Gao, Liao & Guo (2015)"
