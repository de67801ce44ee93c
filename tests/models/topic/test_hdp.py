import arviz as az
import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score

import bayes_transfer as bt
from bayes_transfer.blocks.emissions import Gaussian
from bayes_transfer.models.topic.hdp import hdp

SPLIT = bt.HDP.simulate(random_state=0, n_documents=100, n_words=100, n_tokens=60)
every_emission = pytest.mark.parametrize("emission", ["gaussian", "bernoulli"])


def fitted(**options):
    return bt.HDP(**SPLIT.arguments, random_state=0, **options).fit(SPLIT.X)


def test_the_density_is_that_of_the_equations():
    rng = np.random.default_rng(0)
    counts, domain = rng.poisson(2, (3, 4)), np.array([1, 0, 1])
    model = hdp(sparse.csr_matrix(counts), domain, domains=["a", "b"], words=range(4), n_topics=3)
    pi, theta, phi = (rng.dirichlet([1] * size, rows) for rows, size in [(2, 3), (3, 3), (3, 4)])
    expected = (
        stats.gamma(2).logpdf(1.5)
        + stats.beta(1, 1.5).logpdf([0.5, 0.2]).sum()
        + stats.dirichlet(10 * np.array([0.5, 0.1, 0.4]) + 0.02).logpdf(pi.T).sum()
        + sum(stats.dirichlet(2 * pi[d] + 0.02).logpdf(theta[i]) for i, d in enumerate(domain))
        + stats.dirichlet([0.1] * 4).logpdf(phi.T).sum()
        + (counts * np.log(theta @ phi)).sum()
    )
    point = {"gamma": 1.5, "stick": [0.5, 0.2], "pi": pi, "theta": theta, "phi": phi}
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)


@pytest.mark.parametrize("cap", [15, 30, 100])
def test_the_planted_topics_are_found_whatever_the_cap(cap):
    model = fitted(n_topics=cap)
    assert 4 <= model.n_active_topics_ <= 7
    assert model.diagnostics().ok
    distances = abs(SPLIT.truth["phi"][0][:, None] - model.components_).sum(axis=2) / 2
    assert distances.min(axis=1).max() < 0.15


def test_a_topic_that_a_domain_lacks_has_no_weight_there():
    model = fitted()
    missing = (model.components_ @ SPLIT.truth["phi"][0][-1]).argmax()
    assert model.domain_weights_.loc["source 1", missing] < 0.05
    assert model.domain_weights_[missing].max() > 0.05


def test_an_empty_document_gets_its_domains_weights():
    model = fitted()
    empty = (0 * SPLIT.X_test.iloc[:3, 1:]).assign(domain=model.domains_)
    np.testing.assert_allclose(model.transform(empty), model.domain_weights_, atol=0.03)


def test_a_cap_that_binds_is_reported():
    with pytest.warns(bt.InferenceWarning, match="raise n_topics"):
        fitted(n_topics=3)


@every_emission
def test_a_rows_density_sums_over_its_component_and_skips_missing_cells(emission):
    split = bt.HDP.simulate(random_state=1, emission=emission, n_words=10)
    model = bt.HDP(**split.arguments, n_topics=8, random_state=0).fit(split.X)
    X = split.X_test.drop(columns="domain").mask(np.eye(30, 10, dtype=bool))
    means = model._shared_means
    if emission == "gaussian":
        centre, scale = split.X[X.columns].agg(["mean", "std"]).to_numpy()
        cell = stats.norm(
            centre + scale * means["phi"], scale * np.sqrt(means["variance"] + 0.01)
        ).pdf
    else:
        cell = stats.bernoulli(means["phi"]).pmf
    densities = np.nanprod(cell(X.to_numpy()[:, None]), axis=2) @ means["pi"].T
    unseen = 0.5 ** X.count(axis=1).to_numpy()
    if emission == "gaussian":
        # Evidence adds the least variance to the scale of this t, so it is left to its own test.
        standard = Gaussian.statistics((X.to_numpy() - centre) / scale)
        unseen = np.exp(Gaussian.evidence(standard) - X.notna().to_numpy() @ np.log(scale))
    densities = (90 * densities + unseen[:, None]) / 91
    np.testing.assert_allclose(model.log_density(X), np.log(densities[:, -1]), rtol=1e-6)
    expected = densities / densities.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.domain_probabilities(X), expected, rtol=1e-6)


@every_emission
def test_the_model_of_rows_has_the_likelihood_that_arviz_gets(emission):
    split = bt.HDP.simulate(random_state=1, emission=emission, n_words=10)
    model = bt.HDP(**split.arguments, n_topics=8, random_state=0).fit(split.X)
    tree, built = model.to_arviz(draws=100), model.model_
    draw = {rv: tree["posterior"][rv.name].to_numpy()[0, 0].astype(float) for rv in built.free_RVs}
    found = built["rows"].eval(draw, on_unused_input="ignore", mode="FAST_COMPILE")
    np.testing.assert_allclose(
        found - np.log(model._scale).sum(), tree["log_likelihood"]["y"][0, 0], rtol=1e-6
    )
    assert az.extract(tree, "posterior_predictive").shape[:2] == (90, 10)


@every_emission
@pytest.mark.parametrize("seed", range(2))
def test_planted_components_are_found_and_survive_saving(emission, seed, tmp_path):
    split = bt.HDP.simulate(random_state=seed, emission=emission)
    model = bt.HDP(**split.arguments, random_state=seed).fit(split.X)
    assert model.diagnostics().ok
    assert 4 <= model.n_active_topics_ <= 7
    model.save(tmp_path / "model.bt")
    found = bt.load(tmp_path / "model.bt").transform(split.X_test).argmax(axis=1)
    assert adjusted_rand_score(found, split.truth["theta"][-30:].argmax(axis=1)) > 0.9


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_gradient_engines_find_the_same_components():
    split = bt.HDP.simulate(random_state=0, emission="gaussian")
    model = bt.HDP(**split.arguments, n_topics=7, inference=bt.ADVI(steps=1000), random_state=0)
    found = model.fit(split.X).transform(split.X_test).argmax(axis=1)
    assert adjusted_rand_score(found, split.truth["theta"][-30:].argmax(axis=1)) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emission": "poisson"}, "must be one of"),
        ({"emission": "bernoulli"}, "takes 0, 1 or a missing cell"),
        ({"emission": "gaussian", "text": "word0"}, "not text"),
    ],
)
def test_input_that_does_not_suit_the_emission_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)


def test_the_rows_that_represent_a_component_belong_to_it():
    split = bt.HDP.simulate(random_state=0, emission="gaussian")
    model = bt.HDP(**split.arguments, random_state=0).fit(split.X)
    best = model.representative_documents(split.X, 1)["row"]
    assert model.transform(split.X)[best].argmax(axis=1).tolist() == list(range(len(best)))


def test_one_cloud_of_points_is_one_component():
    X = np.random.default_rng(0).normal(size=(200, 2))
    assert bt.HDP(emission="gaussian", random_state=0).fit(X).n_active_topics_ == 1
