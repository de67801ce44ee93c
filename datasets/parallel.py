"""The same documents in several languages, and a dictionary derived from such documents."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from bayes_transfer.datasets.downloads import Download, Folder, fetch
from bayes_transfer.datasets.sentences import UD_ADDRESS, parse_conllu
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.splitting import Seed, split_domains

_PUD_FILES = {
    "en": ("English", "63eb7eca373bd45912c01f15f1e445d5cdd41245f20da1669474728e484e096d"),
    "de": ("German", "51e16418c8ca5ff9d14d457eb67f6f051280e7766b3cecc556479d0e42cd73bc"),
    "fr": ("French", "d305b524a3f14c5f7e397ab0e2e3dca351acf5bb2f4233d721040cf4b28fc03c"),
    "es": ("Spanish", "4c143cbf4ea9debebc94659a1fcee516e0de2ceba342ac943df3582f333f56de"),
}
_LEAST_DICE, _LEAST_SENTENCES = 0.3, 2


def parallel_ud_table(data_home: Folder = None) -> pd.DataFrame:
    """1,000 sentences in each of "en", "de", "fr" and "es": language, document, sentence, text."""
    tables = []
    for language, (english_name, sha256) in _PUD_FILES.items():
        name = f"{language}_pud-ud-test.conllu"
        url = f"{UD_ADDRESS}/UD_{english_name}-PUD/r2.15/{name}"
        table = fetch(Download(f"ud_pud/{name}", url, sha256, 1000), parse_conllu, data_home)
        tables.append(table.assign(language=language, sentence=table.index))
    return pd.concat(tables, ignore_index=True)[["language", "document", "sentence", "text"]]


def fetch_parallel_ud(
    target: str = "de",
    n_target: int | float = 0.75,
    *,
    source: str = "en",
    data_home: Folder = None,
    random_state: Seed = None,
) -> TransferSplit:
    """397 short documents in two languages, of which `n_target` are kept to fit on.

    The others are held out in both languages, so `X_test` has source rows too. The column
    "document" pairs translations. The option `dictionary` is derived from the kept sentences only.
    """
    if source == target or not {source, target} <= set(_PUD_FILES):
        raise ValueError(f"source and target must be two different ones of {list(_PUD_FILES)}.")
    sentences = parallel_ud_table(data_home)
    sentences = sentences[sentences["language"].isin([source, target])]
    texts = sentences.groupby(["language", "document"], as_index=False)["text"].agg(" ".join)
    held_out = split_domains(
        texts, domain="language", target=target, n_target=n_target, random_state=random_state
    ).X_test["document"]
    kept = sentences[~sentences["document"].isin(held_out)]
    dictionary = _dictionary(kept.pivot(index="sentence", columns="language", values="text"))
    is_test = texts["document"].isin(held_out)
    return TransferSplit(
        X=texts[~is_test],
        y=None,
        X_test=texts[is_test],
        y_test=None,
        domain="language",
        target=target,
        description="Parallel Universal Dependencies 2.15 (Zeman et al. 2017): news and Wikipedia "
        "sentences, translated through DFKI. CC BY-SA 3.0.",
        options={"text": "text", "aligned": "document", "dictionary": dictionary},
    )


def _dictionary(translations: pd.DataFrame) -> pd.DataFrame:
    """The pairs of words that are each other's best match, by Dice's coefficient over the rows."""
    counters = [CountVectorizer(binary=True, min_df=_LEAST_SENTENCES) for _ in translations]
    left, right = (
        counter.fit_transform(translations[language])
        for counter, language in zip(counters, translations, strict=True)
    )
    together = (left.T @ right).toarray()
    dice = 2 * together / np.add.outer(left.sum(axis=0).A1, right.sum(axis=0).A1)
    best = (dice == dice.max(axis=0)) & (dice == dice.max(axis=1, keepdims=True))
    pairs = np.nonzero(best & (dice >= _LEAST_DICE) & (together >= _LEAST_SENTENCES))
    return pd.DataFrame(
        {
            language: counter.get_feature_names_out()[words]
            for language, counter, words in zip(translations, counters, pairs, strict=True)
        }
    )
