"""MovieLens (ml-latest-small; GroupLens, Harper and Konstan 2015), with genres as domains.

In Drama → Horror the models see all of Drama and a tenth of Horror, and are scored on the rest.
"No overlap" sets `shared_users=False`, and "wrong ids" shuffles who is who in Drama. The Romance
tasks split that genre's ratings at random: a tenth stay ratings, six tenths become likes (4 stars
or more, or not) or bare clicks, and the rest are held out. In the last task every rating is a
click, and the models see three tenths of Horror's. Defaults were chosen on Comedy → Sci-Fi, and
on Thriller split as Romance is.

Target only and pooled are the same model; biases only is `SharedPMF(n_factors=0)` with the sources.
Baselines under Gibbs run 200 sweeps, which cannot pass diagnostics.
myfm has rank 10, 200 iterations and the domain as a feature.
Log probabilities are of the half-star level, to which `SharedPMF`'s prediction is rounded. Standard
errors are over three splits or, where there is one fit, over 20 groups of users.
"""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from myfm import MyFMRegressor
from scipy import stats
from sklearn.preprocessing import OneHotEncoder

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure

TITLE = "Ratings"
BRIEF = bt.Gibbs(sweeps=200)
LEVELS = np.arange(1, 11) / 2
GROUPS = 20

type Split = bt.TransferSplit


def rows() -> Iterator[Row]:
    horror = [bt.datasets.fetch_movielens("Horror", 0.1, random_state=seed) for seed in range(3)]
    apart = [replace(split, options={"shared_users": False}) for split in horror]
    yield rmse_row(bt.SharedPMF, horror, "Drama → Horror")
    rival = {"`SharedPMF`": baseline(rmse, bt.SharedPMF)}
    yield rmse_row(bt.MultiDomainPMF, horror[:1], "Drama → Horror", rival)
    task = "Drama → Horror, wrong ids"
    yield rmse_row(bt.MultiDomainPMF, [wrong_ids(horror[0])], task, rival)
    for kind in (bt.RatingPatternModel, bt.PCLF):
        for splits, task in ((horror, "Drama → Horror"), (apart, "Drama → Horror, no overlap")):
            yield level_row(kind, splits, task)
        yield rmse_row(kind, apart, "Drama → Horror, no overlap")
    for feedback, name in (("binary", "likes"), ("implicit", "clicks")):
        yield rmse_row(bt.TPCF, [romance(feedback)], f"Romance, {name} → ratings")
    yield recall_row()


def rmse_row(kind: Any, splits: list[Split], task: str, others: Any = None) -> Row:
    baselines = {"target only": baseline(rmse, kind, target_only)}
    if kind is not bt.TPCF:
        baselines["pooled"] = baseline(rmse, kind, pooled)
    biases = baseline(rmse, bt.TPCF if kind is bt.TPCF else bt.SharedPMF, n_factors=0)
    return measure(
        partial(default, kind),
        splits,
        task=task,
        metric="RMSE",
        higher_is_better=False,
        score=rmse,
        baselines=baselines | {"biases only": biases, "myfm": myfm} | (others or {}),
    )


def level_row(kind: Any, splits: list[Split], task: str) -> Row:
    return measure(
        partial(default, kind),
        splits,
        task=task,
        metric="log probability",
        higher_is_better=True,
        score=log_probability,
        baselines={
            "target only": baseline(log_probability, kind, target_only),
            "pooled": baseline(log_probability, kind, pooled),
            "`SharedPMF`": baseline(log_probability, bt.SharedPMF),
        },
    )


def recall_row() -> Row:
    split = bt.datasets.fetch_movielens("Horror", 0.3, source="Thriller", random_state=0)
    return measure(
        partial(default, bt.TPCF),
        [replace(split, options={"feedback": "implicit"})],
        task="Thriller → Horror, clicks → clicks",
        metric="recall of 10",
        higher_is_better=True,
        score=partial(recall, "model"),
        baselines={
            "target only": baseline(partial(recall, "model"), bt.TPCF, target_only),
            "popularity": baseline(partial(recall, "popularity"), bt.TPCF, target_only),
        },
    )


def default(kind: Any, split: Split) -> Any:
    return kind(**split.arguments, random_state=0, progress=False)


def baseline(
    score: Callable[..., Any], kind: Any, change: Any = None, **options: Any
) -> Callable[[Split], Any]:
    return lambda split: score(*brief_fit(kind, split, change, **options))


@cache
def brief_fit(kind: Any, split: Split, change: Any, **options: Any) -> tuple[Any, Split]:
    split = change(split) if change else split
    options |= {"inference": BRIEF} if "gibbs" in kind.engines else {"levels": LEVELS}
    return default(kind, split).set_params(**options).fit(split.X, split.y), split


def target_only(split: Split) -> Split:
    kept = split.X[split.domain] == split.target
    options = split.options if split.options.get("feedback") == "implicit" else {}
    return replace(split, X=split.X[kept], y=split.y[kept], options=options)


def pooled(split: Split) -> Split:
    strangers = (split.X[split.domain] != split.target) & (not split.options["shared_users"])
    user = split.X["user"].mask(strangers, -split.X["user"])
    return replace(split, X=split.X.assign(user=user, **{split.domain: split.target}))


def wrong_ids(split: Split) -> Split:
    other = np.random.default_rng(0).permutation(split.X["user"].max() + 1)[split.X["user"]]
    user = split.X["user"].where(split.X[split.domain] == split.target, other)
    return replace(split, X=split.X.assign(user=user))


def romance(feedback: str) -> Split:
    table = bt.datasets.movielens_table().query("genres.str.contains('Romance')")
    part = np.random.default_rng(0).choice(
        ["stars", "other", "test"], len(table), p=[0.1, 0.6, 0.3]
    )
    X, test = table[["user", "item"]].assign(kind=part), part == "test"
    y = table["rating"].mask(
        part == "other", (table["rating"] >= 4) * 1 if feedback == "binary" else 1
    )
    options = {"feedback": {"other": feedback}}
    held_out = X[test].assign(kind="stars"), y[test]
    return bt.TransferSplit(X[~test], y[~test], *held_out, "kind", "stars", "", options)


@cache
def myfm(split: Split) -> np.ndarray:
    """On each domain's standardised outcomes. It has no use for a domain of bare clicks."""
    X = (
        split.X
        if split.options.get("shared_users", True)
        else split.X.assign(user=pooled(split).X["user"])
    )
    by_domain = split.y.groupby(X[split.domain])
    y = ((split.y - by_domain.transform("mean")) / by_domain.transform("std")).dropna()
    encoder = OneHotEncoder(handle_unknown="ignore")
    with contextlib.redirect_stderr(io.StringIO()):
        model = MyFMRegressor(rank=10, random_seed=0).fit(
            encoder.fit_transform(X.loc[y.index]),
            y.to_numpy(),
            n_iter=200,
            n_kept_samples=190,
            group_shapes=[len(ids) for ids in encoder.categories_],
        )
    target = by_domain.get_group(split.target)
    return rmse_of(
        target.mean() + target.std() * model.predict(encoder.transform(split.X_test)), split
    )


def rmse(model: Any, split: Split) -> np.ndarray:
    return rmse_of(model.predict(split.X_test), split)


def rmse_of(predicted: np.ndarray, split: Split) -> np.ndarray:
    squares = (predicted - split.y_test.to_numpy()) ** 2
    root = np.sqrt(squares.mean())
    # The root's tangent, whose mean over rows is the RMSE.
    return by_users((root + squares / root) / 2, split)


def log_probability(model: Any, split: Split) -> np.ndarray:
    if hasattr(model, "levels_"):
        return by_users(model.log_density(split.X_test, split.y_test), split)
    normal, y = stats.norm(*model.predict(split.X_test, return_std=True)), split.y_test.to_numpy()
    low, high = np.where(y > 0.5, y - 0.25, -np.inf), np.where(y < 5, y + 0.25, np.inf)
    return by_users(np.log(normal.cdf(high) - normal.cdf(low)), split)


def recall(method: str, model: Any, split: Split) -> np.ndarray:
    group = split.X_test["user"] % GROUPS
    found = {name: model.recall(X).loc[method, "recall"] for name, X in split.X_test.groupby(group)}
    return by_users(group.map(found).to_numpy(), split)


def by_users(values: np.ndarray, split: Split) -> np.ndarray:
    """A number for each group of users. They have the rows' mean, and its clustered error."""
    group = split.X_test["user"].to_numpy() % GROUPS
    excess = pd.Series(values - values.mean()).groupby(group).sum().to_numpy()
    return values.mean() + excess * len(excess) / len(values)
