"""Tables as people have them, through every model that takes a table."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayes_transfer as bt

MODELS = list(bt.catalogue().query("data == 'table'").index)
CLASSIFIERS = [name for name in MODELS if is_classifier(getattr(bt, name)())]
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
every_model = pytest.mark.parametrize("name", MODELS)
every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)


def table(name, seed=0, sizes=(60, 60, 60, 12)):
    rng = np.random.default_rng(seed)
    n = sum(sizes)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "kind": rng.choice(["red", "green", "blue"], n),
            "domain": np.repeat([1, 2, 3, 4], sizes),
        }
    )
    y = 2 * X["size"] + (X["kind"] == "red") + rng.normal(size=n)
    return X, (y > 0).astype(int) if name in CLASSIFIERS else y


def make(name, **options):
    defaults = {"target": 4, "random_state": 0, "inference": bt.NUTS(draws=500, tune=200, chains=2)}
    return getattr(bt, name)(**defaults | options)


@cache
def fitted(name):
    return make(name).fit(*table(name))


def answers(model, X):
    """Numbers on a scale of about 1."""
    return model.predict_proba(X)[:, -1] if is_classifier(model) else model.predict(X) / 2


def assert_close_to_fitted(name, values):
    """Equal within Monte Carlo error: a posterior sd of 0.2 over some 400 effective draws."""
    expected = answers(fitted(name), table(name, seed=1)[0].tail(12))
    np.testing.assert_allclose(values, expected, atol=4 * np.sqrt(2) * 0.2 / np.sqrt(400))


@every_classifier
@pytest.mark.parametrize(
    "classes",
    [["no", "yes"], [False, True], [-1, 1], pd.Categorical(["a", "b"], ["b", "a", "unused"])],
    ids=str,
)
def test_labels_of_any_type_give_the_same_probabilities(name, classes):
    X, y = table(name)
    labels = pd.Series(classes).iloc[y].reset_index(drop=True)
    model = make(name).fit(X, labels)
    assert model.classes_.tolist() == list(classes)
    np.testing.assert_allclose(model.predict_proba(X), fitted(name).predict_proba(X))
    assert model.score(X, labels) == fitted(name).score(X, y)


@every_classifier
@pytest.mark.parametrize("rows", [1, 3])
def test_a_target_with_one_class_still_predicts_both(name, rows):
    X, y = table(name)
    kept = (X["domain"] != 4) | X.index.isin(X.index[(X["domain"] == 4) & (y == 1)][:rows])
    model = make(name).fit(X[kept], y[kept])
    assert set(model.predict(X.drop(columns="domain"))) == {0, 1}
    assert model.transfer_report().verdict == "cannot tell"


@every_model
def test_an_unseen_level_counts_as_missing_with_one_warning(name):
    X, model = table(name)[0].tail(5), fitted(name)
    with pytest.warns(UserWarning, match="mauve") as caught:
        unseen = answers(model, X.assign(kind="mauve"))
    assert len(caught) == 1
    np.testing.assert_allclose(unseen, answers(fitted(name), X.assign(kind=None)))
    with pytest.raises(ValueError, match="'red'"):
        answers(fitted(name), X.assign(kind="Red "))


@every_model
def test_bad_columns_are_refused_by_name(name):
    X, y = table(name)
    with pytest.raises(ValueError, match="'size' contains infinity"):
        make(name).fit(X.assign(size=X["size"].mask(X.index == 5, np.inf)), y)
    with pytest.raises(ValueError, match=r"'size' holds numbers as text.*n\.a\."):
        make(name).fit(X.assign(size=X["size"].astype(str).mask(X.index == 5, "n.a.")), y)
    with pytest.raises(TypeError, match="'kind' holds lists"):
        make(name).fit(X.assign(kind=X["kind"].str.split()), y)
    with pytest.raises(ValueError, match="no column 'size'"):
        answers(fitted(name), X.drop(columns="size"))
    with pytest.raises(ValueError, match="name known to the model is 4"):
        answers(fitted(name), X.assign(domain="4"))


@every_model
def test_an_id_column_is_named_and_left_out(name):
    X, y = table(name)
    with pytest.warns(UserWarning, match="receipt"):
        model = make(name).fit(X.assign(receipt="r" + X.index.astype(str)), y)
    np.testing.assert_allclose(answers(model, X), answers(fitted(name), X))
    assert "receipt" in str(model.transfer_report())


@every_model
def test_rescaling_changes_only_the_units(name):
    (X, y), new = table(name), table(name, seed=1)[0].tail(12)
    unit = 1 if name in CLASSIFIERS else 10**6
    model = make(name).fit(X.assign(size=X["size"] * 1e6), y * unit)
    assert_close_to_fitted(name, answers(model, new.assign(size=new["size"] * 1e6)) / unit)


@every_model
def test_dates_are_numbers(name):
    def dated(X):
        return X.assign(
            size=pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * X["size"], unit="D")
        )

    X, y = table(name)
    assert_close_to_fitted(
        name, answers(make(name).fit(dated(X), y), dated(table(name, seed=1)[0].tail(12)))
    )


@every_model
def test_constant_empty_and_patchy_columns_give_finite_answers(name):
    X, y = table(name)
    X = X.assign(one=1.0, same="x", nothing=np.nan, size=X["size"].mask(X.index % 5 == 0))
    assert np.isfinite(make(name).fit(X, y).log_density(X, y)).all()


@every_model
def test_arrays_with_domains_answer_like_frames(name):
    X, y = table(name)
    cells = X[["size", "kind"]].to_numpy()
    model = make(name).fit(cells, y.to_numpy(), domains=X["domain"].to_numpy())
    np.testing.assert_allclose(
        model.log_density(cells, y, domains=X["domain"]), fitted(name).log_density(X, y)
    )


@every_model
def test_a_loaded_source_model_is_updated_like_a_joint_fit(name, tmp_path):
    X, y = table(name)
    X["size"], own = X["size"].round().clip(-1, 1), X["domain"] == 4
    new = X.tail(12)
    make(name, new_domains="allow").fit(X[~own], y[~own]).save(tmp_path / "sources.bt")
    updated = bt.load(tmp_path / "sources.bt").update(
        X[own].drop(columns="domain"), y[own], target=4
    )
    joint = make(name).fit(X, y)
    np.testing.assert_allclose(
        answers(updated, new), answers(joint, new), atol=4 * np.sqrt(2) * 0.2 / np.sqrt(400)
    )
    assert list(updated.transfer_report().sources.index.sort_values()) == [1, 2, 3]


@every_model
def test_update_takes_a_new_target_and_survives_bad_rows(name):
    (X, y), model = table(name, seed=2), copy.copy(fitted(name))
    with pytest.raises(ValueError, match="closest known"):
        model.update(X.assign(domain=9), y)
    assert list(model.domains_) == [1, 2, 3, 4]
    model.update(X.drop(columns="domain"), y, target=9)
    assert model.transfer_report().target == model.target == 9
    assert model.transfer_report().verdict == "borrow"
    assert list(fitted(name).domains_) == [1, 2, 3, 4]


@every_model
def test_without_target_labels_sources_are_ranked_but_not_judged(name):
    X, y = table(name, sizes=(60, 60, 60, 60))
    X.loc[X["domain"] == 2, "size"] += 3
    model = make(name).fit(X, y.where(X["domain"] != 4))
    report = model.transfer_report()
    assert report.verdict == "cannot tell"
    assert report.sources["distance"].idxmax() == 2
    assert "random sample" in report.summary
    assert "weaker evidence" in str(report)
    assert len(report.tables.get("Rehearsal", ())) == 3 * model._rehearses()


@every_model
def test_it_works_in_a_pipeline_under_grid_search(name):
    X, y = table(name)
    pipeline = make_pipeline(FunctionTransformer(), make(name))
    grid = {f"{name.lower()}__random_state": [0, 1]}
    search = GridSearchCV(
        pipeline, grid, cv=bt.evaluation.TargetKFold(2, target=4), error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.5


@every_model
def test_an_update_forgets_what_earlier_predictions_worked_out(name):
    X, (new_X, new_y) = table(name)[0], table(name, seed=2)
    used = copy.copy(fitted(name))
    answers(used, X)
    new_X, new_y = (each[new_X["domain"] == 4] for each in (new_X, new_y))
    expected = answers(copy.copy(fitted(name)).update(new_X, new_y), X)
    np.testing.assert_array_equal(answers(used.update(new_X, new_y), X), expected)
