"""Hierarchical naive Bayes at default settings, beside ordinary tools.

    python -m benchmarks.quality.naive_bayes

Log loss on the held-out rows of 25 random states of the election survey, each with 8 labels.
"""

import copy
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayes_transfer as bt
from benchmarks.quality.negative_transfer import spoiled

QUICK = bt.NUTS(draws=100, tune=100, chains=2)


def losses(state: str, seed: int) -> dict[str, float]:
    split = bt.datasets.load_election(state, n_target=8, random_state=seed)
    X, y = split.X.drop(columns="state"), split.y.astype("category")
    X_test = split.X_test.drop(columns="state")
    model = bt.HierarchicalNaiveBayes(**split.arguments, random_state=seed).fit(split.X, y)

    def flat_loss(labels: pd.Series) -> float:
        flat = bt.HierarchicalNaiveBayes(random_state=seed).fit(X, labels)
        return -flat.log_density(X_test, split.y_test).mean()

    # Logistic regression gets a weight for each answer, as naive Bayes does.
    def answers(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(age=rows["age"] // 10).astype(str)

    logistic = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), LogisticRegression(max_iter=500)
    )
    proba = logistic.fit(answers(X), split.y).predict_proba(answers(X_test))
    return {
        "hierarchical": -model.log_density(X_test, split.y_test).mean(),
        "target only": flat_loss(y.where(split.X["state"] == state)),
        "pooled": flat_loss(y),
        "pooled logistic": log_loss(split.y_test, proba),
        "diagnostics ok": model.diagnostics().ok,
    }


def label_choice(state: str, seed: int) -> dict[str, float]:
    """Log loss after 8 labels, suggested or random, with real sources and with reversed ones."""
    rng = np.random.default_rng(seed)
    plain, result = bt.datasets.load_election(state, n_target=0, random_state=seed), {}
    for trouble in ("real", "reversed"):
        split = spoiled(plain, trouble, rng)
        in_pool = rng.permutation(len(split.X_test)) < len(split.X_test) // 2
        pool, labels = split.X_test[in_pool], split.y_test[in_pool]
        model = bt.HierarchicalNaiveBayes(**split.arguments, inference=QUICK, random_state=seed)
        model.fit(split.X, split.y)
        picks = {
            "suggested": model.suggest_labels(pool, 8),
            "random": rng.permutation(len(pool))[:8],
        }
        loss = {
            how: -copy.copy(model)
            .update(pool.iloc[rows], labels.iloc[rows])
            .log_density(split.X_test[~in_pool], split.y_test[~in_pool])
            .mean()
            for how, rows in picks.items()
        }
        result |= {f"{trouble}: {how}": each for how, each in loss.items()}
        result[f"{trouble}: difference"] = loss["suggested"] - loss["random"]
    return result


def main() -> None:
    states = np.random.default_rng(0).permutation(
        sorted(bt.datasets.election_table()["state"].unique())
    )
    table = pd.DataFrame([losses(state, seed) for seed, state in enumerate(states[:25])]).astype(
        float
    )
    table["minus logistic"] = table["hierarchical"] - table["pooled logistic"]
    print(table.agg(["mean", "sem"]).T.round(3))
    warnings.simplefilter("ignore", bt.InferenceWarning)
    choices = pd.DataFrame([label_choice(state, seed) for seed, state in enumerate(states)])
    print(choices.agg(["mean", "sem"]).T.round(3))


if __name__ == "__main__":
    main()
