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
        labelled, X, tokens, tags = self._labelled(rows)
        self._n_unlabelled, domain = len(rows) - len(tokens), rows.domain[labelled]
        self._learn_tags(pd.Series(tags.values))
        self._learn_features(*self._featuriser(X, tokens), domain[tokens.row])
        data = self._read_labelled(rows)[1]
        if not (allowed := self._allowed[domain[tags.row], data.tags.values]).all():
            first = allowed.argmin()
            raise ValueError(
                f"y has the tag {tags.values[first]!r} in the domain "
                f"{self.domains_.tolist()[domain[tags.row[first]]]!r}, which tag_sets rules out."
            )
        self._pairs = data.pairs(len(self.tags_), complete=self._complete_features())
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
            self._allowed[domain_positions(self.domains_, pd.Series([name]), False, "tag_sets")] = (
                tags.isin(own)
            )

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

    def _complete_features(self) -> np.ndarray:
        """The features that have a weight for every tag, seen with it or not."""
        return kinds_of(self.features_).isin([BIAS, GROUP])

    def _read(self, rows: Rows) -> Tagged:
        """Sentences to be tagged."""
        tokens = read_tokens(rows.X, self.tokens)
        no_tags = Ragged(np.full(len(tokens.values), -1), tokens.starts)
        return self._tagged(rows.X, tokens, no_tags, rows.domain)

    def _read_labelled(self, rows: Rows) -> tuple[np.ndarray, Tagged]:
        """Which sentences have tags, and those sentences. An unknown tag is -1."""
        labelled, X, tokens, tags = self._labelled(rows)
        found = positions(pd.Index(self.tags_), pd.Series(tags.values), "y")
        return labelled, self._tagged(X, tokens, Ragged(found, tags.starts), rows.domain[labelled])

    def _labelled(self, rows: Rows) -> tuple[np.ndarray, Any, Ragged, Ragged]:
        if rows.y is None:
            raise ValueError(f"{type(self).__name__} needs y, the tags of each sentence.")
        tokens, tags = read_tokens(rows.X, self.tokens), Ragged.read(rows.y, "y")
        require_same_lengths(tags, tokens, "y", optional=True)
        if (missing := pd.isna(tags.values)).any():
            raise ValueError(f"y tags only some tokens of row {tags.row[missing.argmax()]}.")
        if not (labelled := tags.lengths > 0).any():
            raise ValueError("y has no tagged sentence.")
        chosen = np.flatnonzero(labelled)
        return labelled, rows.X[labelled], tokens[chosen], tags[chosen]

    def _tagged(self, X: Any, tokens: Ragged, tags: Ragged, domain: np.ndarray) -> Tagged:
        names, values = self._featuriser(X, tokens)
        place = self.features_.get_indexer(names)
        known = np.flatnonzero(place >= 0)
        cells = (1 / self._units[place[known]], (known, place[known]))
        features = values @ sparse.csr_matrix(cells, (len(names), len(self.features_)))
        return Tagged(features.sorted_indices(), tags, domain.clip(max=len(self.domains_)))

    def _prior_outcome(self, X: Any) -> np.ndarray:
        if self.tag_sets:
            raise ValueError("With tag_sets, sample_prior needs y as well.")
        tokens = read_tokens(as_table(self._as_frame(X)), self.tokens)
        return np.fromiter(tokens.split(np.arange(len(tokens.values)) % 2), object)

    def _prior_outcomes(self, data: Tagged, draws: int) -> np.ndarray:
        return self.tags_[super()._prior_outcomes(data, draws)]
