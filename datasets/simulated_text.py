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


def documents_split(
    counts: np.ndarray,
    domain: np.ndarray,
    n_test: int,
    truth: dict[str, Any],
    labels: np.ndarray | None = None,
    n_target: int = 0,
) -> TransferSplit:
    """A column for each word. The last domain is the target, and its last rows are held out.

    Of the target's other rows, the first `n_target` keep their labels.
    """
    names = np.array([*(f"source {each + 1}" for each in range(domain.max())), "target"])
    X = pd.DataFrame(counts).add_prefix("word")
    X = pd.concat([pd.Series(names[domain], name="domain"), X], axis=1)
    y = y_test = None
    if labels is not None:
        classes = "class " + pd.Series(labels, name="class").astype(str)
        hidden = np.flatnonzero(domain == domain.max())[n_target:]
        y, y_test = classes.mask(classes.index.isin(hidden)).iloc[:-n_test], classes.iloc[-n_test:]
    description = "Simulated word counts."
    return TransferSplit(
        X.iloc[:-n_test], y, X.iloc[-n_test:], y_test, "domain", "target", description, truth=truth
    )


def drawn_counts(
    theta: np.ndarray, phi: np.ndarray, domain: np.ndarray, n_tokens: int, rng: np.random.Generator
) -> np.ndarray:
    """Documents × words, from each document's weights and its domain's topics × words."""
    return rng.multinomial(n_tokens, np.einsum("ik,ikw->iw", theta, phi[domain]))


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
    domain = np.repeat([*range(n_domains), n_domains - 1], n_documents)
    leaning = np.where(domain == n_domains - 1, relatedness, 1)[:, None]
    concentration = 0.3 * (leaning * (home < 0) + (home == domain[:, None]))
    theta = np.array([rng.dirichlet(each) for each in concentration])
    truth = {"phi": phi, "theta": theta, "home": home}
    return documents_split(rng.multinomial(n_tokens, theta @ phi), domain, n_documents, truth)
