"""The two classic cross-domain text benchmarks: 20 Newsgroups and Amazon reviews."""

import re
import tarfile
from collections.abc import Iterator
from itertools import combinations, permutations
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from sklearn.datasets import _twenty_newsgroups as posts

from bayes_transfer.datasets.downloads import Download, Folder, fetch
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.texts import split_texts

NEWSGROUPS = Download(
    "20newsgroups/20news-bydate.tar.gz",
    "https://ndownloader.figshare.com/files/5975967",
    "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
    rows=18_846,
)
AMAZON = Download(
    "amazon_sentiment/processed_acl.tar.gz",
    "https://www.cs.jhu.edu/~mdredze/datasets/sentiment/processed_acl.tar.gz",
    None,  # The publisher gives no checksum.
    rows=8_000,
)

NEWSGROUP_HALVES = {
    "A": "comp.graphics comp.os.ms-windows.misc rec.autos rec.motorcycles sci.crypt "
    "sci.electronics talk.politics.guns talk.politics.misc",
    "B": "comp.sys.ibm.pc.hardware comp.sys.mac.hardware comp.windows.x rec.sport.baseball "
    "rec.sport.hockey sci.med sci.space talk.politics.mideast talk.religion.misc",
}
_CATEGORIES = ("comp", "rec", "sci", "talk")
_PRODUCTS = ("books", "dvd", "electronics", "kitchen")

#: Keywords for `fetch_newsgroups`, one set for each of the 12 tasks.
NEWSGROUP_TASKS: tuple[dict[str, Any], ...] = tuple(
    {"classes": pair, "target": half} for pair in combinations(_CATEGORIES, 2) for half in "BA"
)
#: Keywords for `fetch_amazon_reviews`, one set for each of the 12 pairs.
AMAZON_TASKS: tuple[dict[str, Any], ...] = tuple(
    {"source": source, "target": target} for source, target in permutations(_PRODUCTS, 2)
)


def newsgroups_table(data_home: Folder = None) -> pd.DataFrame:
    """All 18,846 posts: group, subset ("train" or "test") and text, of which some are blank.

    Headers, signatures and quotations give the group away, and are stripped as scikit-learn does.
    """
    return fetch(NEWSGROUPS, _parse_newsgroups, data_home)


def fetch_newsgroups(
    target: str = "B",
    n_target: int | float = 0,
    *,
    classes: tuple[str, ...] = ("rec", "talk"),
    data_home: Folder = None,
    **splitting: Any,
) -> TransferSplit:
    """Tell top categories apart in subgroups that the source does not have (Dai et al. 2007).

    The subgroups of comp, rec, sci and talk are divided into the halves "A" and "B".
    """
    if len(set(classes)) < 2 or not set(classes) <= set(_CATEGORIES):
        raise ValueError(f"classes must be two or more of {_CATEGORIES}, not {classes!r}.")
    table = newsgroups_table(data_home)
    half_of = {group: half for half, groups in NEWSGROUP_HALVES.items() for group in groups.split()}
    table["half"] = table["group"].map(half_of)
    table["category"] = table["group"].str.partition(".")[0]
    return split_texts(
        table.loc[table["category"].isin(classes), ["half", "text", "category"]],
        "category",
        domain="half",
        target=target,
        n_target=n_target,
        description="20 Newsgroups (Lang 1995; Rennie's split by date), labelled by the group "
        "posted to, without headers, signatures and quotations. No terms are stated.",
        **splitting,
    )


def amazon_reviews_table(data_home: Folder = None) -> pd.DataFrame:
    """All 8,000 labelled reviews: product, text and sentiment.

    The publisher gives counts, so a text lists its words and word_pairs in no meaningful order.
    """
    return fetch(AMAZON, _parse_amazon, data_home)


def fetch_amazon_reviews(
    target: str = "kitchen",
    n_target: int | float = 0,
    *,
    source: str | None = "books",
    data_home: Folder = None,
    **splitting: Any,
) -> TransferSplit:
    """Sentiment of reviews of "books", "dvd", "electronics" or "kitchen", 2,000 of each.

    With `source=None` all three other products are sources.
    """
    if source == target:
        raise ValueError(f"source and target are both {target!r}. Choose two of {_PRODUCTS}.")
    splitting.setdefault("sources", None if source is None else [source])
    return split_texts(
        amazon_reviews_table(data_home),
        "sentiment",
        domain="product",
        target=target,
        n_target=n_target,
        description="Amazon reviews, labelled by their star ratings, as counted by Blitzer, Dredze "
        "and Pereira (2007). No terms are stated; cite the paper.",
        **splitting,
    )


def archive_members(path: Path) -> Iterator[tuple[PurePosixPath, str]]:
    with tarfile.open(path, "r:gz") as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield PurePosixPath(member.name), file.read().decode("latin-1")


def _parse_newsgroups(path: Path) -> pd.DataFrame:
    rows = [
        (name.parent.name, name.parts[-3].removeprefix("20news-bydate-"), int(name.name), post)
        for name, post in archive_members(path)
    ]
    # Sorting makes a seeded split independent of the order in which the archive was packed.
    table = pd.DataFrame(sorted(rows), columns=["group", "subset", "id", "text"])
    return table.drop(columns="id").assign(text=table["text"].map(post_body))


def post_body(post: str) -> str:
    unsigned = posts.strip_newsgroup_footer(posts.strip_newsgroup_header(post))
    return posts.strip_newsgroup_quoting(unsigned)


def _parse_amazon(path: Path) -> pd.DataFrame:
    rows = [
        (name.parent.name, _spelled_out(line), name.stem)
        for name, content in sorted(archive_members(path))
        if name.name in ("positive.review", "negative.review")
        for line in content.rstrip("\n").split("\n")
    ]
    return pd.DataFrame(rows, columns=["product", "text", "sentiment"])


def _spelled_out(line: str) -> str:
    """ "don't_buy:2 #label#:negative" as "dont_buy dont_buy", so that each term stays one token."""
    counts = re.findall(r"(\w+):(\d+)(?= )", re.sub(r"[^\w: ]", "", line))
    return " ".join(word for word, count in counts for _ in range(int(count)))
