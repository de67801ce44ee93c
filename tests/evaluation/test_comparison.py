import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import bayes_transfer as bt
from bayes_transfer import evaluation as ev

QUICK = bt.NUTS(draws=50, tune=50, chains=1)
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def compare(X, y, **settings):
    model = bt.HierarchicalNaiveBayes(inference=QUICK)
    return bt.compare(X, y, **{"target": "t", "models": [model], "folds": 3} | settings)


@pytest.mark.parametrize(("sign", "verdict"), [(1, "borrow"), (-1, "do not borrow")])
def test_the_verdict_and_the_best_method_suit_the_sources(make_sites, sign, verdict):
    X, y = make_sites(n_target=300, sign=sign, classes=True)
    found = compare(X[:400], y[:400])
    assert found.verdict == verdict
    assert len(found.table) == 8
    assert found.table["log_score"].is_monotonic_decreasing
    assert (found.table.loc["ALL (pooled)", "gain"] > -0.1) == (sign == 1)
    assert found.best_.score(X[400:], y[400:]) > 0.7


def test_the_table_is_what_a_plain_loop_gives(make_sites):
    X, y = make_sites(n_target=12, classes=True)
    scores = {kind: np.zeros(len(X)) for kind in (ev.Pooled, ev.TargetOnly)}
    for train, test in ev.TargetKFold(3, target="t", n_repeats=2).split(X, y):
        for kind, total in scores.items():
            model = kind(LogisticRegression(), target="t").fit(X.iloc[train], y[train])
            total[test] += model.log_density(X.iloc[test], y[test]) / 2
    gains = pd.Series(scores[ev.Pooled] - scores[ev.TargetOnly])[-12:]
    row = compare(X, y, repeats=2).table.loc["ALL (pooled)"]
    assert (row["gain"], row["gain_se"]) == pytest.approx((gains.mean(), gains.sem()))


@pytest.mark.parametrize("n_labelled", [0, 1, 2])
def test_with_almost_no_labels_it_cannot_tell_and_keeps_the_model(make_sites, n_labelled, tmp_path):
    X, y = make_sites(classes=True)
    found = compare(X, y.mask(y.index >= 300 + n_labelled))
    assert found.verdict == "cannot tell"
    assert found.table["log_score"].notna().all() == (n_labelled > 0)
    assert isinstance(found.best_, bt.HierarchicalNaiveBayes)
    found.to_html(tmp_path / "page.html")
    assert "too few labelled rows" in (tmp_path / "page.html").read_text()


def test_a_class_seen_once_is_not_scored(make_sites):
    X, y = make_sites(n_target=6, classes=True)
    y[305] = "maybe"
    assert set(compare(X, y).scores["row"]) == set(range(300, 305))


def test_arrays_give_what_frames_do(make_sites):
    X, y = make_sites(n_target=6, classes=True)
    arrays = compare(X[list("pqrs")].to_numpy(), y.to_numpy(), domains=X["domain"].to_numpy())
    pd.testing.assert_frame_equal(arrays.table, compare(X, y).table)


def test_with_time_the_earliest_rows_are_never_scored(make_sites):
    X, y = make_sites(n_target=8, classes=True)
    found = compare(X.assign(week=np.arange(308) % 8), y, time="week")
    assert set(found.scores["row"] % 8) == set(range(2, 8))


def test_the_page_is_self_contained_and_escapes_names(make_sites, tmp_path):
    X, y = make_sites(n_target=9, classes=True)
    X = X.replace({"a": "<script>$x^$", "t": "<b>"}).rename(columns={"p": "<i>"})
    found = compare(X, y.rename("<u>"), target="<b>")
    found.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 3
    assert f"Verdict: {found.verdict}" in page
    assert "&lt;script&gt;" in page
    assert not any(tag in page + found._repr_html_() for tag in ("<script", "<b>", "<i>", "<u>"))


def test_a_flat_model_ignores_the_rows_it_is_told_to(make_sites):
    X, y = make_sites(classes=True)
    flat = ev.FlatModel(bt.HierarchicalNaiveBayes(inference=QUICK, random_state=0), target="t")
    before = flat.fit(X, y).log_density(X[300:], y[300:])
    after = flat.fit(X, y.mask(y.index < 300, "no")).log_density(X[300:], y[300:])
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target": "u"}, "closest known"),
        ({"famliy": "poisson"}, "famliy"),
        ({"estimator": Ridge()}, "different outcomes"),
        ({"models": [ev.Pooled(Ridge())]}, "catalogue"),
    ],
)
def test_bad_requests_name_their_cause(make_sites, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        compare(*make_sites(classes=True), **settings)
