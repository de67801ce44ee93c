import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.models.topic.sparse_hdp import sparse_multi_task_hdp


def test_the_density_sums_out_every_domains_mask():
    rng = np.random.default_rng(0)
    counts, domain = rng.poisson(2, (3, 4)), np.array([1, 0, 1])
    model = sparse_multi_task_hdp(
        sparse.csr_matrix(counts), domain, domains=["a", "b"], words=range(4), n_topics=2
    )
    nu, m, log_g = np.array([0.3, 0.8]), np.array([-1.0, 0.5]), rng.normal(-3, 1, (2, 2))
    theta, phi = rng.dirichlet([1] * 2, 3), rng.dirichlet([1] * 4, 2)
    over_masks = sum(
        np.prod(np.where(on, nu, 1 - nu) * stats.norm(np.where(on, m, -5), 0.7).pdf(log_g))
        for on in np.reshape(list(np.ndindex(2, 2, 2, 2)), (-1, 2, 2))
    )
    expected = (
        stats.beta(2.5, 1).logpdf(nu).sum()
        + stats.norm(np.log(2.5)).logpdf(m).sum()
        + np.log(over_masks)
        + sum(
            stats.dirichlet(np.exp(log_g[d]) + 0.15).logpdf(theta[i]) for i, d in enumerate(domain)
        )
        + stats.dirichlet([0.1] * 4).logpdf(phi.T).sum()
        + (counts * np.log(theta @ phi)).sum()
    )
    point = {"nu": nu, "m": m, "log_g": log_g, "theta": theta, "phi": phi}
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_light_topic_is_present_everywhere_and_a_heavy_one_only_where_it_is(seed):
    split = bt.SparseMultiTaskHDP.simulate(random_state=seed, n_documents=100)
    model = bt.SparseMultiTaskHDP(**split.arguments, random_state=seed).fit(split.X)
    light, heavy = (split.truth["phi"][2:] @ model.components_.T).argmax(axis=1)
    assert model.presence_[light].min() > 0.9
    assert model.presence_.loc["source 1", heavy] > 0.9
    assert model.presence_[heavy].drop("source 1").max() < 0.1
    assert model.weights_when_present_[heavy] > 2 * model.weights_when_present_[light]
    assert any("point estimates" in note for note in model.diagnostics().notes)
