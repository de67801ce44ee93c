import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from bayes_transfer.evaluation import TargetKFold, Weighted


@pytest.mark.parametrize("n_target", [2, 5, 13])
def test_each_labelled_target_row_is_held_out_once_and_nothing_else_is(make_sites, n_target):
    X, y = make_sites(n_target, n_source=5)
    y[10] = np.nan
    splitter = TargetKFold(target="t")
    folds = list(splitter.split(X, y))
    assert splitter.get_n_splits(X, y) == len(folds) == min(5, n_target - 1)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(11, len(X)))
    assert all(sorted([*train, *test]) == list(range(len(X))) for train, test in folds)


def test_arrays_give_their_domains_as_groups(make_sites):
    X, y = make_sites()
    splitter = TargetKFold(target="t", n_repeats=2)
    from_array = splitter.split(X[["p"]].to_numpy(), y, groups=X["domain"])
    assert [list(test) for _, test in from_array] == [list(t) for _, t in splitter.split(X, y)]


def test_with_time_no_domain_sees_the_future(make_sites):
    X, y = make_sites()
    week = np.random.default_rng(0).integers(12, size=len(X))
    folds = list(TargetKFold(3, target="t", time="week").split(X.assign(week=week), y))
    assert len(folds) == 3
    for train, test in folds:
        assert list(train) == list(np.flatnonzero(week < week[test].min()))
        assert set(X["domain"][test]) == {"t"}


def test_a_grid_search_learns_to_ignore_reversed_sources(make_sites):
    search = GridSearchCV(
        Weighted(Ridge(), target="t"), {"source_weight": [1, 0.001]}, cv=TargetKFold(target="t")
    )
    assert search.fit(*make_sites(sign=-1)).best_params_ == {"source_weight": 0.001}
