"""From a frame of sentences and their tags to what a tagger fits and predicts."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.estimators.domains import domain_positions
from bayes_transfer.estimators.frames import Rows, as_table
from bayes_transfer.estimators.identifiers import learn_names, positions
from bayes_transfer.estimators.sequences.base import SentenceEstimator
from bayes_transfer.estimators.sequences.features import BIAS, GROUP, Featuriser, kinds_of
from bayes_transfer.estimators.sequences.sentences import Ragged, read_tokens, require_same_lengths
from bayes_transfer.estimators.sequences.tagged import Tagged
from bayes_transfer.inference.checks import require_count

MAX_TAGS = 200


class TaggingInput(SentenceEstimator):
    """Base that knows the tags and the features of the training sentences.

    Parameters
    ----------
    features
        The kinds of built-in feature to use, such as "word" and "shape"; by default all.
    feature_columns
        Columns of your own features, with an entry for each token: a category, a number, or a
        dict of such.
    feature_groups
        A dict from a group's name to features whose weights scatter around a common one, such as
        `{"title": ["previous word=mr", "previous word=dr"]}`.
    max_features
        Only this many are kept: those that are commonest, with every domain counting alike.
    tag_sets
        A dict from a domain to the only tags that it uses. Any other domain may use all.
    """

    features: Sequence[str] | None = None
    feature_columns: Sequence[Hashable] = ()
    feature_groups: Mapping[str, Collection[str]] | None = None
    max_features: int = 15_000
    tag_sets: Mapping[Hashable, Collection[Hashable]] | None = None

    labels_needed = "source"

    def _encode(self, rows: Rows) -> Tagged:
        require_count(self.max_features, "max_features")
        self._featuriser = Featuriser.of(self.features, self.feature_columns, self.feature_groups)
        tokens, tags = self._tokens_and_tags(self._require_tags(rows))
        labelled = np.flatnonzero(tags.lengths)
        if not len(labelled):
            raise ValueError("y has no tagged sentence.")
        self._n_unlabelled = len(rows) - len(labelled)
        tokens, tags, domain = tokens[labelled], tags[labelled], rows.domain[labelled]
        self._learn_tags(pd.Series(tags.values))
        names, values = self._featuriser(rows.X.iloc[labelled], tokens)
        self._learn_features(names, values, domain[tokens.row])
        data = Tagged(self._known(names, values), self._positions(tags, tokens), domain)
        if not (allowed := self._allowed[domain[tags.row], data.tags.values]).all():
            first = allowed.argmin()
            raise ValueError(
                f"y has the tag {tags.values[first]!r} in the domain "
                f"{self.domains_.tolist()[domain[tags.row[first]]]!r}, which tag_sets rules out."
            )
        # These features have a weight for every tag, seen with it or not.
        complete = kinds_of(self.features_).isin([BIAS, GROUP])
        self._pairs = data.pairs(len(self.tags_), complete)
        return data

    def _learn_tags(self, seen: pd.Series) -> None:
        if not isinstance(self.tag_sets, Mapping | None):
            raise ValueError("tag_sets must be a dict from a domain to the tags that it uses.")
        sets = {name: pd.Series(list(tags)) for name, tags in (self.tag_sets or {}).items()}
        # As categories, since some tag sets tell "a" from "A".
        tags = learn_names(pd.concat([seen, *sets.values()]).astype("category"), "y")
        if not 2 <= len(tags) <= MAX_TAGS:
            raise ValueError(f"y has {len(tags):,} distinct tag(s); it needs 2 to {MAX_TAGS}.")
        self.tags_ = tags.to_numpy()
        # The last row serves the domains that are first seen at prediction.
        self._allowed = np.ones((len(self.domains_) + 1, len(tags)), dtype=bool)
        for name, own in sets.items():
            if own.empty:
                raise ValueError(f"tag_sets leaves the domain {name!r} without any tag.")
            position = domain_positions(self.domains_, pd.Series([name]), False, "tag_sets")
            self._allowed[position] = tags.isin(own)

    def _learn_features(
        self, names: pd.Index, values: sparse.csr_matrix, domain: np.ndarray
    ) -> None:
        shares = (values != 0).T @ (1 / np.bincount(domain)[domain])
        for group, members in self._featuriser.groups.items():
            if not kinds_of(pd.Index(members, dtype="str")).isin(kinds_of(names)).all():
                raise ValueError(
                    f"The features of the group {group!r} must be named as in 'word=dr', and be of "
                    f"the kinds {kinds_of(names).unique().tolist()[1:20]}."
                )
        # Sorted by name, so that their order says nothing about the order of the tokens.
        by_name = names.argsort()
        ranked = by_name[np.argsort(-(shares + (names == BIAS))[by_name], kind="stable")]
        kept = by_name[np.isin(by_name, ranked[: min(self.max_features, (shares > 0).sum())])]
        self.features_ = names[kept]
        self._units = abs(values).max(axis=0).toarray()[0, kept]

    def _read(self, rows: Rows) -> Tagged:
        """Sentences to be tagged or scored. A tag that is unknown, or not given, is -1."""
        tokens, tags = self._tokens_and_tags(rows)
        features = self._known(*self._featuriser(rows.X, tokens))
        domain = rows.domain.clip(max=len(self.domains_))
        return Tagged(features, self._positions(tags, tokens), domain)

    def _tokens_and_tags(self, rows: Rows) -> tuple[Ragged, Ragged]:
        tokens = read_tokens(rows.X, self.tokens)
        tags = Ragged.read([()] * len(rows) if rows.y is None else rows.y, "y")
        require_same_lengths(tags, tokens, "y", optional=True)
        if (missing := pd.isna(tags.values)).any():
            raise ValueError(f"y tags only some tokens of row {tags.row[missing.argmax()]}.")
        return tokens, tags

    def _positions(self, tags: Ragged, tokens: Ragged) -> Ragged:
        found = np.full(len(tokens.values), -1)
        given = tokens.places(np.flatnonzero(tags.lengths))
        found[given] = positions(pd.Index(self.tags_), pd.Series(tags.values), "y")
        return Ragged(found, tokens.starts)

    def _known(self, names: pd.Index, values: sparse.csr_matrix) -> sparse.csr_matrix:
        """Tokens × `features_`, in their units."""
        place = self.features_.get_indexer(names)
        known = np.flatnonzero(place >= 0)
        cells = (1 / self._units[place[known]], (known, place[known]))
        features = values @ sparse.csr_matrix(cells, (len(names), len(self.features_)))
        return features.sorted_indices()

    def _require_tags(self, rows: Rows) -> Rows:
        if rows.y is None:
            raise ValueError(f"{type(self).__name__} needs y, the tags of each sentence.")
        return rows

    def _prior_outcome(self, X: Any) -> np.ndarray:
        if self.tag_sets:
            raise ValueError("With tag_sets, sample_prior needs y as well.")
        tokens = read_tokens(as_table(self._as_frame(X)), self.tokens)
        return tokens.split(np.arange(len(tokens.values)) % 2)

    def _prior_outcomes(self, data: Tagged, draws: int) -> np.ndarray:
        return self.tags_[super()._prior_outcomes(data, draws)]
