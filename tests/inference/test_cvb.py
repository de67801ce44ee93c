import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, sparse, stats
from scipy.special import digamma, softmax

import bayes_transfer as bt
from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.inference import cvb
from bayes_transfer.inference.cvb import factors, sweeps
from bayes_transfer.inference.cvb.loops import merging_changes, tables_per_weight

D, K, V = 60, 3, 12
_rng = np.random.default_rng(0)
PHI = np.kron(np.eye(K), np.ones(V // K)) * 0.22 + 0.01
THETA = _rng.dirichlet([0.5] * K, D)
COUNTS = _rng.multinomial(40, THETA @ PHI)
ROW, COLUMN = COUNTS.nonzero()
N = COUNTS[ROW, COLUMN]
TIGHT = bt.CVB(tolerance=1e-5)


def block(theta, phi):
    pm.Potential("words", admixture(theta, phi, COUNTS))


def lda(likelihood=block):
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full(K, 0.5), shape=(D, K))
        # This prior tells the topics apart, so fits can be compared entry by entry.
        likelihood(theta, pm.Dirichlet("phi", 0.5 + 20 * PHI))
    return model


def fit(model, settings=TIGHT, **keywords):
    return bt.fit_model(model, settings, random_state=0, **keywords)


def parameters(model, settings=TIGHT, **keywords):
    return fit(model, settings, **keywords).idata["variational"].to_dataset()


def test_it_follows_the_rule_written_out_in_dense_numpy():
    start = {"theta": THETA + 0.1, "phi": PHI + 0.1}
    points, priors = list(start.values()), [0.5, 0.5 + 20 * PHI]
    counts, own = [0, 0], [0, 0]
    for sweep in range(8):
        theta, phi = (each / each.sum(axis=1, keepdims=True) for each in points)
        shares = theta[:, :, None] * phi / (theta @ phi)[:, None]
        for side, axis in enumerate((2, 0)):
            new = (COUNTS[:, None] * shares).sum(axis)
            if sweep % sweeps.REFRESH_EVERY == 1:
                own[side] = np.minimum((COUNTS[:, None] * shares**2).sum(axis) / new**2, 1)
            ahead = np.maximum(new + sweeps.MOMENTUM * (sweep > 1) * (new - counts[side]), new / 4)
            points[side], counts[side] = priors[side] + (1 - own[side]) * ahead, new
    with pytest.warns(bt.InferenceWarning, match="not converged"):
        found = parameters(lda(), bt.CVB(sweeps=8), structure=bt.Structure(start=lambda _: start))
    np.testing.assert_allclose(found["theta"], priors[0] + counts[0], rtol=1e-3)
    np.testing.assert_allclose(found["phi"], priors[1] + counts[1], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_its_means_agree_with_nuts_and_its_spread_is_narrower():
    start = bt.Structure(start=lambda _: {"theta": np.full((D, K), 1 / K), "phi": PHI})
    settings = bt.NUTS(draws=400, tune=300, chains=2)
    exact = fit(lda(), settings, structure=start).idata["posterior"]
    approximate = fit(lda(), structure=start).idata["posterior"]
    for name in ("theta", "phi"):
        sd = exact[name].std(("chain", "draw"))
        errors = (
            approximate[name].mean(("chain", "draw")) - exact[name].mean(("chain", "draw"))
        ) / sd
        # cvb is an approximation: the claim is that its bias is small beside the posterior sd.
        assert np.sqrt((errors**2).mean()) < 0.5
        assert 0.5 < (approximate[name].std(("chain", "draw")) / sd).mean() < 1


PLAIN = {
    "gathered rows": lambda t, p: (N * pt.log((t[ROW] * p.T[COLUMN]).sum(axis=1))).sum(),
    "gathered columns": lambda t, p: pt.log((p[:, COLUMN] * t[ROW].T).sum(axis=0)) * N,
    "indexed product": lambda t, p: pt.dot(N, pt.log((t @ p)[ROW, COLUMN] + 1e-12)),
    "dense": lambda t, p: (COUNTS * pt.log(pt.dot(t, p))).sum(),
    "scaled blocks": lambda t, p: 0.5 * admixture(t, p, COUNTS) + admixture(t, p, COUNTS / 2),
}


@pytest.mark.parametrize("form", [*PLAIN, "Multinomial", "Categorical"])
def test_an_admixture_in_plain_pytensor_gets_the_same_kernel(form):
    def likelihood(theta, phi):
        if form == "Multinomial":
            pm.Multinomial("words", 40, theta @ phi, observed=COUNTS)
        elif form == "Categorical":
            pm.Categorical("words", theta[ROW.repeat(N)] @ phi, observed=COLUMN.repeat(N))
        else:
            pm.Potential("words", PLAIN[form](theta, phi))

    found = fit(lda(likelihood))
    assert not any("fused" in note for note in found.diagnostics.notes)
    expected = parameters(lda())["theta"]
    assert abs(found.idata["variational"]["theta"] - expected).mean() < 0.01


def test_a_conjugate_model_is_exact_and_its_draws_have_the_right_moments():
    with pm.Model() as model:
        p = pm.Dirichlet("p", [0.02, 1, 2])
        s = pm.Beta("s", 2, 3)
        pm.Deterministic("both", p * s)
        pm.Categorical("y", p, observed=[1, 1, 2])
        pm.Potential("coins", 4 * pt.log(s) + 7 * pt.log(1 - s))
    idata = fit(model, bt.CVB(draws=4000)).idata
    np.testing.assert_allclose(idata["variational"]["p"], [0.02, 3, 3], rtol=1e-5)
    np.testing.assert_allclose(idata["variational"]["s"], [6, 10], rtol=1e-5)
    both = idata["posterior"]["both"].to_numpy()[0]
    expected = np.array([0.02, 3, 3]) / 6.02 * 6 / 16
    assert (abs(both.mean(axis=0) - expected) < 4 * both.std(axis=0) / np.sqrt(4000)).all()


def test_a_mixture_of_documents_reaches_its_fixed_point():
    with pm.Model() as model:
        weights, phi = pm.Dirichlet("weights", np.ones(K)), pm.Dirichlet("phi", 0.5 + 20 * PHI)
        by_cluster = pt.log(weights) + COUNTS @ pt.log(phi).T
        pm.Potential("words", pt.logsumexp(by_cluster, axis=1))
    found = parameters(model)
    means = cvb.means(found)
    members = softmax(np.log(means["weights"]) + COUNTS @ np.log(means["phi"]).T, axis=1)
    np.testing.assert_allclose(found["phi"], 0.5 + 20 * PHI + members.T @ COUNTS, rtol=0.01)


def test_a_switch_finds_each_documents_share_of_background_words():
    share = np.linspace(0.1, 0.9, D)[:, None]
    counts = np.random.default_rng(1).multinomial(400, share * PHI[2] + (1 - share) * PHI[0])
    with pm.Model() as model:
        s = pm.Beta("s", 1, 1, shape=D)
        weights = pt.concatenate([s[:, None], 1 - s[:, None]], axis=1)
        pm.Potential("words", admixture(weights, PHI[[2, 0]], counts))
    error = cvb.means(parameters(model))["s"] - share[:, 0]
    assert abs(error).max() < 4 * 0.5 / np.sqrt(400)


def test_parents_learn_the_mean_and_the_concentration_of_their_children():
    rng = np.random.default_rng(2)
    centre = np.array([0.6, 0.3, 0.1])
    counts = rng.multinomial(200, rng.dirichlet(4 * centre, 1000) @ PHI)
    with pm.Model() as model:
        parent = pm.Gamma("strength", 1, 0.1) * pm.Dirichlet("centre", np.ones(K))
        pm.Potential(
            "words", admixture(pm.Dirichlet("theta", parent, shape=(1000, K)), PHI, counts)
        )
    means = cvb.means(parameters(model))
    np.testing.assert_allclose(means["centre"], centre, atol=0.03)
    assert means["strength"] == pytest.approx(4, rel=0.25)


def test_tables_per_group_equal_one_admixture_for_each_group():
    group = np.arange(D) % 2

    def grouped(theta, phi):
        own = pm.Dirichlet("own", np.ones((2, K, V)))
        pm.Potential("words", admixture(theta, 0.7 * phi + 0.3 * own, COUNTS, group))

    def looped(theta, phi):
        own = pm.Dirichlet("own", np.ones((2, K, V)))
        for g in range(2):
            both = pt.einsum("m,mkw->kw", [0.7, 0.3], pt.stack([phi, own[g]]))
            pm.Potential(f"words {g}", admixture(theta[g::2], both, COUNTS[g::2]))

    for name, found in parameters(lda(grouped)).items():
        np.testing.assert_allclose(found, parameters(lda(looped))[name], rtol=0.01)


def test_own_shares_are_exact_for_a_variable_that_several_groups_share():
    group = np.arange(D) % 2

    def grouped(theta, phi):
        pm.Potential("words", admixture(theta, 0.5 * pt.stack([phi, phi]), COUNTS, group))

    np.testing.assert_allclose(parameters(lda(grouped))["phi"], parameters(lda())["phi"], rtol=1e-3)


def test_a_gathered_prior_equals_the_dense_one():
    group = np.arange(D) % 4

    def model(spread):
        with pm.Model() as built:
            table = pm.LogNormal("scale", shape=(4, 1)) * pm.Dirichlet("pi", np.ones((4, K)))
            block(pm.Dirichlet("theta", spread(table)), PHI)
        return built

    dense = parameters(model(lambda table: np.eye(4)[group] @ table))
    for name, found in parameters(model(lambda table: table[group])).items():
        np.testing.assert_allclose(found, dense[name], rtol=0.01)


def test_a_child_with_one_entry_is_certain():
    with pm.Model() as model:
        phi = pm.Dirichlet("phi", 2 * pm.Dirichlet("base", [1.0]), shape=(K, 1))
        pm.Potential("words", admixture(THETA, phi, COUNTS[:, :1]))
    np.testing.assert_allclose(cvb.means(parameters(model))["phi"], 1)


def test_points_reach_the_mode_of_the_unconstrained_posterior():
    y = np.random.default_rng(3).normal(300, 20, 12)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1000), pm.Gamma("sigma", 2, 0.1), observed=y)

    def loss(mu, log_sigma):
        priors = stats.norm(0, 1000).logpdf(mu) + stats.gamma(2, 0, 10).logpdf(np.exp(log_sigma))
        return -(priors + log_sigma + stats.norm(mu, np.exp(log_sigma)).logpdf(y).sum())

    mu, log_sigma = optimize.minimize(lambda x: loss(*x), [y.mean(), 3]).x
    found = fit(model)
    np.testing.assert_allclose(found.idata["posterior"]["mu"], mu, rtol=1e-3)
    np.testing.assert_allclose(found.idata["posterior"]["sigma"], np.exp(log_sigma), rtol=1e-3)
    assert "['mu', 'sigma'] are point estimates" in found.diagnostics.notes[0]


def test_a_point_in_a_concentration_maximises_the_dirichlet_multinomial():
    rng = np.random.default_rng(4)
    counts = rng.multinomial(200, rng.dirichlet([6, 3, 2], 200))
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", pm.LogNormal("a", shape=K), shape=counts.shape)
        pm.Multinomial("counts", 200, theta, observed=counts)

    def loss(log_a):
        return (
            log_a @ log_a / 2 - stats.dirichlet_multinomial(np.exp(log_a), 200).logpmf(counts).sum()
        )

    expected = np.exp(optimize.minimize(loss, np.zeros(K)).x)
    np.testing.assert_allclose(parameters(model, bt.CVB())["a"], expected, rtol=0.03)


@pytest.mark.parametrize("batch_size", [None, 20])
def test_points_in_an_admixture_get_the_kernels_gradient(batch_size):
    with pm.Model() as model:
        logits = pm.Normal("logits", np.log(PHI), 1)
        block(THETA, pt.special.softmax(logits, axis=1))
    logits = parameters(model, bt.CVB(tolerance=1e-4, batch_size=batch_size))["logits"].to_numpy()
    phi = softmax(logits, axis=1)
    counts = phi * (THETA.T @ (COUNTS / (THETA @ phi)))
    expected = phi * counts.sum(axis=1, keepdims=True)
    newton_step = (counts - expected - (logits - np.log(PHI))) / (1 + expected)
    assert abs(newton_step).max() < 2e-3


def test_a_beta_counts_the_points_that_its_mixture_draws():
    y = np.repeat([-5.0, 5.0], [30, 10])
    with pm.Model() as model:
        share = pm.Beta("share", 1, 1)
        x = pm.NormalMixture("x", pt.stack([1 - share, share]), [-5, 5], 1, shape=40)
        pm.Normal("y", x, 0.1, observed=y)
    np.testing.assert_allclose(parameters(model)["share"], [11, 31], rtol=1e-3)


@pytest.mark.parametrize("chance", [0.003, 0.1, 0.5, 1])
def test_expected_tables_match_the_sum_over_every_count(chance):
    prior, tokens = np.meshgrid(np.geomspace(0.01, 30, 10), [1, 2, 5, 20, 400])
    n = np.arange(401)[:, None, None]
    exact = (stats.binom(tokens, chance).pmf(n) * (digamma(prior + n) - digamma(prior))).sum(axis=0)
    table, counts, own = np.float32([prior, tokens * chance, 1 / tokens])
    found = tables_per_weight(table, np.arange(5), counts, own)[0]
    np.testing.assert_allclose(found, exact, rtol=0.03)


def test_minibatches_reach_the_same_topics():
    whole = cvb.means(parameters(lda()))["phi"]
    batched = cvb.means(parameters(lda(), bt.CVB(batch_size=15)))["phi"]
    np.testing.assert_allclose(batched, whole, atol=0.01)


def test_folding_in_the_training_documents_gives_their_weights_again():
    means = cvb.means(parameters(lda()))
    np.testing.assert_allclose(
        cvb.fold_in(lda(), {"phi": means["phi"]})["theta"], means["theta"], atol=0.01
    )


def test_the_number_of_cores_changes_no_bit(monkeypatch):
    fits = []
    for cores in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", cores)
        fits.append(fit(lda()).idata)
    assert fits[0].equals(fits[1])


def test_stepping_by_pieces_changes_no_bit(monkeypatch):
    whole = parameters(lda())
    monkeypatch.setattr(factors, "_ENTRIES_PER_PIECE", 7 * K)
    assert parameters(lda()).equals(whole)


def test_the_cost_of_a_merge_equals_that_of_the_merged_model():
    pairs, shares, cells = (
        np.array([[0, 1], [1, 2]]),
        np.float32([0.3, 0.6]),
        sparse.csr_matrix(COUNTS),
    )
    operands = np.float32(THETA), np.float32(PHI.T.copy())
    found = merging_changes(
        *operands, cells.indptr, cells.indices, np.float32(cells.data), pairs, shares
    )
    for pair, share, (change, variance) in zip(pairs, shares, found.T, strict=True):
        merged = PHI.copy()
        merged[pair] = [share, 1 - share] @ PHI[pair]
        logs = np.log(THETA @ merged / (THETA @ PHI))
        assert change == pytest.approx((COUNTS * logs).sum(), rel=1e-4)
        assert variance == pytest.approx((COUNTS * logs**2).sum(), rel=1e-4)


MISFITS = {
    "is discrete": lambda t, p: pm.Bernoulli("z", 0.5),
    "prior of 'mu' applies": lambda t, p: pm.Normal("mu", t[0, 0]),
    "likelihood 'y' applies": lambda t, p: pm.Normal("y", t[0, 0], observed=0.3),
    "applies sub": lambda t, p: pm.Potential("words", pt.log(1 - t)),
    "applies true_div": lambda t, p: block(t / t.sum(axis=1, keepdims=True), p),
    "applies mul": lambda t, p: pm.Potential("words", -2.0 * pt.log(t)),
    "sum of logs": lambda t, p: pm.Potential("words", t[:, 0].sum()),
    "total concentration": lambda t, p: pm.Dirichlet("child", p[0, :2]),
    "for counts of shape": lambda t, p: block(t[1:], p),
    "probability zero": lambda t, p: block(t, p * (np.arange(V) > 0)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("message", MISFITS)
def test_a_model_of_another_form_is_refused(message):
    with pytest.raises(ValueError, match=f"(?i){message}"):
        fit(lda(MISFITS[message]))


def test_a_model_too_large_for_memory_is_refused():
    with pm.Model() as model:
        pm.Dirichlet("theta", np.ones(1000), shape=(10**10, 1000))
    with pytest.raises(MemoryError, match="fewer topics"):
        fit(model)
