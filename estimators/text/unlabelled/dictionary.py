"""A user's dictionary as concepts: for each, one word or none in each language."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.estimators.identifiers import positions

type DictionaryLike = pd.DataFrame | Mapping[Any, Any] | None


def read_dictionary(
    dictionary: DictionaryLike, languages: pd.Index, target: int | None, of_raw_text: bool
) -> pd.DataFrame:
    """Entries × the languages' positions. A cell with several words becomes several entries."""
    if dictionary is None or len(languages) == 1:
        return pd.DataFrame(columns=range(len(languages)), dtype=object)
    table = _as_frame(dictionary, languages, target)
    found = positions(languages, table.columns.to_series(), "dictionary")
    if len(set(found) - {-1}) < 2 or table.columns.has_duplicates:
        raise ValueError(
            f"dictionary needs one column each for two or more of the languages "
            f"{languages.tolist()}, but it has {table.columns.tolist()}."
        )
    table = table.loc[:, found >= 0].set_axis(found[found >= 0], axis=1).astype(object)
    for language in table:
        table = table.explode(language, ignore_index=True)
    if of_raw_text:
        table = table.map(_as_token, na_action="ignore")
    return table.reindex(columns=range(len(languages)))


def find_concepts(entries: pd.DataFrame, words: pd.Index, used: np.ndarray) -> np.ndarray:
    """Concepts × languages: a position in `words`, or -1. The last concept has no word at all.

    Besides the entries that link two languages, a word that several have `used` is a concept,
    unless the dictionary translates it otherwise.
    """
    linked = linking_entries(entries, words)
    # hits[a, b] counts the words given for language b that occur in the text of language a.
    hits = np.pad(used, ((0, 0), (0, 1)))[:, _positions(entries, words)].sum(axis=1)
    if len(entries) and (not len(linked) or 2 * hits.trace() <= hits.max(axis=0).sum()):
        raise ValueError(
            f"The dictionary's words, such as {entries.iloc[0].tolist()}, are not those of their "
            "languages in X. Check the spelling, and which language is which."
        )
    listed = np.array([np.isin(np.arange(len(words)), column) for column in linked.T])
    free = (used & ~listed).sum(axis=0) > 1
    alike = np.where(listed[:, free], -1, np.flatnonzero(free)).T
    return np.vstack([np.unique(np.vstack([linked, alike]), axis=0), np.full(len(used), -1)])


def linking_entries(entries: pd.DataFrame, words: pd.Index) -> np.ndarray:
    """The entries with two or more of the `words`, as positions among those, or -1."""
    found = _positions(entries, words)
    return found[(found >= 0).sum(axis=1) > 1]


def _positions(entries: pd.DataFrame, words: pd.Index) -> np.ndarray:
    return words.get_indexer(entries.to_numpy(object).ravel()).reshape(entries.shape)


def _as_frame(dictionary: Any, languages: pd.Index, target: int | None) -> pd.DataFrame:
    if isinstance(dictionary, pd.DataFrame):
        return dictionary
    if not isinstance(dictionary, Mapping):
        raise ValueError(f"dictionary must be a dict or a DataFrame, not {type(dictionary)}.")
    values = list(dictionary.values())
    if values and all(isinstance(each, Mapping) for each in values):
        return pd.DataFrame(values)
    if languages.isin(list(dictionary)).sum() > 1 and all(map(pd.api.types.is_list_like, values)):
        return pd.DataFrame(dictionary)
    if len(languages) > 2 or target is None:
        raise ValueError(
            "A dict from words to their translations needs one source language and a target. "
            "Otherwise give a DataFrame with a column for each language."
        )
    return pd.DataFrame({languages[1 - target]: list(dictionary), languages[target]: values})


def _as_token(word: Any) -> str:
    return unicodedata.normalize("NFKC", str(word)).strip().lower()
