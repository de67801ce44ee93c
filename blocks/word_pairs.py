"""What earlier corpora's topics say of a new one's: which match, and which words go together."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from bayes_transfer.blocks.ranking import best_columns

N_TOP_WORDS = 15
# As many source topics are matched to each target topic as there are sources, and at least these.
_FEWEST_MATCHES = 3


def compare_topics(
    topics: np.ndarray, earlier: Iterable[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """What the `earlier` corpora's topics, read one corpus at a time, say of each of `topics`.

    First comes the mean of its one-to-one matches, or with none a uniform topic. Second come the
    top words of the earlier topics that are nearest it, as topics × neighbours × ranks.
    """
    total, top, divergences = np.zeros(topics.shape), [], []
    for each in earlier:
        top.append(best_columns(each, N_TOP_WORDS))
        divergences.append(symmetrised_kl(topics, each))
        total += each[linear_sum_assignment(divergences[-1])[1]]
    if not top:
        return total + 1 / topics.shape[1], np.zeros((len(topics), 0, 0), int)
    nearest = best_columns(-np.hstack(divergences), max(len(top), _FEWEST_MATCHES))
    return total / len(top), np.vstack(top)[nearest]


def mine_pairs(words: np.ndarray, counts: sparse.csr_matrix, support: int) -> pd.DataFrame:
    """Pairs that `support` of a topic's neighbours have, in topics × neighbours × top `words`.

    Each has its `topic`, `word` and `partner` as positions, in both orders, its `support`, and
    its pointwise mutual information `pmi` over the documents in `counts`, which must be positive.
    """
    cells = np.broadcast_arrays(
        np.arange(len(words))[:, None, None, None], words[..., :, None], words[..., None, :]
    )
    pairs = pd.DataFrame(np.reshape(cells, (3, -1)).T, columns=["topic", "word", "partner"])
    pairs = pairs.groupby(["topic", "word", "partner"]).size().reset_index(name="support")
    pairs = pairs[(pairs["support"] >= support) & (pairs["word"] != pairs["partner"])]
    pairs["pmi"] = pointwise_information(counts, pairs["word"], pairs["partner"])[0]
    pairs = pairs[pairs["pmi"] > 0].reset_index(drop=True)
    # They are saved with the model, and can outnumber its parameters.
    return pairs.apply(pd.to_numeric, downcast="integer").astype({"pmi": "float32"})


def symmetrised_kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """½ KL(p‖q) + ½ KL(q‖p) for each row of `p` and each row of `q`."""
    log_p, log_q = np.log(p), np.log(q)
    own = (p * log_p).sum(axis=1)[:, None] + (q * log_q).sum(axis=1)
    return (own - p @ log_q.T - log_p @ q.T) / 2


def pointwise_information(
    counts: sparse.csr_matrix, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """PMI of pairs of words over documents, and its normalised form, from -1 (never) to 1."""
    words, places = np.unique(np.append(first, second), return_inverse=True)
    present = (counts[:, words] > 0).astype(float)
    together = sparse.csr_array(present.T @ present) / counts.shape[0]
    first, second = places.reshape(2, -1)
    alone, both = together.diagonal(), together[first, second] if len(first) else np.zeros(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        pmi = np.where(both > 0, np.log(both / (alone[first] * alone[second])), -np.inf)
        return pmi, np.select([both == 0, both == 1], [-1, 1], pmi / -np.log(both))


def promotion(
    pairs: pd.DataFrame, shape: tuple[int, int], strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of I + strength · PMI, normalised: what each word keeps, and each pair passes on."""
    cells, weights = (pairs["topic"], pairs["word"]), strength * pairs["pmi"].to_numpy(float)
    totals = np.ones(shape)
    np.add.at(totals, cells, weights)
    return 1 / totals, weights / totals[cells]
