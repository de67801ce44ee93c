"""What the topic models' simulators share."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.split import TransferSplit


def planted_topics(owner: np.ndarray, present: Any, rng: np.random.Generator) -> np.ndarray:
    """Topics × words. Each word that is `present` is far likelier in its `owner` than elsewhere."""
    owned = np.equal.outer(np.arange(owner.max() + 1), owner)
    weights = rng.gamma(np.where(owned, 5.0, 0.1)) * present
    return weights / weights.sum(axis=1, keepdims=True)


def document_domains(n_domains: int, n_documents: int) -> np.ndarray:
    """`n_documents` of each domain, and as many more of the last, which are to be held out."""
    return np.repeat([*range(n_domains), n_domains - 1], n_documents)


def shuffled_words(table: np.ndarray, relatedness: float, rng: np.random.Generator) -> np.ndarray:
    """Each column stays with probability `relatedness`, and the others change places."""
    order = np.arange(table.shape[-1])
    moved = order[rng.random(len(order)) >= relatedness]
    order[moved] = rng.permutation(moved)
    return table[..., order]


def moved_owners(owner: np.ndarray, relatedness: float, rng: np.random.Generator) -> np.ndarray:
    """Each word keeps its `owner` with probability `relatedness`, and else takes any word's."""
    return np.where(rng.random(len(owner)) < relatedness, owner, rng.permutation(owner))


def drawn_weights(concentrations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Dirichlet draw for each row of concentrations."""
    return np.apply_along_axis(rng.dirichlet, -1, concentrations)


def drawn_counts(
    theta: np.ndarray, phi: np.ndarray, domain: np.ndarray, n_tokens: int, rng: np.random.Generator
) -> np.ndarray:
    """Documents × words, from each document's weights and its domain's topics × words."""
    chances = np.empty((len(theta), phi.shape[-1]))
    for each, topics in enumerate(phi):
        chances[domain == each] = theta[domain == each] @ topics
    return rng.multinomial(n_tokens, chances)


def documents_split(
    counts: np.ndarray,
    domain: np.ndarray,
    n_test: int,
    truth: dict[str, Any],
    labels: np.ndarray | None = None,
    n_target: int = 0,
    **options: Any,
) -> TransferSplit:
    """A column for each word. The last domain is the target, and its last rows are held out.

    Of the target's other rows, the first `n_target` keep their labels. `options` are those that
    the model needs for these data.
    """
    names = np.array([*(f"source {each + 1}" for each in range(domain.max())), "target"])
    X = pd.DataFrame(counts).add_prefix("word")
    X = pd.concat([pd.Series(names[domain], name="domain"), X], axis=1)
    y = y_test = None
    if labels is not None:
        classes = "class " + pd.Series(labels, name="class").astype(str)
        hidden = np.flatnonzero(domain == domain.max())[n_target:]
        y, y_test = classes.mask(classes.index.isin(hidden)).iloc[:-n_test], classes.iloc[-n_test:]
    X, X_test, description = X.iloc[:-n_test], X.iloc[-n_test:], "Simulated word counts."
    return TransferSplit(X, y, X_test, y_test, "domain", "target", description, options, truth)


def shared_and_specific(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 3,
    n_specific: int = 2,
    n_domains: int = 2,
    n_documents: int = 40,
    n_tokens: int = 40,
    n_words: int = 56,
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    All domains use `n_topics` topics, and each has `n_specific` of its own. The target's
    documents lean on the shared ones in proportion to `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    home = np.repeat(np.arange(-1, n_domains), [n_topics, *[n_specific] * n_domains])
    phi = planted_topics(np.arange(n_words) % len(home), True, rng)
    domain = document_domains(n_domains, n_documents)
    leaning = np.where(domain == n_domains - 1, relatedness, 1)[:, None]
    theta = drawn_weights(0.3 * (leaning * (home < 0) + (home == domain[:, None])), rng)
    truth = {"phi": phi, "theta": theta, "home": home}
    return documents_split(rng.multinomial(n_tokens, theta @ phi), domain, n_documents, truth)
