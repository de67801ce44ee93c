"""The cross-collection mixture: each theme has common words, and words of each collection's own.

    phi[k]     ~ Dirichlet(eta)                             theme k's common words
    psi[d, k]  ~ Dirichlet(eta (1 - common) / common)       its words in collection d alone
    theta[i]   ~ Dirichlet(alpha)
    word       ~ Categorical(background · f + (1 - background) theta[i] · themes[d_i])

Here themes[d] = common · phi + (1 - common) psi[d], and f holds the pooled word frequencies.

What transfers: phi, and the pairing of each collection's own words with it.
When it hurts: every theme is taken to occur in every collection, with a fixed share of own words,
which a small collection cannot fill.

Deviations: priors replace point estimates; the two shares are fixed, since the likelihood does not
identify them; and the fit starts from pooled LDA.

Zhai, Velivelli & Yu (2004). A cross-collection mixture model for comparative text mining. KDD.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.topic_report import side_by_side
from bayes_transfer.estimators.text.unlabelled.refined import RefinedLDA
from bayes_transfer.inference.checks import Probability

BACKGROUND, BACKGROUND_WITH_STOP_WORDS = 0.05, 0.55
_SHOWN = 3


def cross_collection_mixture(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    frequencies: np.ndarray,
    n_topics: int = 20,
    background: float = BACKGROUND,
    common: float = 0.8,
    alpha: float = 0.3,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `frequencies` are the background's word probabilities."""
    dims = coords(topic=n_topics, word=words, domain=domains, document=len(domain))
    with pm.Model(coords=dims) as model:
        f = pm.Data("frequencies", frequencies, dims="word")
        background, common = settings(background=background, common=common)
        alpha, eta = settings(alpha=alpha, eta=eta)

        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        own_eta = eta * (1 - common) / common
        psi = symmetric_dirichlet("psi", own_eta, dims=("domain", "topic", "word"))
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))

        themes = common * phi + (1 - common) * psi
        tables = pt.concatenate([pt.alloc(f, psi.shape[0], 1, f.shape[0]), themes], axis=1)
        weights = [pt.full((theta.shape[0], 1), background), (1 - background) * theta]
        pm.Potential("words", admixture(pt.concatenate(weights, 1), tables, counts, group=domain))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 3,
    n_domains: int = 2,
    n_documents: int = 40,
    n_tokens: int = 40,
    n_words: int = 54,
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    Each theme has common words, and jargon in each domain. The common words make up 0.7 times
    `relatedness` of the target's themes, and 0.7 of the sources'.
    """
    rng = np.random.default_rng(random_state)
    owner, home = np.arange(n_words) % n_topics, np.arange(n_words) // n_topics % (n_domains + 1)
    phi = planted_topics(owner, home == n_domains, rng)
    psi = np.stack([planted_topics(owner, home == each, rng) for each in range(n_domains)])
    common = 0.7 * np.append(np.ones(n_domains - 1), relatedness)[:, None, None]
    themes = (1 - BACKGROUND) * (common * phi + (1 - common) * psi) + BACKGROUND / n_words
    domain = document_domains(n_domains, n_documents)
    theta = rng.dirichlet(np.full(n_topics, 0.3), len(domain))
    counts = drawn_counts(theta, themes, domain, n_tokens, rng)
    return documents_split(counts, domain, n_documents, {"phi": phi, "psi": psi, "theta": theta})


class CrossCollectionMixture(RefinedLDA):
    """Themes that run through all collections, and what each collection says of them.

    Parameters
    ----------
    background
        The share of tokens that belong to no theme: 0.05, or 0.55 in raw text with its stop words.
    common
        The share of a theme's tokens that come from its common words.
    """

    background: Probability | None = None
    common: Probability = 0.8

    model_function = staticmethod(cross_collection_mixture)
    simulate = staticmethod(simulate)
    paper = "Zhai, Velivelli & Yu (2004)"
    _per_domain = ("psi",)

    def common_words(self, n: int = 10) -> pd.DataFrame:
        """The `n` most probable of each theme's common words, as themes × ranks."""
        check_is_fitted(self)
        return self._best_words(self._shared_means["phi"], n)

    def specific_words(self, domain: Hashable, n: int = 10) -> pd.DataFrame:
        """The `n` most probable of each theme's words that are this collection's own."""
        check_is_fitted(self)
        return self._best_words(self._shared_means["psi"][self._domain_position(domain)], n)

    @property
    def _background(self) -> float:
        if self.background is not None:
            return self.background
        keeps_stop_words = self.text is not None and not self._vocabulary.stop_words
        return BACKGROUND_WITH_STOP_WORDS if keeps_stop_words else BACKGROUND

    def _encode(self, rows: Rows) -> Corpus:
        corpus = super()._encode(rows)
        totals = corpus.counts.sum(axis=0).A1 + self.eta
        self._frequencies = totals / totals.sum()
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(
            data.counts, data.domain, frequencies=self._frequencies, background=self._background
        )

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        first = self._first_fit(data.counts)
        return first | {"psi": first["phi"]}

    def _themes(self, values: Values) -> np.ndarray:
        return self.common * values["phi"][..., None, :, :] + (1 - self.common) * values["psi"]

    def _tables(self, values: Values) -> np.ndarray:
        return self._background * self._frequencies + (1 - self._background) * self._themes(values)

    def _domain_topics(self) -> np.ndarray:
        return self._themes(self._shared_means)

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        names = self.domains_[:_SHOWN] if target is None else self.domains_[[target]]
        words = {"common": self.common_words(5)}
        words |= {f"only in {name}": self.specific_words(name, 5) for name in names}
        return {"Themes": side_by_side(words)}
