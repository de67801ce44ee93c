"""Tasks for the models of trees and networks, derived from 20 Newsgroups and MovieLens."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from bayes_transfer.datasets.corpora import NEWSGROUPS, archive_members, post_body
from bayes_transfer.datasets.downloads import Folder, fetch
from bayes_transfer.datasets.ratings import movielens_table
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.splitting import Seed

_ADDRESS = r"([\w.+-]+@[\w.-]+\w)"
# One or two unquoted lines, such as "In article <id> ann@example.edu (Ann) writes:".
_ATTRIBUTION = r"(?m)^([^>|\n][^\n]*\n?[^>\n]*(?:writes|wrote):)"
_NEIGHBOURS = 10


def fetch_newsgroup_replies(target: str = "academic", *, data_home: Folder = None) -> TransferSplit:
    """Who replies to whom across "academic" and "other" addresses; a reply is a joint document.

    `X` has the earlier posts. `X_test` has the later replies of target authors to known authors
    of the other field, between whom there was no reply before. Authors are numbered.
    """
    if target not in ("academic", "other"):
        raise ValueError(f"target must be 'academic' or 'other', not {target!r}.")
    posts = fetch(NEWSGROUPS, _parse_replies, data_home).dropna(subset="author")
    earlier = posts["subset"] == "train"
    known = pd.Index(posts.loc[earlier, "author"].unique())
    academic = known.str.contains(r"\.edu$|\.edu\.|\.ac\.")
    author, partner = (known.get_indexer(posts[each]) for each in ("author", "partner"))
    crossing = (author >= 0) & (partner >= 0) & (academic[author] != academic[partner])
    posts = posts.assign(
        field=np.where(academic[author], "academic", "other"),
        author=author,
        partner=pd.Series(partner, posts.index, "Int64").where(crossing),
    )[["field", "author", "partner", "text"]]
    pair = pd.Series(np.minimum(author, partner) * len(known) + np.maximum(author, partner))
    new = ~earlier & crossing & ~pair.isin(pair[earlier.to_numpy()]).to_numpy()
    later = posts[new & (posts["field"] == target)].drop(columns="text").drop_duplicates()
    description = (
        "Replies in 20 Newsgroups (Lang 1995; Rennie's split by date), found by a pattern in each "
        "post's line of attribution. No terms are stated."
    )
    options = {"text": "text"}
    return TransferSplit(posts[earlier], None, later, None, "field", target, description, options)


def fetch_movielens_networks(
    target: str = "Sci-Fi",
    share: float = 0.1,
    *,
    networks: tuple[str, ...] = ("Drama", "Comedy"),
    random_state: Seed = None,
    data_home: Folder = None,
) -> TransferSplit:
    """A `share` of who rated which film of the target genre, and networks from other genres.

    In each network a user is linked to the ten whose rated films are most alike. No film of the
    target genre takes part in that, so the links hold nothing of the held-out rows.
    """
    ratings = movielens_table(data_home)
    genres = ratings["genres"].str.get_dummies() > 0
    if target in networks or not {target, *networks} <= set(genres) or not 0 < share < 1:
        raise ValueError(
            f"target and networks must be different genres among {', '.join(genres)}, and share "
            "must lie between 0 and 1."
        )
    chosen = ratings.loc[genres[target], ["user", "item"]].assign(domain=target)
    kept = np.random.default_rng(random_state).random(len(chosen)) < share
    ties = [
        _alike(ratings[genres[each] & ~genres[target]]).assign(domain=each) for each in networks
    ]
    X = pd.concat([chosen[kept], *ties], ignore_index=True).convert_dtypes()
    description = (
        "Films rated by MovieLens users (GroupLens; Harper and Konstan 2015), ml-latest-small, "
        "with networks derived from them. For research; commercial use needs permission."
    )
    return TransferSplit(X, None, chosen[~kept], None, "domain", target, description)


def _alike(ratings: pd.DataFrame) -> pd.DataFrame:
    (user, ids), item = pd.factorize(ratings["user"]), pd.factorize(ratings["item"])[0]
    similarity = cosine_similarity(sparse.csr_matrix((np.ones(len(user)), (user, item))))
    np.fill_diagonal(similarity, -1)
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :_NEIGHBOURS]
    return pd.DataFrame({"user": ids.repeat(_NEIGHBOURS), "friend": ids[nearest.ravel()]})


def _parse_replies(path: Path) -> pd.DataFrame:
    names, texts = zip(*sorted(archive_members(path)), strict=True)
    posts = pd.Series(texts)
    attribution = posts.str.partition("\n\n")[2].str.extract(_ATTRIBUTION)[0]
    without_ids = attribution.str.replace(r"In (article )?<[^>]*>", "", regex=True)
    return pd.DataFrame(
        {
            "subset": [name.parts[-3].removeprefix("20news-bydate-") for name in names],
            "author": posts.str.extract(rf"(?m)^From:.*?{_ADDRESS}")[0].str.lower(),
            "partner": without_ids.str.extract(_ADDRESS)[0].str.lower(),
            "text": posts.map(post_body),
        }
    )
