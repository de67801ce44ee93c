import pytest

import bayes_transfer as bt

QUICK = bt.NUTS(draws=100, tune=100, chains=1)
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def test_each_setting_gives_what_a_fit_with_it_does(make_sites):
    X, y = make_sites(n_target=4)
    model = bt.HierarchicalRegressor(target="t", inference=QUICK, random_state=3)
    found = bt.sensitivity(model, X, y, vary={"robust_weight": [0.1, 0.999]})
    assert not hasattr(model, "idata_")
    assert found.table["borrowed_rows"].is_monotonic_decreasing
    model.set_params(robust_weight=0.999).fit(X, y)
    effects, predictions = (
        frame.query("robust_weight == 0.999") for frame in (found.effects, found.predictions)
    )
    assert effects["mean"].tolist() == pytest.approx(model.effects()["mean"].tolist())
    assert predictions["mean"].tolist() == pytest.approx(model.predict(X[-4:]))
    assert [ax.get_title() for ax in found.plot(["p"])][1:] == ["mean prediction", "effect of p"]


def test_a_model_without_effects_is_varied_over_a_grid(make_sites):
    X, y = make_sites(classes=True)
    model = bt.HierarchicalNaiveBayes(target="t", inference=QUICK)
    found = bt.sensitivity(
        model, X, y, vary={"n_bins": [2, 3], "temperature": [1, 0.5]}, X_new=X[:1]
    )
    assert found.table[["n_bins", "temperature"]].to_numpy().tolist() == [
        [2, 1],
        [2, 0.5],
        [3, 1],
        [3, 0.5],
    ]
    assert found.predictions["probability_yes"].tolist() == found.table["mean_prediction"].tolist()
    assert found.effects.empty
    assert len(found.plot()) == 2


@pytest.mark.parametrize(
    ("vary", "cause"),
    [({}, "lists"), ({"borrowing": "power"}, "lists"), ({"robust": [1]}, "robust")],
)
def test_bad_grids_are_refused(make_sites, vary, cause):
    with pytest.raises(ValueError, match=cause):
        bt.sensitivity(bt.HierarchicalRegressor(target="t"), *make_sites(), vary=vary)
