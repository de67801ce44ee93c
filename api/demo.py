"""`bayes-transfer demo`: five models on real data, each beside not transferring."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import FactorAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import root_mean_squared_error

from bayes_transfer import datasets, models
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.inference.diagnostics import InferenceWarning

SEED = 0


@dataclass(frozen=True)
class Case:
    """A model, its data and how to score it. Baselines are the model itself, unless named."""

    model: str
    task: str
    load: Callable[[], TransferSplit]
    measure: str
    score: Callable[[Any, pd.DataFrame, Any], float]
    baseline: Any = None


def _log_loss(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    return -model.log_density(X, y).mean()


def _addresses() -> TransferSplit:
    """Counts over one vocabulary, since perplexities over different words cannot be compared."""
    split = datasets.load_state_of_the_union(n_target=200, since=1900, random_state=SEED)
    counter = CountVectorizer(stop_words="english", max_features=2000).fit(split.X["text"])

    def counted(rows: pd.DataFrame) -> pd.DataFrame:
        counts = counter.transform(rows["text"]).astype(np.int16).toarray()
        frame = pd.DataFrame(counts, rows.index, counter.get_feature_names_out())
        return frame.join(rows[split.domain].rename("kind of address"))

    return replace(
        split,
        X=counted(split.X),
        X_test=counted(split.X_test),
        domain="kind of address",
        options={},
    )


CASES = (
    Case(
        "HierarchicalNaiveBayes",
        "Votes in Ohio, from 8 of its people and 50 other states",
        lambda: datasets.load_election("Ohio", 8, random_state=SEED),
        "log loss (lower is better)",
        _log_loss,
    ),
    Case(
        "TopicBridgedLDA",
        "Which phone sent a tweet of 2016, from 10 labels and the tweets of 2015",
        lambda: datasets.load_tweets(2016, 10, unlabelled=True, stratify=True, random_state=SEED),
        "accuracy (higher is better)",
        lambda model, X, y: model.score(X, y),
    ),
    Case(
        "SharedPMF",
        "Ratings of horror films, from a tenth of them and the same users' dramas",
        lambda: datasets.load_movielens("Horror", 0.1, random_state=SEED),
        "RMSE (lower is better)",
        lambda model, X, y: root_mean_squared_error(y, model.predict(X)),
    ),
    Case(
        "HDP",
        "Spoken State of the Union addresses, from 200 paragraphs and the written ones",
        _addresses,
        "perplexity (lower is better)",
        lambda model, X, y: model.perplexity(X),
    ),
    Case(
        "BetaProcessFactorAnalysis",
        "Personality answers at one level of education, from 15 people and four other levels",
        lambda: datasets.load_personality(1, 15, random_state=SEED),
        "log density (higher is better)",
        lambda model, X, y: model.score(X),
        baseline=FactorAnalysis(5, random_state=SEED),
    ),
)


def run(output: Path) -> pd.DataFrame:
    """Print each case's scores, diagnostics and finding, and save its plot in `output`."""
    output.mkdir(parents=True, exist_ok=True)
    print("The first run compiles each model, which takes most of the time.")
    table = pd.DataFrame({case.model: _show(case, output) for case in CASES}).T
    print(f"\nScores on held-out target rows\n{table.to_string(float_format='{:.3f}'.format)}")
    print(f"\nPlots are in {output}/")
    return table


def _show(case: Case, output: Path) -> dict[str, Any]:
    print(f"\n{case.model}: {case.task}", flush=True)
    split, kind = case.load(), getattr(models, case.model)
    started = time.perf_counter()
    # The diagnostics are printed below, and need not also be warnings.
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        model = kind(**split.arguments, random_state=SEED).fit(split.X, split.y)
    seconds = time.perf_counter() - started
    own = (split.X[split.domain] == split.target).to_numpy()
    scores = {
        "transfer": case.score(model, split.X_test, split.y_test),
        "target only": _baseline_score(case, split, own),
        "pooled": _baseline_score(case, split, np.ones_like(own)),
    }
    print(
        f"  {case.measure}: " + ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
    )
    print(f"  fitted in {seconds:.0f} s by " + str(model.diagnostics()).replace("\n", "\n  "))
    print(f"  {model.transfer_report().summary}", flush=True)
    figure: Any = model.plot().figure
    figure.savefig(output / f"{case.model}.png", dpi=120)
    plt.close(figure)
    return {
        **scores,
        "diagnostics": "ok" if model.diagnostics().ok else "FAILED",
        "measure": case.measure,
    }


def _baseline_score(case: Case, split: TransferSplit, rows: np.ndarray) -> float:
    """The score of a model that takes these rows to be from one place."""
    X, X_test = (
        each.assign(**{split.domain: split.target}) for each in (split.X[rows], split.X_test)
    )
    if case.baseline:
        X, X_test = X.drop(columns=split.domain), X_test.drop(columns=split.domain)
    model = case.baseline or getattr(models, case.model)(**split.arguments, random_state=SEED)
    # A handful of target rows will not have every level of every feature.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Levels not seen")
        return case.score(
            model.fit(X, None if split.y is None else split.y[rows]), X_test, split.y_test
        )
