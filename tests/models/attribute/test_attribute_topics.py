import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.models.attribute.attribute_topics import attribute_topics

simulate = bt.AttributeTopicModel.simulate
both = pytest.mark.parametrize("kind", [bt.AttributeTopicModel, bt.CategoryTopicModel])


def fitted(split, kind=bt.AttributeTopicModel, **options):
    return kind(**split.arguments | options, random_state=0).fit(split.X, split.y)


def log_dirichlet(values, concentrations):
    rows = zip(values, np.broadcast_to(concentrations, values.shape), strict=True)
    return sum(stats.dirichlet(concentration).logpdf(value) for value, concentration in rows)


@pytest.mark.parametrize("kappa", [None, 20.0])
def test_the_density_is_that_of_the_equations(kappa):
    rng = np.random.default_rng(0)
    totals = rng.poisson(2, (3, 5))
    shapes = [(3, 2), (2, 4), (4, 5), (3, 4)]
    A, lam, phi, pi = (rng.dirichlet([1] * columns, rows) for rows, columns in shapes)
    point, expected = {"lam": lam, "phi": phi}, log_dirichlet(lam, 0.5) + log_dirichlet(phi, 0.3)
    words = sum(np.outer(A[:, m], lam[m, k] * phi[k]) for m, k in np.ndindex(lam.shape))
    if kappa:
        point, words = point | {"pi": pi}, sum(np.outer(pi[:, k], phi[k]) for k in range(4))
        expected += log_dirichlet(pi, 20 * A @ lam + 0.02)
    model = attribute_topics(totals, pd.DataFrame(A), words=range(5), n_topics=4, kappa=kappa)
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected + (totals * np.log(words)).sum())


@both
@pytest.mark.parametrize("seed", range(3))
def test_classes_without_examples_are_recognised(kind, seed):
    split = simulate(random_state=seed, n_examples=0)
    model = fitted(split, kind)
    assert model.score(split.X_test, split.y_test) > 0.9
    assert model.log_density(split.X_test, split.y_test).mean() > np.log(1 / 4) / 2
    assert model.transfer_report().verdict == "cannot tell"


def test_each_attribute_gets_its_own_words():
    split = simulate(random_state=0, n_examples=0, n_documents=40)
    found = fitted(split).attribute_words(2).map(lambda word: int(word.removeprefix("word")) % 5)
    np.testing.assert_array_equal(found.T, [range(5)] * 2)


def test_examples_that_defy_their_attributes_correct_the_category_model_more():
    split = simulate(0.0, random_state=0, n_documents=40, n_examples=2)
    attribute, category = (
        fitted(split, kind).score(split.X_test, split.y_test)
        for kind in (bt.AttributeTopicModel, bt.CategoryTopicModel)
    )
    assert category > max(0.9, attribute + 0.1)


@both
def test_the_verdict_says_whether_new_classes_follow_their_attributes(kind):
    split = simulate(random_state=0, n_examples=4)
    table, new = split.options["attributes"], split.y_test.unique()
    misdescribed = table.rename(index=dict(zip(new, new[::-1], strict=True)))
    assert fitted(split, kind).transfer_report().verdict == "borrow"
    assert fitted(split, kind, attributes=misdescribed).transfer_report().log_bayes_factor < 0


def test_one_example_shows_a_gain_only_if_the_attributes_hold():
    related, unrelated = (
        np.mean([fitted(simulate(each, seed)).transfer_report().gain for seed in range(5)])
        for each in (1.0, 0.0)
    )
    assert related > np.log(4) / 2 > unrelated


def test_only_the_candidates_compete():
    split = simulate(random_state=0, n_examples=0)
    new, everyone = (fitted(split, candidates=each) for each in ("auto", "all"))
    assert set(new.classes_[new.predict_proba(split.X_test).any(axis=0)]) == set(split.y_test)
    assert everyone.predict_proba(split.X_test).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [([0, 0, 0, 0, 0], "'class 9'.*no attribute"), ([3, 3, 0, 0, 0], "'class 0', 'class 9'")],
)
def test_a_class_that_cannot_be_told_by_its_attributes_is_named(row, message):
    split = simulate(random_state=0)
    table = split.options["attributes"].copy()
    table.loc["class 9"] = row
    with pytest.raises(ValueError, match=message):
        fitted(split, attributes=table)
