import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt

BOTH = pytest.mark.parametrize("preset", [bt.DAP, bt.IAP])


@BOTH
def test_unseen_classes_are_recognised_with_or_without_domains(preset):
    split = preset.simulate(random_state=0, n_examples=0, n_rows=60)
    model = preset(**split.arguments, random_state=0).fit(split.X, split.y)
    assert model.score(split.X_test, split.y_test) > 1 / 3 + 3 * 0.5 / np.sqrt(len(split.X_test))
    assert model.transfer_report().verdict == "cannot tell"

    plain = preset(attributes=split.options["attributes"].iloc[::-1], random_state=0)
    plain.fit(split.X.drop(columns="domain"), split.y)
    np.testing.assert_allclose(plain.predict_proba(split.X_test), model.predict_proba(split.X_test))
    with pytest.warns(UserWarning, match="candidates='all'"):
        assert plain.score(split.X, split.y) == 0


def test_only_direct_prediction_leaves_the_hull_of_the_seen_classes():
    # No seen class has both attributes, so in their hull the two probabilities sum to at most 1.
    table = {"neither": [0, 0], "first": [1, 0], "second": [0, 1], "both": [1, 1]}
    y = np.repeat(list(table)[:3], 40)
    X = np.random.default_rng(0).normal([table[name] for name in y], 0.2)
    direct, indirect = (
        preset(attributes=table, random_state=0).fit(X, y) for preset in (bt.DAP, bt.IAP)
    )
    assert indirect.transform(np.vstack([X, [1, 1]])).sum(axis=1).max() <= 1 + 1e-9
    assert direct.transform([[1, 1]]).sum() > 1.5
    assert direct.predict([[1, 1]]).tolist() == ["both"]


@BOTH
def test_the_pointwise_likelihood_sums_to_the_models_and_the_quick_fit_is_its_mode(preset):
    split = preset.simulate(random_state=0)
    estimator, data = preset(**split.arguments)._encoded_copy(split.X, split.y, None)
    model, mode = estimator._build(data), estimator._guess(data)["weights"]
    logp = model.compile_logp(mode="FAST_COMPILE")
    prior = model.compile_logp(model["weights"], mode="FAST_COMPILE")
    rows = estimator._label_log_likelihood(data, {"weights": mode})
    own = rows[np.arange(len(rows)), data.rows.label].sum()
    assert logp({"weights": mode}) == pytest.approx(own + prior({"weights": mode}))
    for nudge in np.random.default_rng(0).normal(0, 0.005, (10, *mode.shape)):
        assert logp({"weights": mode + nudge}) < logp({"weights": mode})


def test_the_score_is_the_product_of_the_attributes_likelihood_ratios():
    split = bt.DAP.simulate(random_state=0)
    model = bt.DAP(**split.arguments, temperature=1, candidates="all", random_state=0)
    model.fit(split.X, split.y)
    table = split.options["attributes"]
    q = (12 * table.loc[split.y].mean().to_numpy() + 1) / 14
    p = 0.98 * model.transform(split.X_test)[:, None] + 0.02 * q
    score = np.where(table, p / q, (1 - p) / (1 - q)).prod(axis=2)
    np.testing.assert_allclose(model.predict_proba(split.X_test), score / score.sum(1)[:, None])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.iloc[1:], r"\['class 01'\], which the attribute table lacks"),
        (lambda table: pd.concat([table, table[:1].set_axis(["twin"])]), "'class 01', 'twin'"),
        (lambda table: table * 2, "needs 0 or 1"),
        (lambda table: None, "attributes must describe"),
    ],
)
def test_a_faulty_table_is_refused(change, message):
    split = bt.DAP.simulate(random_state=0)
    with pytest.raises(ValueError, match=message):
        bt.DAP(attributes=change(split.options["attributes"])).fit(split.X, split.y)
