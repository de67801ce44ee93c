"""Add rows to a fitted model, without the rows that it was fitted to."""

import copy
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.domains import domain_positions
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.shards import Shards, is_dask
from bayes_transfer.inference.turns import in_turn


class Updatable(TransferEstimator):
    """Base of the models that keep statistics of their rows. They supply `_encode_more`."""

    @in_turn
    def update(
        self, X: Any, y: Any = None, target: Hashable = None, *, domains: Any = None
    ) -> Self:
        """Add rows and fit again. It works on a loaded model too.

        `target` makes that domain, which may be new, the model's target. Rows without a domain
        are the target's. The encodings stay as first learned.
        """
        check_is_fitted(self)
        # As in `fit`, an error leaves this model whole.
        fresh = copy.copy(self)
        fresh.__dict__.pop("_priors", None)
        if is_dask(X):
            self._require_shards()
            parts, places = self._survey_shards(X, y, domains)
        else:
            places = self._split_input(X, y, domains)[2]
        if target is not None:
            fresh._has_domains, fresh.target = True, target
            fresh._admit(pd.Series([target]))
            fresh._target = fresh._domain_position(target)
        if places is not None and self.new_domains == "allow":
            fresh._has_domains = True
            fresh._admit(places)
        if places is not None and not fresh._has_domains:
            raise ValueError(
                "This model was fitted without domains, so name the new rows' domain with target=, "
                "or drop their domain column to add them to the old rows."
            )
        if is_dask(X):
            shards = parts.map(fresh._reader()._shard_rows)
        else:
            shards = Shards([fresh._new_rows(X, y, domains)])
        target_is_new = fresh._target is not None and fresh._target >= len(self.domains_)
        must_have_rows = target_is_new and self.new_domains != "allow"
        if must_have_rows and not shards.sum(_has_domain, fresh._target):
            self._domain_position(target)
        if fresh.target is None and len(fresh.domains_) > 1:
            fresh._target = None
        fresh._fit_encoded(fresh._encode_more_shards(shards))
        self.__dict__ = fresh.__dict__
        return self

    def _encode_more(self, rows: Rows) -> Any:
        """What `_encode` would return for the old rows and these together.

        New domains have been appended to `domains_`. Replace fitted attributes; do not change
        them in place, as the model before the update shares them.
        """
        raise NotImplementedError

    def _encode_more_shards(self, shards: Shards) -> Any:
        """A model that takes shards supplies this instead."""
        return self._encode_more(*shards.parts)

    def _reader(self) -> Self:
        """A copy with the encodings so far, which is light enough to send to workers."""
        return self._without("_training", "idata_", "_summaries", "_counts", "_reports")

    def _admit(self, names: pd.Series) -> None:
        found = domain_positions(self.domains_, names, allow_new=True)
        numbers, first = np.unique(found, return_index=True)
        if len(new := names.iloc[first[numbers >= len(self.domains_)]]):
            self.domains_ = self.domains_.append(pd.Index(new.tolist()))


def _has_domain(rows: Rows, domain: int) -> int:
    return int(domain in rows.domain)
