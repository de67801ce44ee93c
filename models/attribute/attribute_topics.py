"""Attribute topics: a class uses the words of its attributes, so it needs no examples.

    phi[k] ~ Dirichlet(eta)       topic k's words
    lam[m] ~ Dirichlet(alpha)     attribute m's topics
    pi[c]  = A[c] · lam           A[c] is class c's attributes, scaled to sum to 1
    word   ~ Categorical(pi[c] · phi)

In the category model a class may depart from its attributes, as far as its examples ask:

    pi[c] ~ Dirichlet(kappa · A[c] · lam + 0.02)

What transfers: lam · phi, the words of each attribute. They are identified only if the rows of A
that have examples are of full column rank.
When it hurts: where a class's words are no blend of its attributes', or it has an attribute that
no class with examples has.

A reconstruction. Deviations: one joint fit replaces the staged priors; scores are tempered; and
the category model's predictions add a class's own word counts to pi[c] · phi, since blends of the
sources' topics cannot hold a new class's words.

Yu & Aloimonos (2010). Attribute-based transfer learning for object categorization with zero/one
training example. ECCV.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes, near
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.few_shot import split_classes
from bayes_transfer.datasets.simulated_text import planted_topics, shuffled_words
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.classifiers.base import TopicCount
from bayes_transfer.estimators.text.classifiers.described import DescribedClasses
from bayes_transfer.estimators.text.scoring.crossing import ALPHA, ETA
from bayes_transfer.estimators.text.scoring.word_scores import class_table
from bayes_transfer.inference.checks import Positive, require_count
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS


def attribute_topics(
    totals: np.ndarray,
    shares: pd.DataFrame,
    *,
    words: Sequence[Any],
    n_topics: int,
    alpha: float = ALPHA,
    eta: float = ETA,
    kappa: float | None = None,
) -> pm.Model:
    """Build the model. `totals` is classes × words, and `shares` is A, classes × attributes."""
    dims = coords(attribute=shares.columns, word=words, topic=n_topics) | {"class": shares.index}
    with pm.Model(coords=dims) as model:
        A = pm.Data("A", shares.to_numpy(), dims=("class", "attribute"))
        alpha, eta = settings(alpha=alpha, eta=eta)

        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        lam = symmetric_dirichlet("lam", alpha, dims=("attribute", "topic"))
        pi = A @ lam
        if kappa is not None:
            kappa = pm.Data("kappa", float(kappa))
            pi = pm.Dirichlet("pi", kappa * pi + FLOOR, dims=("class", "topic"))
        pm.Potential("words", admixture(pi, phi, totals))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_attributes: int = 5,
    n_new: int = 4,
    n_examples: int = 1,
    n_documents: int = 8,
    n_tokens: int = 30,
    n_words: int = 20,
) -> TransferSplit:
    """Word counts of a class for each pair of attributes. `n_new` classes have `n_examples` rows.

    In those a word stays with its attribute with probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    first, second = np.triu_indices(n_attributes, 1)
    table = pd.DataFrame(np.eye(n_attributes)[first] + np.eye(n_attributes)[second])
    table = table.add_prefix("attribute ").add_prefix("class ", axis=0)
    # Neighbouring attributes make the new classes, so every attribute keeps a class with rows.
    is_new = np.argsort(np.argsort(second - first, kind="stable")) < n_new
    known = planted_topics(np.arange(n_words) % n_attributes, True, rng)
    new = shuffled_words(known, relatedness, rng)
    class_words = np.where(is_new[:, None], table @ new, table @ known) / 2
    labels = np.repeat(range(len(table)), n_documents)
    frame = pd.DataFrame(rng.multinomial(n_tokens, class_words[labels])).add_prefix("word")
    split = split_classes(
        frame.assign(label=table.index[labels]),
        "label",
        new=table.index[is_new],
        n_examples=n_examples,
        random_state=rng,
        description="Simulated word counts.",
    )
    truth = {"attribute_words": known, "class_words": class_words}
    return replace(split, options=split.options | {"attributes": table}, truth=truth)


class AttributeTopicModel(DescribedClasses):
    """Classify counts of words, or of visual words, into classes known only by their attributes.

    Parameters
    ----------
    n_topics
        By default one for each attribute.
    alpha, eta
        Concentrations of attributes' weights and topics' words.
    kappa
        How closely a class's topics follow its attributes. With None they follow them exactly.
    word_kappa
        With `kappa`, the weight of a class's topics against its own counts, in tokens per word.
    """

    n_topics: TopicCount | None = None
    alpha: Positive = ALPHA
    eta: Positive = ETA
    kappa: Positive | None = None
    word_kappa: Positive = 0.3

    model_function = staticmethod(attribute_topics)
    simulate = staticmethod(simulate)
    paper = "Yu & Aloimonos (2010)"

    def _encode(self, rows: Rows) -> Corpus:
        data = super()._encode(rows)
        self._n_topics = self.attributes_.shape[1] if self.n_topics is None else self.n_topics
        require_count(self._n_topics, "n_topics", least=2, most=MAX_TOPICS)
        return data

    def _build(self, data: Corpus) -> pm.Model:
        totals = class_table(data, len(self.classes_)).T
        shares = pd.DataFrame(self._shares, self.attributes_.index, self.attributes_.columns)
        return self._with_options(totals, shares, n_topics=self._n_topics)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """Each topic near the words of the classes that have one attribute."""
        by_attribute = (class_table(data, len(self.classes_)) @ self._shares).T
        dealt = by_attribute[np.arange(self._n_topics) % len(by_attribute)]
        return as_simplexes(phi=near(dealt, self._rng(), spread=0.5))

    def _class_topics(self, values: Values) -> np.ndarray:
        return self._shares @ values["lam"] if self.kappa is None else values["pi"]

    def _corrected(self, words: np.ndarray, data: Corpus) -> np.ndarray:
        if self.kappa is None:
            return words
        counts = class_table(data, len(words)).T + self.word_kappa * words.shape[1] * words
        return counts / counts.sum(axis=1, keepdims=True)


class CategoryTopicModel(AttributeTopicModel):
    """Attribute topics as the prior of each class's own, which a few examples can correct."""

    kappa: Positive | None = 20.0

    paper = AttributeTopicModel.paper
