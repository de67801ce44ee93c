"""Evaluations on a Dask cluster give what they give in one process."""

import os
from functools import partial

import joblib
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import bayes_transfer as bt
from bayes_transfer import evaluation as ev

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
RATINGS = bt.SharedPMF.simulate(random_state=0, n_users=12, n_items=6, n_target=3)
PMF = bt.SharedPMF(**RATINGS.arguments, n_factors=2, inference=bt.Gibbs(sweeps=40, chains=1))
RIDGES = [ev.TargetOnly(Ridge()), ev.Pooled(Ridge())]


class DiesOnce(Ridge):
    """Takes its worker process down, the first time that any worker fits it."""

    def __init__(self, marker=None, home=None):
        super().__init__()
        self.marker, self.home = marker, home

    def fit(self, X, y, sample_weight=None):
        if os.getpid() != self.home and not self.marker.exists():
            self.marker.touch()
            os._exit(1)
        return super().fit(X, y, sample_weight)


def assert_same_on_the_cluster(call):
    expected = call()
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(call(), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: bt.compare(X, y, **RATINGS.arguments, models=[PMF], folds=2).table,
        lambda X, y: bt.sensitivity(PMF, X, y, vary={"n_factors": [1, 2]}).table,
        lambda X, y: ev.calibrate(PMF, X, y, simulations=3, random_state=0).results,
    ],
    ids=["compare", "sensitivity", "calibrate"],
)
def test_a_cluster_changes_nothing(client, call):
    assert_same_on_the_cluster(partial(call, RATINGS.X, RATINGS.y))


def test_curves_within_pairs_do_not_wait_for_the_workers_that_they_fill(client, make_sites):
    settings = {"pairs": 4, "sizes": [4, 8], "n_test": 20, "repeats": 2}
    assert_same_on_the_cluster(
        lambda: ev.pairwise_transfer(RIDGES, *make_sites(), **settings).against("TargetOnly")
    )


def test_a_worker_may_die_midway(client, make_sites, tmp_path):
    models = [*RIDGES, ev.SourceOnly(DiesOnce(tmp_path / "died", os.getpid()))]
    assert_same_on_the_cluster(
        lambda: ev.learning_curve(models, *make_sites(), target="t", repeats=2).scores
    )
    assert (tmp_path / "died").exists()
