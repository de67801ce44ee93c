"""Pair specific topics across domains by how alike they relate to the shared topics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bayes_transfer.blocks.topic_blocks import SHARED
from bayes_transfer.estimators.text.corpus import Corpus

_COLUMNS = ["domain", "match", "match's domain", "correlation"]
# Any two points are perfectly correlated.
_FEWEST_SHARED = 3


def match_topics(
    corpus: Corpus, theta: np.ndarray, owners: np.ndarray, names: Sequence[Any]
) -> pd.DataFrame:
    """For each specific topic, that of another domain whose `divergences` correlate best."""
    lengths = corpus.lengths
    usable = np.flatnonzero(np.bincount(corpus.domain, lengths > 0) > 1).tolist()
    if len(usable) < 2 or (owners == SHARED).sum() < _FEWEST_SHARED:
        return pd.DataFrame(columns=_COLUMNS)
    tokens = lengths[:, None] * theta
    profiles = np.vstack([divergences(tokens[corpus.domain == d], owners, d) for d in usable])
    topics = np.flatnonzero(np.isin(owners, usable))
    home = owners[topics]
    correlations = np.nan_to_num(1 - cdist(profiles, profiles, "correlation"))
    correlations[np.equal.outer(home, home)] = -np.inf
    best, labels = correlations.argmax(axis=1), pd.Index(names)
    columns = (labels[home], topics[best], labels[home[best]], correlations.max(axis=1))
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), pd.Index(topics, name="topic"))


def divergences(tokens: np.ndarray, owners: np.ndarray, domain: int) -> np.ndarray:
    """Own × shared topics: Jensen-Shannon divergences of their spreads over the documents."""
    own, shared = (tokens[:, owners == each].T for each in (domain, SHARED))
    return cdist(own, shared, "jensenshannon") ** 2
