"""A conditional random field for each domain, whose weights scatter around shared ones.

    sigma[k]    ~ Uniform(0, 3)            the size of the shared weights of features of kind k
    spread[k]   ~ Uniform(0, 3)            how far domains depart from them
    tau[d]      ~ Uniform(0, 1)            and the part of that which domain d does
    W[f, y]     ~ N(0, 0.5 + sigma[kind(f)])
    W_d[f, y]   ~ N(W[f, y], 0.3 + tau[d] · spread[kind(f)])
    T, T_d      likewise, as one more kind; their last row is for a sentence's first tag
    log p(y | x) = Σ_t (x_t · W_d[:, y_t] + T_d[y_{t-1}, y_t]) - log Z_d(x)

With `feature_groups`, a group adds a weight of its own to each of its members', as in Arnold et al.

What transfers: W and T. A feature that the target has not met keeps its shared weight.
When it hurts: a target that uses the sources' tags differently, until tau has learned so.

Deviations: the posterior, not its mode, with learned scales, whose bounds keep ADVI from switching
weak features off and memorising words; a feature has weights only for the tags that it is seen with
in some domain; and groups have one level.

Finkel & Manning (2009). Hierarchical Bayesian domain adaptation. NAACL.
Arnold, Nallapati & Cohen (2008). Exploiting feature hierarchy for transfer learning in named entity
recognition. ACL.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_transfer.blocks.forward import Chains, chain_likelihood, drawn_paths
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.datasets.simulated_sentences import sentences_split
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.sequences.features import kinds_of
from bayes_transfer.estimators.sequences.tagged import Tagged
from bayes_transfer.estimators.sequences.tagger import START, Tagger, Weights
from bayes_transfer.inference.draws import flat_values
from bayes_transfer.inference.settings import ADVI, NUTS, Settings
from bayes_transfer.inference.structure import Structure

LEAST_SHARED_SD, LEAST_OWN_SD = 0.5, 0.3
# A gradient's multiplications and overheads, at which NUTS takes about a minute on one core.
_MOST_WORK_FOR_NUTS = 20_000


def hierarchical_crf(
    chains: Chains,
    pair: np.ndarray,
    owner: np.ndarray,
    kind: np.ndarray,
    *,
    kinds: Sequence[str],
    tags: Sequence[Any],
    domains: Sequence[Any],
) -> pm.Model:
    """Build the model. `kind[p]` is the position in `kinds` of the feature-tag pair p.

    Weight j of the `chains` is the version that the domain `owner[j]` has of the pair `pair[j]`.
    """
    coords = {"kind": [*kinds, "transition"], "tag": tags, "previous": [*map(str, tags), START]}
    sizes = {"pair": range(len(kind)), "weight": range(len(pair))}
    with pm.Model(coords=coords | sizes | {"domain": domains}) as model:
        chains = Chains(*map(pm.Data, Chains._fields, chains))
        kind, own_kind = pm.Data("kind_index", kind), pm.Data("own_kind_index", kind[pair])
        pair, owner = pm.Data("pair_index", pair), pm.Data("owner_index", owner)

        sigma = pm.Uniform("sigma", 0, 3, dims="kind")
        spread = pm.Uniform("spread", 0, 3, dims="kind")
        tau = pm.Uniform("tau", 0, 1, dims="domain")
        shared_sd = LEAST_SHARED_SD + sigma
        own_sd = LEAST_OWN_SD + tau[:, None] * spread

        # Non-centred, because most features are rare.
        W = shared_sd[kind] * pm.Normal("W_raw", dims="pair")
        W_d = W[pair] + own_sd[owner, own_kind] * pm.Normal("W_d_raw", dims="weight")
        T = shared_sd[-1] * pm.Normal("T_raw", dims=("previous", "tag"))
        departure = pm.Normal("T_d_raw", dims=("domain", "previous", "tag"))
        T_d = T + own_sd[:, -1, None, None] * departure
        pm.Potential("tagging", chain_likelihood(W_d, T_d, chains))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_source: int = 10,
    n_target: int = 5,
    n_tokens: int = 5,
) -> TransferSplit:
    """Two sources and a target with three tags, which tend to follow each other in a cycle.

    Two words point to each tag, and "blank" to none. The target's weights have the correlation
    `relatedness` with those of the sources. 100 of its sentences are held out.
    """
    rng = np.random.default_rng(random_state)
    words, tags = np.array([*"abcdef", "blank"]), np.array(["X", "Y", "Z"])
    # The words' weights, then the transitions.
    shared = 3 * np.vstack([np.eye(3), np.eye(3), np.zeros(3), np.eye(3)[[1, 2, 0]], [1, 0, 0]])
    own = blend(shared, rng.normal(0, 1.5, shared.shape), relatedness)
    sentences, paths = [], []
    for weights, size in ((shared, 2 * n_source), (own, n_target + 100)):
        word = rng.integers(len(words), size=size * n_tokens)
        starts = np.arange(size + 1) * n_tokens
        path = drawn_paths(weights[word], weights[len(words) :], starts, rng.random(len(word)))
        sentences += np.split(words[word], size)
        paths += np.split(tags[path], size)
    truth = {"W": own[: len(words)], "T": own[len(words) :]}
    return sentences_split(sentences, paths, n_source, n_target, truth, features=("word",))


class HierarchicalCRF(Tagger):
    """A tag for each token of a sentence, with the help of domains that have more tagged text.

    `y` has each sentence's tags, in the form of its tokens, or nothing if it is unlabelled.
    """

    model_function = staticmethod(hierarchical_crf)
    simulate = staticmethod(simulate)
    paper = "Finkel & Manning (2009)"

    def _build(self, data: Tagged) -> pm.Model:
        chains, self._pair, self._owner = data.chains(self._pairs, self._allowed)
        kind, kinds = pd.factorize(kinds_of(self.features_))
        self._kind = np.repeat(kind, np.diff(self._pairs.indptr))
        return hierarchical_crf(
            chains,
            self._pair,
            self._owner,
            self._kind,
            kinds=kinds,
            tags=self.tags_,
            domains=self.domains_,
        )

    def _structure(self, data: Tagged) -> Structure:
        return Structure(minibatches=partial(data.minibatches, self._target))

    def _auto_engine(self, data: Tagged) -> Settings:
        n_tags, n_tokens = len(self.tags_), len(data.tags.values)
        work = data.features.nnz * n_tags + n_tokens * (n_tags**2 + 24) + 10 * len(self._pair)
        return NUTS(tune=400, target_accept=0.92) if work <= _MOST_WORK_FOR_NUTS else ADVI(draws=50)

    def _shares(self) -> pd.DataFrame:
        """The shared part of the weights' prior variance, as domains × kinds of feature."""
        draws = self.idata_["posterior"].to_dataset()
        own_sd = LEAST_OWN_SD + (draws["tau"] * draws["spread"]).mean(("chain", "draw"))
        shared_sd = LEAST_SHARED_SD + draws["sigma"].mean(("chain", "draw"))
        share = shared_sd**2 / (shared_sd**2 + own_sd**2)
        return share.transpose("domain", "kind").to_pandas()

    def _weights(self, draws: xr.Dataset, domain: int, rng: np.random.Generator | None) -> Weights:
        at = flat_values(draws)
        sigma, spread = LEAST_SHARED_SD + at["sigma"], at["spread"]
        noise = np.zeros if rng is None else rng.standard_normal
        own, departure = noise(at["W_raw"].shape), noise(at["T_raw"].shape)
        own[:, self._pair[self._owner == domain]] = at["W_d_raw"][:, self._owner == domain]
        if domain < len(self.domains_):
            spread, departure = spread * at["tau"][:, [domain]], at["T_d_raw"][:, domain]
        spread = LEAST_OWN_SD + spread
        return (
            sigma[:, self._kind] * at["W_raw"] + spread[:, self._kind] * own,
            sigma[:, -1, None, None] * at["T_raw"] + spread[:, -1, None, None] * departure,
        )
