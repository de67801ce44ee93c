import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import logsumexp, softmax
from sklearn.naive_bayes import CategoricalNB, MultinomialNB

import bayes_transfer as bt
from bayes_transfer.blocks.lending import FIRST_SOURCE, Lenders

Model = bt.HierarchicalNaiveBayes
QUICK = {"inference": bt.NUTS(draws=100, tune=100, chains=2), "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def codes(X):
    return X.drop(columns="domain").apply(lambda column: column.map({"a": 0, "b": 1, "c": 2}))


def urn_log_probability(prior, cells_of_rows, tables):
    """The rows' probability, one draw at a time from Pólya's urns."""
    urn, total = prior.astype(float), 0.0
    for cell in itertools.chain(*cells_of_rows):
        total += np.log(tables.normalised(urn)[cell])
        urn[cell] += 1
    return total


def cells_of(split, domain):
    """For each of a domain's rows, its cell in the class table and in each feature's."""
    rows = split.X["domain"] == domain
    levels = codes(split.X[rows]).to_numpy()
    width = 3 * levels.shape[1]
    return [
        [c, *(2 + c * width + 3 * np.arange(len(x)) + x)]
        for c, x in zip(split.y[rows], levels, strict=True)
    ]


def potential(model, point):
    (term,) = model.replace_rvs_by_values(model.potentials)
    return model.compile_fn(
        term, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )(point)


@pytest.fixture(scope="module")
def small():
    split = Model.simulate(random_state=0, n_sources=2, n_features=2)
    return split, Model(**split.arguments, random_state=0).fit(split.X, split.y)


def test_the_mixture_equals_enumerated_urns(small):
    split, model = small
    kappa = np.array([3.0, 20.0, 0.7])
    lenders = Lenders(model._tables, model._counts, model._target)
    by_state = [
        log_prior
        + urn_log_probability(
            lenders.prior_counts(kappa, state), cells_of(split, "target"), model._tables
        )
        for state, log_prior in enumerate(lenders.log_prior)
    ]
    assert potential(model.model_, {"mu": 0.0, "kappa_log__": np.log(kappa)}) == pytest.approx(
        logsumexp(by_state)
    )
    # A source's 200 rows, capped at κ = 3, lend 200 · 3 / 203 rows to the class table.
    assert lenders.prior_counts(kappa, FIRST_SOURCE)[:2].sum() == pytest.approx(2 + 600 / 203)


def test_the_symmetric_likelihood_equals_urns(small):
    split, fitted = small
    model = Model(**split.arguments, coupling="symmetric").build(split.X, split.y)
    kappa, tables = np.array([3.0, 20.0, 0.7]), fitted._tables
    # Every stick is ½, which gives the means (½, ½) and (½, ¼, ¼).
    mean = np.array([0.5, 0.5, *[0.5, 0.25, 0.25] * 4])
    prior = kappa[tables.feature[tables.of_cell]] * mean
    expected = sum(
        urn_log_probability(prior, cells_of(split, name), tables) for name in fitted.domains_
    )
    point = {"mu": 0.0, "kappa_log__": np.log(kappa), "stick_logodds__": np.zeros(9)}
    assert potential(model, point) == pytest.approx(expected)


def test_nuts_matches_a_grid_over_kappa(small):
    _, model = small
    axis = np.linspace(-7, 14, 40)
    grid = np.array(list(itertools.product(axis, repeat=3)))
    levels = model._tables.levels
    # With mu integrated out, log κ is jointly normal.
    log_prior = stats.multivariate_normal(np.log(10 * levels), 1 + 4 * np.eye(3)).logpdf(grid)
    lenders = Lenders(model._tables, model._counts, model._target)
    weights = softmax(
        log_prior + logsumexp(lenders.log_joint(np.exp(grid), model._counts[model._target]), axis=1)
    )
    draws = np.log(model.idata_["posterior"]["kappa"].to_numpy()).reshape(-1, 3)
    error = draws.std(axis=0) / np.sqrt(model.diagnostics().summary["ess_bulk"][1:])
    assert np.all(abs(draws.mean(axis=0) - weights @ grid) < 4 * error)


def test_one_domain_is_textbook_naive_bayes():
    split = Model.simulate(random_state=0)
    sizes = np.bincount(split.y) + 1
    peer = CategoricalNB(class_prior=sizes / sizes.sum()).fit(codes(split.X), split.y)
    ours = Model(**QUICK).fit(split.X.drop(columns="domain"), split.y)
    np.testing.assert_allclose(
        ours.predict_proba(split.X_test), peer.predict_proba(codes(split.X_test))
    )


def test_a_sparse_matrix_is_word_counts():
    rng = np.random.default_rng(0)
    counts, y = sparse.csr_matrix(rng.poisson(0.5, (40, 12))), np.arange(40) % 2
    ours = Model(**QUICK).fit(counts, y).predict_proba(counts)
    np.testing.assert_allclose(ours, MultinomialNB().fit(counts, y).predict_proba(counts))


def test_text_is_one_more_feature():
    X = pd.DataFrame(
        {"note": ["good value", "bad value"] * 20, "size": 1.0, "domain": ["a"] * 38 + ["b"] * 2}
    )
    model = Model(text="note", target="b", **QUICK).fit(X, ["yes", "no"] * 20)
    assert model.predict(pd.DataFrame({"note": ["GOOD!", "so bad"], "size": 1.0})).tolist() == [
        "yes",
        "no",
    ]
    assert set(model.transfer_report().features.index) == {"note", "size"}


def one_good_among_swapped(seed):
    split = Model.simulate(random_state=seed, n_sources=8)
    swapped = ~split.X["domain"].isin(["target", "source 3"])
    return split.X, split.y.mask(swapped, 1 - split.y), split


@pytest.mark.parametrize("sources", [1, 0, -1, "one good"])
def test_borrowing_is_never_much_worse_than_the_better_baseline(sources):
    losses, good_first = [], []
    for seed in range(20):
        if sources == "one good":
            X, y, split = one_good_among_swapped(seed)
        else:
            split = Model.simulate(sources, seed)
            X, y = split.X, split.y
        model = Model(target="target", **QUICK).fit(X, y)
        own = X["domain"] == "target"
        flat = CategoricalNB(min_categories=3)
        scores = [model.log_density(split.X_test, split.y_test)]
        for rows in (own, own | True):
            flat.partial_fit(codes(X[rows]), y[rows], classes=[0, 1])
            flat.class_log_prior_ = np.log((flat.class_count_ + 1) / (flat.class_count_.sum() + 2))
            scores.append(flat.predict_log_proba(codes(split.X_test))[np.arange(200), split.y_test])
            flat = CategoricalNB(min_categories=3)
        losses.append(-np.mean(scores, axis=1))
        if sources == "one good":
            good_first.append(model.transfer_report().sources.index[0] == "source 3")
    ours, *baselines = np.mean(losses, axis=0)
    assert ours < min(baselines) + 0.04
    assert sum(good_first) >= 0.9 * len(good_first)


@pytest.mark.parametrize("coupling", ["mixture", "symmetric"])
@pytest.mark.parametrize(("relatedness", "verdict"), [(1, "borrow"), (-1, "do not borrow")])
def test_the_verdict_follows_the_relation(coupling, relatedness, verdict):
    split = Model.simulate(relatedness, random_state=0, n_target=60)
    model = Model(**split.arguments, coupling=coupling, **QUICK).fit(split.X, split.y)
    report = model.transfer_report()
    assert report.verdict == verdict
    assert ((report.sources["relevance"] > 0.5) == (relatedness > 0)).all()


def test_matching_frequencies_alone_are_not_borrowing():
    split = Model.simulate(random_state=0, n_target=100)
    is_source = split.X["domain"] != "target"
    y = split.y.mask(is_source, np.random.default_rng(0).permutation(split.y))
    report = Model(**split.arguments, **QUICK).fit(split.X, y).transfer_report()
    assert report.verdict != "borrow"
    assert report.borrowed_rows == 0


def test_repeated_columns_do_not_make_it_more_confident():
    split = Model.simulate(random_state=0)

    def temperature(copies):
        X = pd.concat([codes(split.X).add_suffix(f"_{i}") for i in range(copies)], axis=1)
        return (
            Model(**split.arguments, **QUICK)
            .fit(X.assign(domain=split.X["domain"]), split.y)
            .temperature_
        )

    assert temperature(4) == pytest.approx(temperature(2) / 2)


def test_a_missing_cell_is_summed_out():
    split = Model.simulate(random_state=0)
    whole = Model(**QUICK).fit(split.X.drop(columns="domain"), split.y)
    without = Model(**QUICK).fit(split.X.drop(columns=["domain", "x0"]), split.y)
    np.testing.assert_allclose(
        whole.predict_proba(split.X_test.assign(x0=None)), without.predict_proba(split.X_test)
    )


def test_it_beats_both_baselines_on_the_election_survey():
    losses = []
    for seed, state in enumerate(["Ohio", "Texas", "Oregon", "Iowa", "Georgia", "Maine"]):
        split = bt.datasets.load_election(state, n_target=8, random_state=seed)
        X, y = split.X.drop(columns="state"), split.y.astype("category")
        models = [
            Model(**split.arguments, **QUICK).fit(split.X, y),
            Model(**QUICK).fit(X, y.where(split.X["state"] == state)),
            Model(**QUICK).fit(X, y),
        ]
        losses.append([-model.log_density(split.X_test, split.y_test).mean() for model in models])
    ours, *baselines = np.mean(losses, axis=0)
    assert ours < min(baselines)


def test_interpolated_evidence_is_that_of_each_draw(small):
    fitted = small[1]
    lenders, counts = Lenders(fitted._tables, fitted._counts, 0), fitted._counts[0]
    kappa = np.random.default_rng(0).lognormal(3, 2.2, (300, len(fitted._tables.levels)))
    each = np.vstack([lenders.log_evidence(draw[None], counts) for draw in kappa])
    np.testing.assert_allclose(lenders.log_evidence(kappa, counts), each, atol=1e-3)
