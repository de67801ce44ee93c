import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import bayes_transfer as bt
from bayes_transfer.estimators.factors.draws import FactorDraws

Model = bt.BetaProcessFactorAnalysis
SPLIT = Model.simulate(random_state=0, n_target=60, n_features=8)
COLUMNS = SPLIT.X.columns.drop("domain")
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def unfitted(**options):
    quick = bt.ADVI(steps=750, draws=100)
    return Model(**{"target": "target", "inference": quick, "random_state": 0} | options)


def with_gaps(frame, share, seed=0):
    hidden = np.random.default_rng(seed).random((len(frame), len(COLUMNS))) < share
    return frame[COLUMNS].mask(hidden).assign(domain=frame["domain"])


@pytest.fixture(scope="module")
def model():
    return unfitted().fit(SPLIT.X)


def test_predictions_equal_a_dense_mixture_over_draws():
    rng = np.random.default_rng(0)
    mean, direction = rng.normal(size=(5, 4)), rng.normal(size=(5, 2, 4))
    doubt, scale, noise = rng.random(5), rng.random((5, 2)), 0.1 + rng.random((5, 4))
    draws = FactorDraws(mean, doubt, direction, scale, noise)
    row = np.array([[0.3, -1.0, 2.0, np.nan]])
    densities, guesses, variances = [], [], []
    for m, c, d, s, v in zip(mean, doubt, direction, scale, noise, strict=True):
        covariance = (1 + c) * (d.T * s**2 @ d + np.diag(v))
        slopes = np.linalg.solve(covariance[:3, :3], covariance[:3, 3])
        densities.append(stats.multivariate_normal(m[:3], covariance[:3, :3]).pdf(row[0, :3]))
        guesses.append(m[3] + slopes @ (row[0, :3] - m[:3]))
        variances.append(covariance[3, 3] - slopes @ covariance[:3, 3])
    filled, sd = draws.fill(row)
    assert draws.log_density(row) == pytest.approx([np.log(np.mean(densities))])
    assert filled[0] == pytest.approx([0.3, -1, 2, np.mean(guesses)])
    assert sd[0] == pytest.approx([0, 0, 0, np.sqrt(np.mean(variances) + np.var(guesses))])


def test_plain_numbers_are_read_as_they_would_be_column_by_column(model):
    X = with_gaps(SPLIT.X_test, 0.2).assign(x0=True, x1=3).iloc[:, ::-1]
    expected = np.column_stack([each.numbers(X) for each in model._table.columns])
    np.testing.assert_array_equal(model._table.read(X), expected)


def test_an_infinite_cell_is_named_by_its_place_among_all_rows(model):
    X = SPLIT.X.assign(x1=SPLIT.X["x1"].mask(np.arange(len(SPLIT.X)) == 333, np.inf))
    with pytest.raises(ValueError, match="'x1' contains infinity, first at position 333"):
        model.transform(X)


def test_scores_times_components_rebuild_the_rows_down_to_the_noise(model):
    rows = SPLIT.X_test[COLUMNS] - SPLIT.truth["mean"]["target"]
    left = rows - model.transform(SPLIT.X_test) @ model.components_
    # The simulator's noise has sds from 0.4 to 0.7, and its signal about 1.7.
    assert np.sqrt((left**2).mean(axis=None)) < 0.7


def test_the_covariance_is_in_the_users_units(model):
    truth = SPLIT.truth["covariance"]["source 1"]
    sd = np.sqrt(np.diag(truth))
    error = model.covariance("source 1").loc[COLUMNS, COLUMNS] - truth
    assert (error.abs() < 4 * np.outer(sd, sd) * np.sqrt(2 / 200)).all(axis=None)


def test_imputation_after_fitting_with_gaps_is_calibrated_and_near_the_best_possible():
    model = unfitted().fit(with_gaps(SPLIT.X, 0.2))
    gappy = with_gaps(SPLIT.X_test, 0.2, seed=1)
    filled, sd = model.impute(gappy, return_std=True)
    hidden = gappy[COLUMNS].isna().to_numpy()
    errors = (filled[COLUMNS] - SPLIT.X_test[COLUMNS]).to_numpy()
    assert not errors[~hidden].any()
    covered = np.abs(errors[hidden]) < 1.645 * sd.to_numpy()[hidden]
    assert covered.mean() == pytest.approx(0.9, abs=4 * 0.3 / np.sqrt(hidden.sum()))
    precision = np.linalg.inv(SPLIT.truth["covariance"]["target"])
    best = sum(np.trace(np.linalg.inv(precision[np.ix_(gap, gap)])) for gap in hidden)
    assert (errors**2).sum() < 1.5 * best
    assert "missing cells" in str(model.transfer_report())


def test_imputing_keeps_the_frame_and_leaves_the_callers_alone(model):
    gappy = with_gaps(SPLIT.X_test, 0.2).iloc[:9, ::-1].assign(note="n").set_axis([7] * 9)
    before = gappy.copy()
    filled = model.impute(gappy)
    assert gappy.equals(before)
    assert filled.mask(before.isna()).equals(before)
    assert filled.notna().all(axis=None)


def test_rescaling_a_column_changes_only_its_units(model):
    def rescaled(frame):
        return frame.assign(x0=1e6 * (frame["x0"] + 3))

    other, X = unfitted().fit(rescaled(SPLIT.X)), SPLIT.X_test
    assert other.transform(rescaled(X)) == pytest.approx(model.transform(X), abs=1e-6)
    assert other.log_density(rescaled(X)) == pytest.approx(model.log_density(X) - np.log(1e6))


def test_constant_and_duplicate_columns_give_finite_answers_with_spread():
    def widened(frame):
        return frame.assign(fixed=0.1, zero=0, twin=frame["x0"])

    model = unfitted().fit(widened(SPLIT.X))
    X = widened(SPLIT.X_test)
    filled, sd = model.impute(X.assign(fixed=np.nan, twin=np.nan), return_std=True)
    assert filled["fixed"].to_numpy() == pytest.approx(0.1)
    assert (sd["fixed"] > 0).all()
    assert (filled["twin"] - X["x0"]).std() < 0.1 * X["x0"].std()
    assert np.isfinite(model.log_density(X.assign(zero=5))).all()
    assert "['fixed', 'zero']" in str(model.transfer_report())


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (5, 40)])
def test_tiny_and_wide_arrays_fit(shape):
    X = np.random.default_rng(0).normal(size=shape)
    model = unfitted(target=None, n_factors=2).fit(X)
    assert np.isfinite(model.log_density(X + 1)).all()
    assert model.transform(X).shape == (len(X), 2)
    assert model.transfer_report().summary


def test_arrays_and_sparse_matrices_give_the_answers_of_the_frame(model):
    values, domains = SPLIT.X[COLUMNS].to_numpy(), SPLIT.X["domain"].to_numpy()
    scores = unfitted().fit_transform(sparse.csr_matrix(values), domains=domains)
    assert scores == pytest.approx(model.transform(SPLIT.X))
    gappy = with_gaps(SPLIT.X_test, 0.2)[COLUMNS]
    assert model.impute(gappy.to_numpy()) == pytest.approx(model.impute(gappy).to_numpy())


def test_booleans_numeric_categories_and_dates_are_measurements():
    start = pd.Timestamp("2024-01-01", tz="Europe/Paris")
    X = SPLIT.X.assign(
        high=(SPLIT.X["x0"] > 0).astype("boolean"),
        grade=SPLIT.X["x1"].round().astype("category"),
        day=start + pd.to_timedelta(100 * SPLIT.X["x2"].round(1), unit="D"),
    )
    gappy = X.copy()
    gappy.loc[gappy.index[:30], ["high", "grade", "day"]] = None
    filled = unfitted().fit(gappy).impute(gappy)
    assert filled["day"][30:].tolist() == X["day"][30:].tolist()
    assert (filled["day"] - X["day"]).abs().max() < pd.Timedelta(days=50)
    assert filled["grade"][:30].corr(X["x1"][:30]) > 0.8
    assert filled["high"].notna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": "red"}, "'colour' must hold numbers"),
        ({"x3": np.inf}, "'x3' contains infinity"),
        ({"x3": np.nan}, r"\['x3'\] have no values"),
    ],
)
def test_unusable_columns_are_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        unfitted().fit(SPLIT.X.assign(**change))


@pytest.mark.parametrize("option", [{"n_factors": 0}, {"n_factors": 2.5}, {"alpha": -1}])
def test_impossible_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        unfitted(**option).fit(SPLIT.X)


def test_tables_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="the limit"):
        Model().fit(np.zeros((2, 2001)))
    with pytest.raises(MemoryError, match="50,000 domains"):
        Model().fit(sparse.csr_matrix((50_000, 1000)), domains=np.arange(50_000))


def test_an_id_column_is_named_and_a_lost_column_is_an_error(model):
    with pytest.warns(UserWarning, match="person"):
        named = unfitted().fit(SPLIT.X.assign(person=[f"p{i}" for i in range(len(SPLIT.X))]))
    assert named.score(SPLIT.X_test) == model.score(SPLIT.X_test)
    with pytest.raises(ValueError, match="no column 'x0'"):
        model.transform(SPLIT.X_test.drop(columns="x0"))


def test_updating_a_loaded_source_model_equals_the_joint_fit(model, tmp_path):
    in_target = SPLIT.X["domain"] == "target"
    unfitted(target=None).fit(SPLIT.X[~in_target]).save(tmp_path / "sources.bt")
    first, rest = SPLIT.X[in_target][:1], SPLIT.X[in_target][1:]
    updated = bt.load(tmp_path / "sources.bt").update(first, target="target").update(rest[COLUMNS])
    assert updated.log_density(SPLIT.X_test) == pytest.approx(model.log_density(SPLIT.X_test))


def test_it_is_a_step_of_a_pipeline():
    pipeline = make_pipeline(unfitted(), LinearRegression()).set_output(transform="pandas")
    pipeline.fit(SPLIT.X.drop(columns="x0"), SPLIT.X["x0"])
    assert pipeline[:1].transform(SPLIT.X_test).index.equals(SPLIT.X_test.index)
    assert pipeline.score(SPLIT.X.drop(columns="x0"), SPLIT.X["x0"]) > 0.3
