import numpy as np
import pytest

import bayes_transfer as bt
from bayes_transfer.estimators import classifier


def fit(kind, split, X=None, **options):
    options = split.arguments | {"inference": "advi", "random_state": 0} | options
    return kind(**options).fit(split.X if X is None else X, split.y)


@pytest.fixture(scope="module")
def split():
    return bt.BayesianPLDA.simulate(random_state=0, n_examples=1)


@pytest.fixture
def model(split):
    return fit(bt.BayesianPLDA, split)


def test_the_candidates_change_without_a_new_fit(model, split):
    def competing():
        return set(model.classes_[model.predict_proba(split.X_test).any(axis=0)])

    assert competing() == set(split.y_test)
    model.set_params(candidates="all")
    assert competing() == set(split.y)
    model.set_params(candidates=["class 01", "class 20"])
    assert competing() == {"class 01", "class 20"}


def test_observed_class_priors_favour_the_classes_with_more_rows(model, split):
    rare = np.isin(model.classes_, split.y_test)
    equal, observed = (
        model.set_params(candidates="all", class_prior=each).predict_proba(split.X_test)[:, rare]
        for each in ("equal", "observed")
    )
    assert (observed.sum(axis=1) < equal.sum(axis=1)).all()


def test_blocks_of_rows_change_nothing(model, split, monkeypatch):
    whole = model.predict_proba(split.X_test)
    monkeypatch.setattr(classifier, "ROWS_AT_ONCE", 13)
    np.testing.assert_allclose(model.predict_proba(split.X_test), whole)
    gappy = split.X_test.assign(x1=split.X_test["x1"].mask(np.arange(len(whole)) == 30))
    with pytest.raises(ValueError, match="from row 26 of X: Column 'x1' is missing at position 4"):
        model.predict(gappy)


def test_units_and_constant_columns_change_nothing(model, split):
    def restated(X):
        return X.assign(x0=1e6 * X["x0"] + 5, x1=X["x1"] / 1e6, constant=3)

    found = fit(bt.BayesianPLDA, split, restated(split.X)).predict_proba(restated(split.X_test))
    np.testing.assert_allclose(found, model.predict_proba(split.X_test), atol=0.02)


def test_enrolling_the_targets_examples_gives_the_same_answers(model, split, tmp_path):
    own = split.X["domain"] == split.target
    model.save(tmp_path / "model.bt")
    enrolled = bt.load(tmp_path / "model.bt").enroll(split.X[own], split.y[own])
    enrolled.save(tmp_path / "enrolled.bt")
    expected = model.predict_proba(split.X_test)[:, np.isin(model.classes_, split.y_test)]
    found = bt.load(tmp_path / "enrolled.bt").predict_proba(split.X_test)
    np.testing.assert_allclose(found, expected)


def test_one_example_of_each_class_gives_no_verdict_but_a_rehearsal(model):
    report = model.transfer_report()
    assert report.verdict == "cannot tell"
    assert "second random example" in report.summary
    assert "played new ones" in str(report)


@pytest.mark.parametrize(
    ("kind", "sizes", "unrelated"),
    [
        (bt.BayesianPLDA, {"n_features": 8, "n_new": 20, "n_examples": 2}, 0),
        (bt.OneShotGaussian, {"n_classes": 30, "n_new": 15, "n_examples": 3}, -1),
        (bt.DAP, {"n_new": 4, "n_examples": 5, "n_rows": 60}, -1),
    ],
)
def test_misleading_sources_get_no_verdict_to_borrow(kind, sizes, unrelated):
    related, misleading = (
        fit(kind, kind.simulate(each, 0, **sizes)).transfer_report() for each in (1, unrelated)
    )
    assert misleading.verdict != "borrow"
    assert related.log_bayes_factor > misleading.log_bayes_factor


def test_a_source_with_the_wrong_labels_ranks_last():
    split = bt.DAP.simulate(random_state=0, n_new=4, n_examples=5, n_rows=80)
    X = split.X.copy()
    wrong = (X["domain"] == "known") & (X.index >= 480)
    X.loc[wrong, "domain"] = "mirrored"
    X.loc[wrong, X.columns[:-1]] *= -1
    sources = fit(bt.DAP, split, X).transfer_report().sources
    assert sources.index.tolist() == ["known", "mirrored"]
    assert sources.loc["mirrored", "relevance"] < 0.5


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x1": np.nan}, {}, "'x1' is missing"),
        ({"x1": "red"}, {}, "'x1' must hold numbers"),
        (dict.fromkeys(["x0", "x1", "x2", "x3"], 1), {}, "No column of X varies"),
        ({}, {"temperature": 0}, "temperature"),
        ({}, {"class_prior": "flat"}, "class_prior"),
        ({}, {"source_weight": 2}, "source_weight"),
        ({}, {"n_components": 101}, "from 1 to 100"),
        ({}, {"tail": -1}, "tail"),
    ],
)
def test_bad_input_is_refused_by_name(split, change, options, message):
    with pytest.raises(ValueError, match=message):
        fit(bt.BayesianPLDA, split, split.X.assign(**change), **options)
