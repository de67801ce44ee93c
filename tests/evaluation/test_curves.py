import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge

from bayes_transfer import evaluation as ev
from bayes_transfer.evaluation.scoring import estimate


class Spy(BaseEstimator):
    """Scores each row with a statistic of the training rows."""

    def __init__(self, statistic):
        self.statistic = statistic

    def fit(self, X, y):
        self.seen_ = X
        return self

    def log_density(self, X, y):
        return np.full(len(X), float(self.statistic(self.seen_, X)))

    def predict(self, X):
        return np.zeros(len(X))


def test_one_margin_gives_students_test():
    values = pd.Series(np.random.default_rng(0).normal(0.3, size=12))
    expected = (values.mean(), stats.sem(values), stats.ttest_1samp(values, 0).pvalue)
    assert estimate(values) == pytest.approx(expected)


def test_two_margins_keep_false_alarms_at_their_level():
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(400):
        gains = rng.normal(size=(10, 1)) + rng.normal(size=40) + rng.normal(size=(10, 40))
        alarms += estimate(pd.Series(gains.mean(axis=0)), pd.Series(gains.mean(axis=1)))[2] < 0.05
    assert stats.binomtest(alarms, 400, 0.05).pvalue > 0.001


def test_curves_train_on_the_sizes_asked_for_and_never_on_the_future_or_the_test(make_sites):
    X, y = make_sites()
    spies = {
        "size": Spy(lambda seen, _: (seen["domain"] == "t").sum()),
        "overlap": Spy(lambda seen, test: seen.index.isin(test.index).sum()),
        "future": Spy(lambda seen, test: (seen["p"] >= test["p"].min()).sum()),
    }
    curve = ev.learning_curve(spies, X, y, target="t", sizes=[8, 2], repeats=2, time="p")
    assert curve.table["score"].tolist() == [2, 8, 0, 0, 0, 0]
    assert curve.table.loc["overlap", "gain"].tolist() == [-2, -8]


def test_log_odds_follow_from_log_probabilities(make_sites):
    spy = Spy(lambda *_: np.log(0.8))
    curve = ev.learning_curve([spy], *make_sites(), target="t", sizes=[2], score="log_odds")
    assert curve.table["score"].item() == pytest.approx(np.log(4))


def test_the_gain_from_pooling_fades_and_two_processes_agree_with_one(make_sites):
    models = [ev.TargetOnly(Ridge()), ev.Pooled(Ridge())]
    settings = {"target": "t", "sizes": [3, 100], "repeats": 4}
    curve = ev.learning_curve(models, *make_sites(n_target=150), **settings)
    pooled = curve.table.loc["Pooled"]
    assert pooled.loc[3, "gain"] > 2 * pooled.loc[3, "gain_se"] > pooled.loc[100, "gain"]
    assert len(curve.plot().lines) == 2
    parallel = ev.learning_curve(models, *make_sites(n_target=150), **settings, n_jobs=2)
    pd.testing.assert_frame_equal(parallel.table, curve.table)


def test_pairs_show_positive_and_negative_transfer(make_sites):
    X, y = make_sites(n_target=150, sign=-1, classes=True)
    models = [ev.TargetOnly(LogisticRegression()), ev.Pooled(LogisticRegression())]
    found = ev.pairwise_transfer(models, X, y, sizes=[2], repeats=5, stratify=True)
    shares = found.shares("Pooled", "TargetOnly").loc[2]
    assert shares.to_dict() == pytest.approx({"positive": 2 / 6, "neither": 0, "negative": 4 / 6})
    assert len(found.plot("Pooled", "TargetOnly").patches) == 3


def test_sizes_beyond_the_target_are_refused(make_sites):
    with pytest.raises(ValueError, match="sizes at most 20"):
        ev.learning_curve([ev.Pooled(Ridge())], *make_sites(), target="t", sizes=[32])
