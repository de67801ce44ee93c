"""The base of the topic models whose topics are the nodes of a tree."""

import numpy as np
from matplotlib.axes import Axes

from bayes_transfer.estimators.text.base import TopicEstimator
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.topic_report import joined
from bayes_transfer.estimators.tree_plot import draw_tree
from bayes_transfer.estimators.trees import Tree

_WORDS_SHOWN = 6


class TopicTree(TopicEstimator):
    """Base of the models with a `tree_`. Topics take the names and the order of its nodes."""

    _symmetries = ()
    _orange = "well above the domains' average"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the tree with each node's top words, and what is special to the target in orange."""
        notes = joined(self.top_words(_WORDS_SHOWN)).tolist()
        by_domain = self.topic_shares_ @ self.tree_.ancestry()
        own = by_domain.mean() if self._target is None else by_domain.iloc[self._target]
        shares = own.fillna(by_domain.mean()).to_numpy()
        whose = "the" if self._target is None else "the target's"
        title = f"Dots show each branch's share of {whose} text"
        style = self._highlights(shares, by_domain.mean().to_numpy())
        if style["marked"].any():
            title += f"\nOrange: {self._orange}"
        return draw_tree(self.tree_, ax, title=title, notes=notes, weights=shares, **style)

    def _highlights(self, own: np.ndarray, average: np.ndarray) -> dict[str, np.ndarray]:
        """The nodes that are `marked` or `hidden`, given their branches' shares of the text."""
        return {"marked": own > 1.3 * average}

    def _set_tree(self, tree: Tree) -> None:
        self.tree_ = tree

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        self.topic_shares_.columns = self.tree_.nodes.rename("topic")
        super()._learn_from_weights(data, theta)
