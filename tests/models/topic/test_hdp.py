import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.models.topic.hdp import hdp

SPLIT = bt.HDP.simulate(random_state=0, n_documents=100, n_words=100, n_tokens=60)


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
