"""What a topic model does differently when its documents are a Dask collection."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators import arviz_groups
from bayes_transfer.estimators.frames import Rows, is_frame
from bayes_transfer.estimators.shards import Shards, by_partition
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.folding import FoldingIn
from bayes_transfer.estimators.text.sharded import ShardedCounts
from bayes_transfer.inference.settings import as_settings
from bayes_transfer.inference.structure import Partition

SCORES = ["tokens", "log_likelihood"]


class OnShards(FoldingIn):
    """Base of the topic models. One whose `_takes_shards` is true must keep to two rules.

    `_build` runs for each shard, and the shards' likelihoods must add up to the whole one. Its
    other hooks see all documents' domains and weights, but their counts only as `ShardedCounts`.
    """

    def _encode_shards(self, shards: Shards) -> Corpus:
        if self.inference != "auto" and (engine := as_settings(self.inference).name) != "cvb":
            raise ValueError(f"Only cvb can fit a Dask collection, not inference={engine!r}.")
        domain, labelled = zip(*shards.collect(_domains_and_labels), strict=True)
        if any(labelled) and hasattr(self, "predict"):
            raise TypeError(
                f"X is a Dask collection, but with labels {type(self).__name__} needs its rows in "
                "memory. Fit without y to find topics alone, or pass X.compute()."
            )
        return self._encode(Rows(shards, None, np.concatenate(domain)))

    def _fit_encoded(self, data: Corpus) -> None:
        if not isinstance(data.counts, ShardedCounts):
            return super()._fit_encoded(data)
        self._model = self._model_for(replace(data, counts=data.counts.blank()))
        with warnings.catch_warnings():
            # Start values travel in the graph, since scattered ones would be lost with a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            fit = self._run(self._model, data)
        self.idata_, self._diagnostics, self._reports = fit.idata, fit.diagnostics, {}
        self._learn(data)
        # Like a saved model, it keeps nothing that needs the documents.
        self.priors_  # noqa: B018
        self.idata_ = arviz_groups.without_rows(self.idata_, self._per_document)
        del self._model

    def _model_for(self, data: Corpus) -> pm.Model:
        if isinstance(data.counts, ShardedCounts):
            raise TypeError("X is a Dask collection, but this call needs its rows in memory.")
        return super()._model_for(data)

    def _partition(self, data: Corpus) -> Partition | None:
        if not isinstance(data.counts, ShardedCounts):
            return None
        return data.counts[self._fitted(data)].partition(self._without("_model")._model_for)

    def _fold_in_all(self, corpus: Corpus) -> np.ndarray:
        """`_fold_in` for any number of documents, wherever they are."""
        if not isinstance(corpus.counts, ShardedCounts):
            return self._by_blocks(self._fold_in, corpus)
        return np.vstack(corpus.counts.shards.collect(self._for_workers()._fold_in_all))

    def _lazy_weights(self, X: Any, domains: Any) -> Any:
        """`transform` as a Dask DataFrame with the index of `X`, or for an array as an array."""
        import dask.array as da

        light, names = self._for_workers(), self.get_feature_names_out()
        if is_frame(X):
            meta = pd.DataFrame(columns=names, dtype=float)
            return by_partition(light._transform, meta, X, domains=domains)
        parts = Shards.of_dask(X, None, domains).map(light._weights_of_part).parts
        shapes = [(size, len(names)) for size in X.chunks[0]]
        return da.concatenate(
            [da.from_delayed(*each, float) for each in zip(parts, shapes, strict=True)]
        )

    def _weights_of_part(self, part: tuple[Any, None, Any]) -> np.ndarray:
        X, _, domains = part
        return self._transform(X, domains) if X.shape[0] else np.empty((0, len(self.components_)))

    def _summed_scores(self, X: Any, domains: Any) -> pd.Series:
        """The totals of `held_out_scores`, from one pass over a Dask collection."""
        return Shards.of_dask(X, None, domains).sum(self._for_workers()._scores_of_part)

    def _scores_of_part(self, part: tuple[Any, None, Any]) -> pd.Series:
        X, _, domains = part
        if not X.shape[0]:
            return pd.Series(0.0, SCORES)
        return self.held_out_scores(X, domains=domains).sum()

    def _for_workers(self) -> Self:
        """A copy with nothing of the training documents."""
        check_is_fitted(self)
        light = self._without("_training", "_model")
        light.idata_ = arviz_groups.without_rows(self.idata_, self._per_document)
        return light


def _domains_and_labels(rows: Rows) -> tuple[np.ndarray, bool]:
    return rows.domain, rows.y is not None and rows.y.notna().any()
