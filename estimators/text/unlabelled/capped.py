"""The base of the topic models that use as many topics as the data need, up to a cap."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.unlabelled.base import TopicCount, TopicModel
from bayes_transfer.inference.settings import as_settings
from bayes_transfer.inference.structure import Structure

CAP_UNDER_CVB, CAP_OTHERWISE = 100, 20
# A topic is active with this share of the tokens, or with a tenth of an equal share if less.
ACTIVE_SHARE = 0.001
_CROWDED = 0.8


class CappedTopics(TopicModel):
    """Base of the models whose surplus topics are merged away under cvb, and are not shown.

    Parameters
    ----------
    n_topics
        The most topics that it may use: by default 100, or 20 under NUTS and ADVI.
    """

    n_topics: TopicCount | None = None

    @property
    def n_active_topics_(self) -> int:
        """How many topics survive and explain over 0.1% of the tokens."""
        return len(self.components_)

    @property
    def _by_cvb(self) -> bool:
        return self.inference == "auto" or as_settings(self.inference).name == "cvb"

    @property
    def _cap(self) -> int:
        return self.n_topics or (CAP_UNDER_CVB if self._by_cvb else CAP_OTHERWISE)

    def _takes_shards(self) -> bool:
        return True

    def _structure(self, data: Corpus) -> Structure:
        truncation = partial(self._truncation, data)
        return replace(super()._structure(data), truncation=truncation, mergeable="topic")

    def _sizes(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        """The tokens in each topic."""
        theta = draws["theta"].to_numpy()
        return (data.lengths.astype(theta.dtype) @ theta).mean(axis=(0, 1))

    def _truncation(self, data: Corpus, draws: xr.Dataset) -> str | None:
        in_use = self._are_active(self._sizes(data, draws)).sum()
        if in_use <= _CROWDED * self._cap:
            return None
        return (
            f"{in_use} of the {self._cap} topics allowed are in use, so the cap, not the data, "
            "sets their number; raise n_topics for finer ones."
        )

    def _by_active_topic(self, table: np.ndarray) -> pd.DataFrame:
        """From domains × all topics, a frame of domains × the active ones."""
        shares = self.topic_shares_
        return pd.DataFrame(table[:, self._topics], shares.index, shares.columns)

    def _are_active(self, sizes: np.ndarray) -> np.ndarray:
        return sizes > min(ACTIVE_SHARE, 0.1 / self._cap) * sizes.sum()

    def _shown_topics(self, sizes: np.ndarray) -> np.ndarray:
        active = self._are_active(sizes)
        if self._diagnostics.engine == "cvb":
            active[self.idata_["variational"].attrs["merged_away"]] = False
        return np.flatnonzero(active)[np.argsort(-sizes[active], kind="stable")]
