"""Softmax regression in which a class's weights are close to those of its relatives in a tree.

For class c and inner node v of the tree, with x whitened within classes and a 1 appended:

    family_scale ~ LogNormal(−1, 0.5)
    class_scale  ~ LogNormal(−1, 0.5)
    step[v]      ~ Normal(0, family_scale² · I)
    weights[c]   ~ Normal(Σ step[v] over the ancestors of c, class_scale² · I)
    y            ~ softmax(x · weights + log count)

The steps are summed out: two classes' weights covary by family_scale² for each common ancestor.
Prediction drops the term log count, so a class is not held to be rare for having few examples.

What transfers: the steps of a rare class's ancestors, and the whitening.
When it hurts: where the tree joins classes that the features do not; and among siblings, which
their common ancestors cannot tell apart.
Deviations: fixed features replace the network. A tree that is not given is found once, by
clustering the class means, and the posterior is conditional on it; the paper alternates between
tree and weights. A given tree may have any depth.

Srivastava & Salakhutdinov (2013). Discriminative transfer learning with tree-based priors.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.axes import Axes
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.penalised_weights import most_probable_steps, with_intercept
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.datasets.simulated_vectors import class_names, simulated_classes
from bayes_transfer.estimators.frames import as_table
from bayes_transfer.estimators.trees import Tree, TreeLike, read_tree
from bayes_transfer.estimators.vectors import families
from bayes_transfer.estimators.vectors.data import ClassSummary, Encoded, Vectors
from bayes_transfer.estimators.vectors.linear import LinearVectorClassifier
from bayes_transfer.estimators.vectors.trials import first_as_good_as_best
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import Values
from bayes_transfer.inference.structure import Structure

LOG_SCALE = -1.0
FAMILY_COUNTS = (1, 2, 4, 8, 16)


def tree_softmax(
    x: np.ndarray,
    y: np.ndarray,
    kinship: np.ndarray,
    count: np.ndarray,
    *,
    classes: Sequence[Hashable],
) -> pm.Model:
    """`kinship` is classes × classes: how many ancestors each pair has in common."""
    with pm.Model(coords={"class": classes, "coordinate": range(x.shape[1])}) as model:
        log_count = pm.Data("log_count", _log_count(count))
        x, y = pm.Data("x", x), pm.Data("label", y)
        values, vectors = map(pm.Data, ("values", "vectors"), np.linalg.eigh(kinship))

        family_scale = pm.LogNormal("family_scale", LOG_SCALE, 0.5)
        class_scale = pm.LogNormal("class_scale", LOG_SCALE, 0.5)
        raw = pm.Normal("weights_raw", 0, 1, dims=("class", "coordinate"))
        scale = pm.math.sqrt(class_scale**2 + family_scale**2 * abs(values))
        weights = vectors * scale @ (vectors.T @ raw)
        weights = pm.Deterministic("weights", weights, dims=("class", "coordinate"))

        log_proba = pm.math.log_softmax(x @ weights.T + log_count, axis=1)
        pm.Potential("labels", log_proba[pm.math.arange(y.shape[0]), y].sum())
    return model


def _log_count(count: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(count, 0.01))


class TreePriorClassifier(LinearVectorClassifier):
    """A softmax classifier in which rare classes borrow weights from their relatives.

    Parameters
    ----------
    tree
        The classes' hierarchy, as a dict or a frame, such as `{"cat": "mammal", "mammal":
        "animal"}` or `{"mammal": ["cat", "dog"]}`. With None, families are learned.
    n_families
        The most families that a learned tree may have. By default it is the least of 1, 2, 4, 8
        and 16 that does as well as any when training classes play new ones. 1 is flat softmax.
    temperature
        Divides the log scores. "auto" is chosen when some training classes play new ones.
    """

    tree: TreeLike | None = None
    n_families: int | None = None
    temperature: float | str = 1.0

    model_function = staticmethod(tree_softmax)
    paper = "Srivastava & Salakhutdinov (2013)"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the given or learned tree, `tree_`."""
        check_is_fitted(self)
        return families.plot(self.tree_, self.classes_[self._own_classes(self._target)], ax)

    def _tree(self, summary: ClassSummary) -> Tree:
        if self.tree is not None:
            return read_tree(self.tree)
        return families.tree_of(self.classes_, families.cluster(summary.mean, self._n_families))

    def _tuned(self, rows: Vectors) -> Vectors:
        if self.n_families is not None:
            require_count(self.n_families, "n_families")
            self._n_families = self.n_families
        elif self.tree is None:
            trial, results = self._rehearsal(rows, self._target)[0], []
            for size in FAMILY_COUNTS:
                self._n_families = size
                results.append(trial.run(self._quick_fit))
            self._n_families = FAMILY_COUNTS[first_as_good_as_best(results)]
        return rows

    def _kinship(self, tree: Tree) -> np.ndarray:
        ancestry = np.delete(tree.ancestry()[tree.find(self.classes_)], tree.leaves, axis=1)
        # A step that all classes take cancels in the softmax.
        ancestry = ancestry[:, ~ancestry.all(axis=0)].astype(float)
        return ancestry @ ancestry.T

    def _build(self, data: Encoded) -> pm.Model:
        self.tree_ = self._tree(data.summary)
        x, kinship = with_intercept(data.x), self._kinship(self.tree_)
        return tree_softmax(x, data.rows.label, kinship, data.summary.count, classes=self.classes_)

    def _structure(self, data: Encoded) -> Structure:
        return Structure(identified=lambda draws: draws[["weights", "family_scale", "class_scale"]])

    def _guess(self, data: Encoded) -> Values:
        kinship = self._kinship(self._tree(data.summary))
        loading = np.exp(LOG_SCALE) * np.linalg.cholesky(kinship + np.eye(len(kinship)))
        offset = _log_count(data.summary.count)
        step = most_probable_steps(with_intercept(data.x), data.rows.label, offset, loading)
        return {"weights": loading @ step}

    def _log_scores(
        self, summary: ClassSummary, draw: Values, x: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        return log_softmax(with_intercept(x) @ draw["weights"].T, axis=1)[:, classes]

    def _label_log_likelihood(self, data: Encoded, draw: Values) -> np.ndarray:
        logits = with_intercept(data.x) @ draw["weights"].T + _log_count(data.summary.count)
        return log_softmax(logits, axis=1)

    def _tables(self) -> dict[str, pd.DataFrame]:
        own, parent = self._own_classes(self._target), self.tree_.to_dict()
        table = pd.DataFrame(
            {"family": map(parent.get, self.classes_), "examples": self._counts.sum(axis=0)},
            pd.Index(self.classes_, name="class"),
        )
        return {"Families": table.iloc[own].sort_values("examples", kind="stable")}

    def _prior_outcome(self, X: Any) -> Any:
        if self.tree is None:
            return super()._prior_outcome(X)
        tree = read_tree(self.tree)
        return np.resize(tree.nodes[tree.leaves], as_table(X).shape[0]).tolist()

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_families: int = 3,
        n_examples: int = 1,
        n_rows: int = 20,
        n_features: int = 6,
    ) -> TransferSplit:
        """Families of three classes, one of them new. It lies by its siblings (1) or not (0)."""
        rng = np.random.default_rng(random_state)
        family = np.tile(np.arange(n_families), 3)
        shared, unrelated = rng.normal(0, 0.8, (2, n_families, n_features))[:, family]
        mean = rng.normal(blend(shared, unrelated, relatedness, own=slice(n_families)), 0.25)
        x = rng.normal(mean, 1, (n_rows, *mean.shape))
        tree = {
            name: f"family {k + 1}" for name, k in zip(class_names(len(mean)), family, strict=True)
        }
        return simulated_classes(x, n_families, n_examples, rng, {"mean": mean}, tree=tree)
