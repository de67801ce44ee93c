import jax
import numpy as np
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.blocks.admixture_passes import Passes
from bayes_transfer.blocks.admixture_paths import PathPasses
from bayes_transfer.blocks.jax_forms import passes
from bayes_transfer.blocks.jax_forms.passes import JaxPasses

PATHS = np.array([[0, 1, 3], [0, 1, 4], [0, 2, 5]])
_rng = np.random.default_rng(0)
COUNTS = sparse.csr_matrix(_rng.poisson(1.0, (30, 9)) * (np.arange(30) % 7 > 0)[:, None], dtype="f")


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("paths", [None, PATHS])
def test_a_pass_equals_the_default_one(paths, squared):
    rng = np.random.default_rng(1)
    theta, phi = rng.random((30, 6), np.float32), rng.random((9, 6), np.float32)
    theta[::2, -1] = 0
    expected = Passes(COUNTS, 6) if paths is None else PathPasses(COUNTS, 6, True, paths)
    found = JaxPasses(COUNTS, 6, True, paths)
    for each in (expected, found):
        each.run(theta, phi, np.arange(30), squared)
    np.testing.assert_allclose(found.for_theta, expected.for_theta, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(found.for_phi, expected.for_phi, rtol=1e-4, atol=1e-7)


def test_a_fit_with_merges_equals_the_default_one_and_sends_its_tokens_three_times(monkeypatch):
    X, sent, send = bt.HDP.simulate(random_state=0).X, [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda cells: sent.append(cells) or send(cells))
    expected, found = (
        bt.HDP(n_topics=16, inference=bt.CVB(backend=each), random_state=0).fit(X)
        for each in ("numba", "jax")
    )
    # All of them, those not held out, and all again.
    assert len(sent) == 3
    assert found.diagnostics().ok
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-3)


def test_a_pass_needs_a_few_numbers_for_each_cell_and_none_for_each_cell_and_topic():
    n_cells, n_topics = 50_000_000, 100
    shapes = [((1000, n_topics), "f4")] * 2 + [((1001,), "i4"), ((n_cells,), "i4")]
    arguments = (jax.ShapeDtypeStruct(*each) for each in [*shapes, ((n_cells,), "f4")])
    memory = passes._of_admixture.lower(*arguments, True).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * 10 * n_cells


def test_what_the_backend_cannot_do_is_named():
    with pytest.raises(ValueError, match="backend must be"):
        bt.CVB(backend="cuda")
    with pytest.raises(ValueError, match="leave batch_size unset"):
        bt.HDP(inference=bt.CVB(backend="jax", batch_size=9)).fit(COUNTS)
