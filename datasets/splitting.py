"""Split a frame of several domains into rows to fit on and held-out target rows."""

import difflib
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.split import TransferSplit

type Seed = int | np.random.Generator | np.random.RandomState | None


def split_domains(
    frame: pd.DataFrame,
    outcome: Any = None,
    *,
    domain: str = "domain",
    target: Hashable,
    n_target: int | float,
    sources: Collection[Hashable] | None = None,
    stratify: bool = False,
    time: Hashable = None,
    unlabelled: bool | float = False,
    random_state: Seed = None,
    description: str = "Your own data.",
    options: dict[str, Any] | None = None,
) -> TransferSplit:
    """Keep the sources and `n_target` labelled target rows, and hold out the rest of the target.

    Rows keep their order and index.

    Parameters
    ----------
    frame, outcome
        A pandas or Polars frame, and its outcome: a column's name, one value per row, or None.
    domain, target
        The column that says where each row is from, and its value for the target. With
        `target=None` every domain is split, each keeping `n_target` rows.
    n_target
        How many labelled target rows to fit on; a float is their share.
    sources
        The domains to keep as sources; by default all the others.
    stratify
        Keep the classes in proportion, with one row of each as soon as `n_target` allows.
    time
        A column of numbers or dates. The earliest target rows are kept, and no kept row, of the
        target or of a source, is as late as the first held-out one.
    unlabelled
        True also puts the held-out rows in `X`, without their labels, as unsupervised domain
        adaptation does. A share moves that many of them there and no longer holds them out.
    """
    X, y = _features_and_outcome(frame, outcome)
    rng = np.random.default_rng(random_state)
    places = _filled_column(X, domain)
    in_target = np.ones(len(X), dtype=bool) if target is None else _rows_of(places, [target])
    kept = in_target | (True if sources is None else _rows_of(places, sources))
    pool = np.flatnonzero(in_target & (True if y is None else y.notna().to_numpy()))

    if time is not None:
        if stratify or unlabelled:
            raise ValueError("time= fixes which rows are seen: drop stratify= and unlabelled=.")
        when = time_order(X, time)
        n_seen = _count(n_target, len(pool))
        future = when >= np.sort(when[pool])[n_seen]
        test = pool[future[pool]]
        if n_seen and len(test) == len(pool):
            raise ValueError(f"The first {n_seen + 1} target rows share one {time!r}. Keep more.")
        kept &= ~future
    else:
        if stratify and y is None:
            raise ValueError("stratify= needs an outcome that holds classes.")
        groups = pd.Series(pool).groupby(places.to_numpy()[pool])
        orders = [shuffled(rows.to_numpy(), y if stratify else None, rng) for _, rows in groups]
        held_out = [order[_count(n_target, len(order)) :] for order in orders]
        if not held_out:
            raise ValueError(f"The target {target!r} has no labelled rows to hold out.")
        test = np.concatenate(held_out)

    hidden, test = _unlabelled_and_test(test, unlabelled, rng)
    kept[test], kept[hidden] = False, True
    is_new = {} if (kept & in_target).any() else {"new_domains": "allow"}
    return TransferSplit(
        X=X[kept],
        y=None if y is None else _without_labels(y, hidden, kept),
        X_test=X.iloc[test],
        y_test=None if y is None else y.iloc[test],
        domain=domain,
        target=target,
        description=description,
        options=(options or {}) | is_new,
    )


def shuffled(rows: np.ndarray, classes: pd.Series | None, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order. Given `classes`, every leading part is stratified by them."""
    rows = rng.permutation(rows)
    if classes is None:
        return rows
    by_class = classes.iloc[rows].groupby(classes.to_numpy()[rows])
    share_used = by_class.cumcount().to_numpy() / by_class.transform("size").to_numpy()
    return rows[np.argsort(share_used, kind="stable")]


def time_order(X: pd.DataFrame, time: Hashable) -> np.ndarray:
    """Each row's rank in time, equal for rows of the same moment."""
    when = _filled_column(X, time)
    if isinstance(when.dtype, pd.CategoricalDtype) and not when.cat.ordered:
        when = when.astype(when.cat.categories.dtype)
    if pd.api.types.is_string_dtype(when) and not isinstance(when.dtype, pd.CategoricalDtype):
        # Text such as "2/1/2024" or "week 10" would sort wrongly without a word.
        when = pd.to_datetime(when, format="ISO8601", errors="coerce", utc=True)
        if when.isna().any():
            raise ValueError(f"Column {time!r} must hold numbers or dates: see pd.to_datetime.")
    return when.rank(method="dense").to_numpy(dtype=np.intp)


def _features_and_outcome(frame: Any, outcome: Any) -> tuple[pd.DataFrame, pd.Series | None]:
    X = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    if outcome is None:
        return X, None
    if np.ndim(outcome) == 0:
        return X.drop(columns=_column(X, outcome).name), X[outcome]
    if len(outcome) != len(X):
        raise ValueError(f"The frame has {len(X)} rows but the outcome has {len(outcome)}.")
    if not isinstance(outcome, pd.Series):
        return X, pd.Series(list(outcome), index=X.index)
    if X is frame and not outcome.index.equals(X.index):
        raise ValueError("The frame and the outcome have different indexes. Align them first.")
    # A copy of the outcome among the features would carry held-out labels into the fit.
    repeated = outcome.name in X.columns and X[outcome.name].equals(outcome)
    return X.drop(columns=outcome.name) if repeated else X, outcome.set_axis(X.index)


def _column(X: pd.DataFrame, name: Hashable) -> pd.Series:
    if name not in X.columns:
        raise ValueError(f"There is no column {name!r}. The closest: {closest(name, X.columns)}.")
    return X[name]


def _filled_column(X: pd.DataFrame, name: Hashable) -> pd.Series:
    if empty := _column(X, name).isna().sum():
        raise ValueError(f"Column {name!r} is empty in {empty} rows. Fill them in or drop them.")
    return X[name]


def _rows_of(places: pd.Series, names: Collection[Hashable]) -> np.ndarray:
    known = pd.Index(places.unique().tolist())
    for name in names:
        if name not in known:
            raise ValueError(f"No row is from {name!r}. The closest: {closest(name, known)}.")
    return places.isin(names).to_numpy(dtype=bool)


def closest(name: Any, names: pd.Index, n: int = 5) -> str:
    """The known names most like `name`, for an error message."""
    by_text = {str(known): known for known in names.tolist()}
    matches = difflib.get_close_matches(str(name), by_text, n=n, cutoff=0)
    return ", ".join(repr(by_text[match]) for match in matches)


def _count(n_target: int | float, available: int) -> int:
    is_share = isinstance(n_target, float) and n_target < 1
    count = min(round(n_target * available), available - 1) if is_share else n_target
    if n_target < 0 or not isinstance(count, int | np.integer):
        raise ValueError(f"n_target must be a whole number or a share below 1, not {n_target!r}.")
    if not 0 <= count < available:
        raise ValueError(
            f"n_target={n_target} leaves nothing to hold out of {available} usable target rows."
        )
    return int(count)


def _unlabelled_and_test(
    test: np.ndarray, unlabelled: bool | float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if unlabelled is True:
        return test, np.sort(test)
    if not 0 <= unlabelled < 1:
        raise ValueError(f"unlabelled must be True, False or a share below 1, not {unlabelled!r}.")
    hidden, rest = np.split(rng.permutation(test), [int(unlabelled * len(test))])
    return hidden, np.sort(rest)


def _without_labels(y: pd.Series, hidden: np.ndarray, kept: np.ndarray) -> pd.Series:
    if len(hidden):
        # Nullable dtypes keep integer and boolean labels as they are beside the missing ones.
        y = y.convert_dtypes() if y.dtype.kind in "biu" else y
        y = y.mask(np.isin(np.arange(len(y)), hidden))
    y = y[kept]
    return y.cat.remove_unused_categories() if isinstance(y.dtype, pd.CategoricalDtype) else y
