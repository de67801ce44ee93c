"""The base of the topic models in which each domain has topics of its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.topic_blocks import SHARED, fill_blocks, topic_owners, usable_topics
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text import topic_report
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.lda import lda
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.unlabelled.base import TopicCount
from bayes_transfer.estimators.text.unlabelled.refined import RefinedLDA
from bayes_transfer.inference import cvb
from bayes_transfer.inference.checks import Count
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS


class SpecificTopics(RefinedLDA):
    """Base of the models with shared topics `phi` and a block of topics `psi` for each domain.

    Parameters
    ----------
    n_topics
        How many topics all domains share.
    n_specific
        How many topics each domain has of its own.
    """

    n_topics: TopicCount = 10
    n_specific: Count = 5

    @property
    def topic_domains_(self) -> pd.Series:
        """The domain that owns each topic, or "(shared)". Shared topics come first."""
        topics = self.topic_shares_.columns
        names = np.array([*self._block_names(), "(shared)"], dtype=object)
        return pd.Series(names[self._owners], topics, name="domain")

    # What a model may override.

    def _with_blocks(self, data: Corpus) -> pm.Model:
        """The model of several domains."""
        return self._with_options(data.counts, data.domain)

    def _local_weights(self, values: Values) -> np.ndarray:
        """Each document's weights of the topics that it borrows, and then of its own block."""
        return values["theta"]

    def _from_local_weights(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `_local_weights`."""
        return {"theta": weights}

    def _block_of(self, domain: np.ndarray) -> np.ndarray:
        """The block that each of these domains owns."""
        return domain

    def _block_names(self) -> list[Any]:
        return self.domains_.tolist()

    def _block_sizes(self) -> tuple[int, int]:
        """How many topics are shared, and how many are in each block."""
        return self.n_topics, self.n_specific

    # What they share.

    def _encode(self, rows: Rows) -> Corpus:
        corpus = super()._encode(rows)
        sizes = (self.n_topics, 0) if len(self.domains_) == 1 else self._block_sizes()
        self._owners = topic_owners(*sizes, len(self._block_names()))
        if len(self._owners) > MAX_TOPICS:
            raise ValueError(
                f"{len(self.domains_):,} domains would have {len(self._owners):,} topics in all, "
                f"and the limit is {MAX_TOPICS:,}. Give each fewer, or merge some domains."
            )
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        if len(self.domains_) == 1:
            return self._plain(data.counts)
        return self._with_blocks(data)

    def _plain(self, counts: sparse.csr_matrix) -> pm.Model:
        """LDA with all the topics."""
        return lda(counts, self._vocabulary.words, len(self._owners), self.alpha, self.eta)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """The topics of pooled LDA, each in the block of the domain that alone uses it most."""
        first = self._first_fit(data.counts, len(self._owners))
        if len(self.domains_) == 1:
            return first
        blocks = replace(data, domain=self._block_of(data.domain))
        shares = topic_report.shares(blocks, first["theta"], pd.Index(self._block_names()))
        order = fill_blocks(shares.fillna(0).to_numpy(), self._owners)
        topics, shared = first["phi"][order], self._owners == SHARED
        usable = order[usable_topics(self._owners)]
        local = np.take_along_axis(first["theta"], usable[blocks.domain], axis=1)
        start = self._from_local_weights(local / local.sum(axis=1, keepdims=True))
        start["psi"] = topics[~shared].reshape(len(shares), -1, topics.shape[1])
        return start | ({"phi": topics[shared]} if shared.any() else {})

    def _tables(self, values: Values) -> np.ndarray:
        parts = [values["phi"]] if "phi" in values else []
        if "psi" in values:
            parts.extend(np.moveaxis(values["psi"], -3, 0))
        return np.concatenate(parts, axis=-2)[..., None, :, :]

    def _mixture(self, values: Values, domain: np.ndarray) -> np.ndarray:
        if len(self.domains_) == 1:
            return values["theta"]
        local, usable = self._local_weights(values), usable_topics(self._owners)
        weights = np.zeros((*local.shape[:-1], len(self._owners)), local.dtype)
        weights[..., np.arange(len(domain))[:, None], usable[self._block_of(domain)]] = local
        return weights

    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        """A document whose domain had no training text may use any topic."""
        new = np.append(self.topic_shares_.isna().any(axis=1), True)[corpus.domain]
        weights = np.empty((len(corpus), len(self._owners)))
        if not new.all():
            weights[~new] = super()._fold_in(corpus[~new])
        if new.any():
            model = self._plain(corpus.counts[new])
            weights[new] = cvb.fold_in(model, {"phi": self.components_})["theta"]
        return weights

    def _report(self, target: int | None) -> TransferReport:
        report, shares = super()._report(target), self.topic_shares_
        if len(self.domains_) == 1:
            return report
        block, specific = self._block_of(np.arange(len(shares))), self._owners != SHARED
        own = (shares * np.equal.outer(block, self._owners)).sum(axis=1, min_count=1)
        summary = f"Of the {len(specific):,} topics, {specific.sum():,} are specific to a domain."
        if target is not None and not np.isnan(own.iloc[target]):
            specific = self._owners == block[target]
            summary += (
                f" The target's own {specific.sum()} explain {own.iloc[target]:.0%} of its text, "
                "and borrowed ones the rest."
            )
        topics = self.topic_summary()[["top words", "nearest", "similarity"]]
        tables = {
            "Specific topics": topics.join(self.topic_domains_)[specific],
            "Share of each domain's text": pd.DataFrame({"own topics": own, "borrowed": 1 - own}),
        }
        return replace(report, summary=summary, tables=report.tables | tables)
