"""How an estimator takes its options, and turns `X`, `y` and domains into rows."""

import copy
import inspect
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.domains import distinct_domains, domain_positions, learn_domains
from bayes_transfer.estimators.frames import Rows, as_column, as_table, column, is_frame
from bayes_transfer.estimators.identifiers import union
from bayes_transfer.estimators.shards import Shards

_PARAMETERS = "Parameters\n----------\n"


@dataclass_transform(kw_only_default=True, eq_default=False)
class Options(BaseEstimator):
    """Subclasses declare their options as annotated attributes, and inherit their parents'.

    A preset fixes an option with `field(default=..., init=False)`.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        dataclass(cls, kw_only=True, repr=False, eq=False)
        super().__init_subclass__(**kwargs)
        if "paper" in vars(cls):
            cls.__doc__ = _with_every_option(cls)


def _with_every_option(model: type) -> str:
    """A model's docstring with its ancestors' options too, so that `help` lists them all."""
    entries: dict[str, str] = {}
    options = inspect.signature(model).parameters
    for each in model.__mro__[: model.__mro__.index(Options)]:
        section = inspect.cleandoc(each.__doc__ or "").partition(_PARAMETERS)[2].split("\n\n")[0]
        for names, text in re.findall(r"^(\w.*)\n((?: .*\n?)+)", section, re.MULTILINE):
            if any(name in options for name in names.split(", ")):
                entries.setdefault(names, text.rstrip())
    story = inspect.cleandoc(model.__doc__ or "").partition(_PARAMETERS)[0].rstrip()
    return f"{story}\n\n{_PARAMETERS}" + "\n".join(
        f"{names}\n{text}" for names, text in entries.items()
    )


class Intake(Options):
    """Base that knows the columns and domains of the training data.

    Parameters
    ----------
    domain
        The column of `X` that says where each row is from.
    target
        The domain to predict; all others are sources. With None each borrows from the others.
    new_domains
        "allow" accepts a target with no rows yet, and domains first seen at prediction.
    """

    domain: Hashable = "domain"
    target: Hashable = None
    new_domains: Literal["error", "allow"] = "error"

    def _training_rows(self, X: Any, y: Any, domains: Any) -> Rows:
        table, outcome, places = self._split_input(X, y, domains)
        self._learn_input(X, table, places)
        return self._located(table, outcome, places)

    def _training_shards(self, X: Any, y: Any, domains: Any) -> Shards:
        """The same for a Dask collection: a `Rows` for each partition that has any."""
        shards, places = self._survey_shards(X, y, domains)
        table = X.drop(columns=[self.domain], errors="ignore") if is_frame(X) else X
        self._learn_input(X, table, places)
        # A copy, lest all that is learned later travel to the workers in every pass.
        return shards.map(copy.copy(self)._shard_rows)

    def _survey_shards(self, X: Any, y: Any, domains: Any) -> tuple[Shards, pd.Series | None]:
        """One pass: the partitions that have rows, for `_shard_rows`, and the distinct domains."""
        shards = Shards.of_dask(X, y, domains)
        # The workers need only the name of the column, and not a fitted model.
        sizes, places = zip(
            *shards.sum(Intake(domain=self.domain)._survey_shard, add=list.__add__), strict=True
        )
        if not any(sizes):
            raise ValueError("X has no rows.")
        named = [each for each in places if each is not None]
        return shards.filled(np.array(sizes)), reduce(union, named) if named else None

    def _survey_shard(self, part: tuple[Any, Any, Any]) -> list[tuple[int, pd.Series | None]]:
        is_empty = not any(each.shape[0] for each in part if each is not None)
        places = None if is_empty else self._split_input(*part)[2]
        return [(part[0].shape[0], None if places is None else distinct_domains(places))]

    def _shard_rows(self, part: tuple[int, tuple[Any, Any, Any]]) -> Rows:
        return replace(self._located(*self._split_input(*part[1])), start=part[0])

    def _learn_input(self, X: Any, table: Any, places: pd.Series | None) -> None:
        """Learn the names of the columns and domains. `table` is `X` without its domain column."""
        if places is None and (self.target is not None or self.domain != "domain"):
            column(table, self.domain, "the domain (arrays pass domains= instead)")
        self._has_domains = places is not None
        self.domains_, self._target = learn_domains(
            places, self.target, self.new_domains == "allow"
        )
        self._columns = table.columns if is_frame(X) else None
        self.n_features_in_ = len(X.columns) if is_frame(X) else table.shape[1]
        if is_frame(X) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(list(X.columns), dtype=object)

    def _new_rows(self, X: Any, y: Any = None, domains: Any = None) -> Rows:
        """Rows to predict. Without a domain they are the target's."""
        check_is_fitted(self)
        table, outcome, places = self._split_input(X, y, domains)
        if not is_frame(X):
            table = self._with_fitted_columns(table)
        return self._located(table, outcome, places)

    def _located(self, table: Any, outcome: pd.Series | None, places: pd.Series | None) -> Rows:
        if places is not None and self._has_domains:
            found = domain_positions(self.domains_, places, self.new_domains == "allow")
            return Rows(table, outcome, found)
        if self._target is None:
            raise ValueError(
                f"This model has no single target, so X needs its domain column {self.domain!r} "
                "(or pass domains=)."
            )
        return Rows(table, outcome, np.full(table.shape[0], self._target))

    def _domain_position(self, name: Hashable) -> int:
        return int(domain_positions(self.domains_, pd.Series([name]), False, "The request")[0])

    def _split_input(
        self, X: Any, y: Any, domains: Any
    ) -> tuple[Any, pd.Series | None, pd.Series | None]:
        table = as_table(X)
        outcome = None if y is None else as_column(y, X, table.shape[0], "y")
        places = None if domains is None else as_column(domains, X, table.shape[0], "domains")
        if is_frame(X) and self.domain in table.columns:
            if places is not None:
                raise ValueError(f"X has the domain column {self.domain!r}, so drop domains=.")
            return table.drop(columns=[self.domain]), outcome, table[self.domain]
        return table, outcome, places

    def _with_fitted_columns(self, table: Any) -> Any:
        """An array's columns are those of the training data, by position."""
        width = self.n_features_in_ if self._columns is None else len(self._columns)
        if table.shape[1] != width:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting {width} "
                "features as input."
            )
        named = self._columns is not None and is_frame(table)
        return table.set_axis(self._columns, axis=1) if named else table
