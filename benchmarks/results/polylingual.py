"""Each of 99 held-out documents is to find its translation among the 99 English ones. The score is
the mean reciprocal rank, over three random splits. The other 298 documents train the model and give
the dictionary. They have about 50 words each. "Translated tf-idf" replaces each word by its
translations, keeps a word that has none, and ranks by cosine; "untranslated" is the same without
the dictionary, so that it matches names and numbers alone. The model ranks by
`translation_scores`, or for topics alone by `similarities`. The defaults were chosen on Spanish;
the treatment of stop words was revised there after a first run of this table.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.feature_extraction.text import TfidfVectorizer

import bayes_transfer as bt
from bayes_transfer.estimators.vocabulary import tokens
from benchmarks.results.harness import Row, measure

TITLE = "Topics across languages"
VARIANTS = {
    "": ("translation_scores", {}),
    "dictionary only": ("translation_scores", {"aligned": None}),
    "alignments only": ("translation_scores", {"dictionary": None}),
    "topics alone": ("similarities", {}),
    "200 topics alone": ("similarities", {"n_topics": 200}),
}


def rows() -> Iterator[Row]:
    for language, name in {"de": "German", "fr": "French"}.items():
        splits = [bt.datasets.fetch_parallel_ud(language, random_state=seed) for seed in range(3)]
        for variant, (method, options) in VARIANTS.items():
            yield measure(
                partial(_model, options),
                splits,
                task=f"Parallel UD, {name} → English",
                metric="reciprocal rank",
                higher_is_better=True,
                score=partial(_retrieval, method),
                baselines={
                    "chance": lambda split: np.mean(1 / (1 + np.arange(len(split.X_test) // 2))),
                    "untranslated tf-idf": partial(_tf_idf, translated=False),
                    "translated tf-idf": partial(_tf_idf, translated=True),
                },
                variant=variant,
            )


def _retrieval(method: str, model: bt.PolylingualTreeLDA, split: bt.TransferSplit) -> np.ndarray:
    return _reciprocal_ranks(getattr(model, method)(*_sides(split)))


def _model(options: dict, split: bt.TransferSplit) -> bt.PolylingualTreeLDA:
    return bt.PolylingualTreeLDA(**split.arguments | options, random_state=0)


def _sides(split: bt.TransferSplit) -> tuple[pd.DataFrame, pd.DataFrame]:
    held_out = split.X_test.sort_values("document")
    return held_out[held_out["language"] != "en"], held_out[held_out["language"] == "en"]


def _reciprocal_ranks(similarities: np.ndarray) -> np.ndarray:
    return 1 / rankdata(-similarities, axis=1).diagonal()


def _tf_idf(split: bt.TransferSplit, translated: bool) -> np.ndarray:
    entries = split.options["dictionary"].groupby(split.target)["en"].agg(" ".join)
    english = entries.to_dict() if translated else {}
    queries, candidates = (side["text"] for side in _sides(split))
    queries = [" ".join(english.get(word, word) for word in tokens(text)) for text in queries]
    vectors = TfidfVectorizer(analyzer=tokens, sublinear_tf=True).fit(candidates)
    return _reciprocal_ranks(
        (vectors.transform(queries) @ vectors.transform(candidates).T).toarray()
    )
