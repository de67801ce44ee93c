"""What a tagger knows of each token. A feature is named "kind=value", as in "suffix3=ing"."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import regex
from scipy import sparse

from bayes_transfer.estimators.frames import Table, column
from bayes_transfer.estimators.sequences.sentences import Ragged, require_same_lengths
from bayes_transfer.estimators.storage import storable

BIAS, GROUP = "bias", "group"
_RUNS = regex.compile(r"(?<X>\p{Lu}+)|(?<x>[\p{L}\p{M}--\p{Lu}]+)|(?<d>\d+)|(.)\4*", regex.V1)


def shape(token: str) -> str:
    """Runs of capitals, other letters and digits as X, x and d: "McCain-08" is "XxXx-d"."""
    return _RUNS.sub(lambda run: run.lastgroup or run[0][0], token)


# Each kind's function of a token, and how many places later that token stands.
KINDS: dict[str, tuple[Callable[[str], str], int]] = {
    "word": (str.lower, 0),
    "shape": (shape, 0),
    "prefix3": (lambda token: token[:3].lower(), 0),
    "suffix1": (lambda token: token[-1:].lower(), 0),
    "suffix2": (lambda token: token[-2:].lower(), 0),
    "suffix3": (lambda token: token[-3:].lower(), 0),
    "previous word": (str.lower, -1),
    "next word": (str.lower, 1),
    "previous shape": (shape, -1),
    "next shape": (shape, 1),
}


@storable
@dataclass(frozen=True)
class Featuriser:
    """Built-in `kinds` of feature, the user's `columns` of them, and features by their group."""

    kinds: tuple[str, ...]
    columns: tuple[Hashable, ...]
    groups: dict[str, list[str]]

    @classmethod
    def of(cls, kinds: Any, columns: Any, groups: Mapping[Any, Collection[str]] | None) -> Self:
        kinds = tuple(KINDS) if kinds is None else _listed(kinds)
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise ValueError(
                f"features names {unknown[0]!r}, but the built-in ones are {list(KINDS)}. "
                "Put your own in columns of X, and name those in feature_columns."
            )
        if not isinstance(groups, Mapping | None):
            raise ValueError("feature_groups must be a dict from a group's name to its features.")
        members = {str(name): sorted(_listed(each)) for name, each in (groups or {}).items()}
        return cls(kinds, _listed(columns), members)

    def __call__(self, X: Table, tokens: Ragged) -> tuple[pd.Index, sparse.csr_matrix]:
        """The names of the features that occur, and their values as tokens × features."""
        n_tokens = len(tokens.values)
        parts = [([BIAS], sparse.csr_matrix(np.ones((n_tokens, 1)))), *self._built_in(tokens)]
        parts += [_from_column(X, name, tokens) for name in self.columns]
        names = pd.Index([name for part, _ in parts for name in part], dtype="str")
        if names.has_duplicates:
            raise ValueError(f"Two features are named {names[names.duplicated()][0]!r}.")
        values = sparse.hstack([matrix for _, matrix in parts], format="csr")
        # A weight that a group adds to each of its members is a feature that they all set off.
        totals = [
            sparse.csr_matrix(values @ names.isin(members)[:, None])
            for members in self.groups.values()
        ]
        names = names.append(pd.Index([f"{GROUP}={name}" for name in self.groups], dtype="str"))
        return names, sparse.hstack([values, *totals], format="csr")

    def _built_in(self, tokens: Ragged) -> Iterator[tuple[list[str], sparse.csr_matrix]]:
        word, words = pd.factorize(tokens.values)
        for kind in self.kinds:
            describe, offset = KINDS[kind]
            level, levels = pd.factorize(np.array([*map(describe, words), ""], dtype=object))
            columns = level[Ragged(word, tokens.starts).shifted(offset, beyond=-1)]
            cells = (np.ones(len(word)), (np.arange(len(word)), columns))
            names = [f"{kind}={each}" for each in levels]
            yield names, sparse.csr_matrix(cells, (len(word), len(levels)))


def kinds_of(names: pd.Index) -> pd.Index:
    return names.str.replace(r"(?s)=.*", "", regex=True)


def _from_column(X: Table, name: Hashable, tokens: Ragged) -> tuple[list[str], sparse.csr_matrix]:
    what = f"column {name!r}"
    entries = Ragged.read(column(X, name, "features of the tokens"), what.capitalize())
    require_same_lengths(entries, tokens, what)
    found = pd.DataFrame(
        [(at, *pair) for at, entry in enumerate(entries.values) for pair in _named(name, entry)],
        columns=["token", "feature", "value"],
    ).astype({"token": int, "value": float})
    if np.isinf(found["value"]).any():
        raise ValueError(f"The {what} contains infinity. Make it finite or missing.")
    columns, names = pd.factorize(found["feature"])
    cells = (found["value"], (found["token"], columns))
    return names.tolist(), sparse.csr_matrix(cells, (len(entries.values), len(names)))


def _named(kind: Hashable, entry: Any) -> Iterator[tuple[str, float]]:
    """The features in one token's entry: a number, a category, or a dict or list of such."""
    if isinstance(entry, Mapping):
        for key, value in entry.items():
            yield from _named(f"{kind}.{key}", value)
    elif isinstance(entry, list | tuple | set | np.ndarray):
        for value in entry:
            yield from _named(kind, value)
    elif not pd.isna(entry):
        is_number = isinstance(entry, Real | np.bool_)
        yield (str(kind), float(entry)) if is_number else (f"{kind}={entry}", 1.0)


def _listed(names: Any) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(names)) if pd.api.types.is_list_like(names) else (names,)
