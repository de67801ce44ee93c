"""The base of the topic models in which a document takes one path through a tree of classes."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.blocks.admixture_paths import path_posterior
from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.identifiers import blank_as_missing, learn_names, positions
from bayes_transfer.estimators.text.classifiers.bridging import TopicClassifier
from bayes_transfer.estimators.text.classifiers.class_tree import (
    GrownTree,
    PlacedCorpus,
    ancestors_at,
)
from bayes_transfer.estimators.text.corpus import Corpus, draw_words
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.topic_report import joined
from bayes_transfer.estimators.text.topic_tree import TopicTree
from bayes_transfer.estimators.trees import TreeLike
from bayes_transfer.inference.checks import Between, Count

# A spare leaf is drawn once it holds this share of some domain's documents.
_IN_USE = 0.02


class PathClassifier(TopicTree, TopicClassifier):
    """Base of the models with `weights` over paths, `theta` over levels, and `phi` for each node.

    Parameters
    ----------
    tree
        The classes' hierarchy, as a dict or a frame. A label may be any of its nodes. Without it
        the classes stand side by side.
    level
        Predict the labels' ancestors this far below the root, in place of the labels themselves.
    n_spare
        The spare leaves, for new subtopics, under each inner node and each top class.
    """

    tree: TreeLike | None = None
    level: Count | None = None
    n_spare: Annotated[int, Between(0)] = 2

    _orange = "new subtopics"

    def path_proba(self, X: Any, *, domains: Any = None) -> pd.DataFrame:
        """Documents × paths, named by their last nodes: the model's posterior of each.

        Like naive Bayes it is overconfident. `predict_proba` has calibrated class probabilities.
        """

        def of_block(rows: Rows) -> np.ndarray:
            corpus = self._read(rows)
            return self._by_path(corpus, self._folded_values(corpus))

        by_path = in_blocks(of_block, self._new_rows(X, None, domains))
        return pd.DataFrame(by_path, columns=self.tree_.nodes[self._grown.ends].rename("path"))

    def _encode(self, rows: Rows) -> PlacedCorpus:
        y = blank_as_missing(pd.Series([None] * len(rows)) if rows.y is None else rows.y)
        self._ancestors = ancestors_at(self.level, self.tree)
        corpus = self._with_labels(self._learn_vocabulary(rows), self._at_level(y))
        self._grown = GrownTree.grow(self.tree, learn_names(y, "y"), self.n_spare)
        self._set_tree(self._grown.tree)
        node = positions(self.tree_.nodes, y, "y").clip(min=0)
        return PlacedCorpus(corpus.counts, corpus.domain, corpus.labels, node)

    def _at_level(self, y: pd.Series) -> pd.Series:
        if not self._ancestors:
            return y
        return y.astype(object).map(lambda label: self._ancestors.get(label, label))

    def _class_positions(self, y: pd.Series | None) -> np.ndarray:
        return super()._class_positions(None if y is None else self._at_level(y))

    def _read(self, rows: Rows) -> PlacedCorpus:
        corpus = super()._read(rows)
        return PlacedCorpus(corpus.counts, corpus.domain, corpus.labels, np.zeros(len(rows), int))

    def _fitted(self, data: Corpus) -> np.ndarray:
        """Labelled source documents enter through the priors, unless there are no others."""
        lent = data.labelled_sources(self._target)
        return ~lent | lent.all()

    def _by_path(self, corpus: PlacedCorpus, values: Values) -> np.ndarray:
        grown = self._grown
        weights = grown.passes.T[corpus.node] * values["weights"]
        counts = self._evened(corpus).counts
        return path_posterior(values["theta"], weights, values["phi"], grown.paths, counts)

    def _by_node(self, corpus: PlacedCorpus, values: Values) -> np.ndarray:
        return self._grown.node_weights(self._by_path(corpus, values), values["theta"])

    def _weights(self, data: Any, values: Values, documents: np.ndarray) -> np.ndarray:
        corpus, leading = data[documents], values["phi"].shape[:-2]
        rows = self._fitted(data).cumsum()[documents] - 1
        draws = ({name: each[at] for name, each in values.items()} for at in np.ndindex(leading))
        found = [self._by_node(corpus, {**draw, "theta": draw["theta"][rows]}) for draw in draws]
        return np.reshape(found, (*leading, len(documents), -1))

    def _fold_in(self, corpus: Any) -> np.ndarray:
        return self._by_node(corpus, self._folded_values(corpus))

    def _replicate(self, data: Any, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        """Each document draws a path afresh, and then its words."""
        corpus, grown = data[self._fitted(data)], self._grown
        theta, weights, phi = (draws[name].to_numpy() for name in ("theta", "weights", "phi"))
        allowed, documents, words = grown.passes.T[corpus.node], corpus.tokens()[0], []
        for at in np.ndindex(phi.shape[:2]):
            chances = allowed * weights[at].astype(float)
            path = rng.multinomial(1, chances / chances.sum(axis=1, keepdims=True))
            words.append(draw_words(grown.node_weights(path, theta[at]), phi[at], documents, rng))
        return np.reshape(words, (*phi.shape[:2], -1))

    def _fitted_paths(self, data: Any) -> np.ndarray:
        return self._by_path(data[self._fitted(data)], self._means(("theta", "weights", "phi")))

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        domain = data.domain[self._fitted(data)]
        self._path_shares = pd.DataFrame(self._fitted_paths(data)).groupby(domain).mean()
        super()._learn_from_weights(data, theta)

    def _unlabelled_table(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        by_path = self._fitted_paths(data)[~data.labelled[self._fitted(data)]]
        by_class = by_path @ self._grown.path_classes(self.classes_)
        return self._evened(data[~data.labelled]).counts.T @ by_class

    def _highlights(self, own: np.ndarray, average: np.ndarray) -> dict[str, np.ndarray]:
        in_use = self._path_shares.max().to_numpy() @ self._grown.passes >= _IN_USE
        return {"marked": self._grown.spare & in_use, "hidden": self._grown.spare & ~in_use}

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        ends, shares = self._grown.ends, self._path_shares
        columns = {
            "share of documents": shares.loc[target] if target in shares.index else shares.mean(),
            "new": self._grown.spare[ends],
            "top words": joined(self.top_words(5)).to_numpy()[ends],
        }
        table = pd.DataFrame(columns).set_axis(self.tree_.nodes[ends].rename("path"))
        return {"Paths": table.sort_values("share of documents", ascending=False, kind="stable")}
