from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.inference import gibbs
from bayes_transfer.inference.gibbs import chain, sampler
from bayes_transfer.inference.gibbs.chain import Workspace
from bayes_transfer.inference.gibbs.logistic import polya_gamma
from bayes_transfer.inference.gibbs.members import draw_members, fill_normals
from bayes_transfer.inference.gibbs.passes import RAISED, fill_table, passes_for
from bayes_transfer.inference.gibbs.reading import Factorisation
from bayes_transfer.inference.gibbs.scalars import RELAXATION
from bayes_transfer.inference.priors import with_priors
from bayes_transfer.models.prior import multi_domain_pmf, tpcf
from bayes_transfer.models.prior.shared_pmf import ROLES, shared_pmf

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
STRUCTURE = bt.Structure(roles=ROLES)


def small_data(n_factors=2, n_users=7, n_items=6, n_ratings=45, n_domains=2):
    """Domains that share users and items, and one more with no ratings."""
    rng = np.random.default_rng(0)
    user, item, domain = (rng.integers(n, size=n_ratings) for n in (n_users, n_items, n_domains))
    taste = rng.normal(size=n_users)[user] * rng.normal(size=n_items)[item]
    rating = 0.6 * taste + domain + rng.normal(0, 0.7, n_ratings)
    sizes = {"users": range(n_users), "items": range(n_items), "domains": range(n_domains + 1)}
    return user, item, domain, rating, sizes | {"n_factors": n_factors}


def small_model(*args, **options):
    *columns, sizes = small_data(*args, **options)
    return shared_pmf(*columns, np.array(sizes["items"]) % 2, **sizes)


def run(model, sweeps, seed=0):
    return gibbs.run(model, bt.Gibbs(sweeps), STRUCTURE, np.random.default_rng(seed), False)


def assert_agrees_with_nuts(model, structure, monkeypatch, sweeps=8000):
    """The first two moments of every variable, within their Monte Carlo errors."""
    monkeypatch.setattr(sampler, "MANY_DRAWS", sweeps)
    rng = np.random.default_rng(0)
    by_gibbs = gibbs.run(model, bt.Gibbs(sweeps), structure, rng, False).posterior
    settings = bt.NUTS(draws=3 * sweeps // 8, chains=2, target_accept=0.95)
    by_nuts = bt.fit_model(model, settings, random_state=0).idata["posterior"]

    def mean_and_error(draws, power):
        values = np.moveaxis(draws.to_numpy().reshape(*draws.shape[:2], -1), -1, 0) ** power
        return values.mean(axis=(1, 2)), array_stats.mcse(values.astype(float), method="mean")

    scores = []
    for name in by_gibbs:
        for power in (1, 2):
            (ours, error), (theirs, other) = (
                mean_and_error(each[name], power) for each in (by_gibbs, by_nuts)
            )
            scores.extend((ours - theirs) / np.hypot(error, other))
    assert np.abs(scores).max() < 4.5
    assert np.std(scores) < 1.4


def test_it_agrees_with_nuts_under_replaced_priors(monkeypatch):
    priors = {
        "s": pm.Gamma.dist([3.0, 2.0], [5.0, 8.0]),
        "mu_u": pm.Normal.dist([0.3, -0.1], [0.2, 0.4]),
        "mu_v": pm.Normal.dist(0.4, 0.6),
        "m": pm.Normal.dist(0.5, 0.4),
        "tau_b": pm.Uniform.dist(0.1, 0.6),
        "sigma": pm.InverseGamma.dist(6, 4),
    }
    # These few members get the steps that are meant for many; the other tests' get slices.
    monkeypatch.setattr(chain, "_FEW_MEMBERS", 0)
    monkeypatch.setattr(chain, "_REACH", 3.0)
    assert_agrees_with_nuts(with_priors(small_model(), priors), STRUCTURE, monkeypatch)


def test_it_agrees_with_nuts_on_tempered_ratings_likes_and_clicks(monkeypatch):
    user, item, domain, rating, sizes = small_data(n_domains=4, n_ratings=90)
    feedback = np.array(["ratings", "binary", "implicit", "ratings", "binary"])
    rating = np.where(feedback[domain] == "ratings", rating, rating > domain)
    by_domain = feedback, np.array([1, 0.6, 1, 0.4, 1])
    model = tpcf.tpcf(user, item, domain, rating, np.arange(6) % 2, *by_domain, **sizes)
    assert_agrees_with_nuts(model, bt.Structure(roles=tpcf.ROLES), monkeypatch)


def test_it_agrees_with_nuts_on_correlated_domains(monkeypatch):
    user, item, domain, rating, sizes = small_data(n_items=3)
    rating += np.linspace(-1, 1, 7)[user]
    sizes["items"] = range(6)
    model = multi_domain_pmf.multi_domain_pmf(user, item + 3 * domain, domain, rating, **sizes)
    assert_agrees_with_nuts(model, bt.Structure(roles=multi_domain_pmf.ROLES), monkeypatch, 2400)


@pytest.mark.parametrize(("shape", "tilt"), [(1, 0), (1, 2), (1, -9), (0.2, 1), (3, 30)])
def test_polya_gamma_draws_have_the_laplace_transform_that_makes_a_logistic(shape, tilt):
    rng = np.random.default_rng(0)
    draws = np.array([polya_gamma(float(shape), float(tilt), rng) for _ in range(10_000)])
    for other in (1.0, 3.0, 6.0):
        terms = np.exp(-draws * other**2 / 2)
        exact = (np.cosh(tilt / 2) / np.cosh(np.hypot(tilt, other) / 2)) ** shape
        assert abs(terms.mean() - exact) < 4 * stats.sem(terms)


def test_tabulated_normals_are_normal():
    normals = np.empty((4, 25_000), np.float32)
    fill_normals(normals, np.random.default_rng(0))
    assert stats.kstest(normals.ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(normals.ravel()[1:], normals.ravel()[:-1])[0, 1]) < 4 / 100_000**0.5


@pytest.mark.parametrize("n_factors", [0, 3, 17])
def test_a_half_sweep_matches_dense_algebra(n_factors):
    rng = np.random.default_rng(n_factors)
    model = small_model(n_factors, n_items=70, n_ratings=300)
    problem = Factorisation.read(model, ROLES)
    start = {
        name: rng.uniform(0.2, 1, problem.shapes[role]) for role, name in problem.names.items()
    }
    users, items, domains = problem.state(start)
    users.weight[:] = start["w"]
    own, other = Workspace(items, problem.item_cells), Workspace(users, problem.user_cells)
    rng.standard_normal(dtype=np.float32, out=own.normals)
    u, v = (
        (side.mean[:, side.groups.repeat(np.diff(side.runs).astype(int))] + side.deviation).T
        for side in (users, items)
    )
    before = items.deviation.astype(float)

    fill_table(items, own.table)
    fill_table(users, other.table)
    sums = own.slope, own.curvature
    own.slope[:] = own.curvature[:] = 7
    passes_for(own.table.shape[1])[0](own.cells, own.table, other.table, domains, *sums)
    draw_members(items, *sums, own.normals, own.give, RELAXATION)

    names = ("user_index", "item_index", "domain_index", "rating")
    i, j, d, rating = (model[name].get_value() for name in names)
    design = np.column_stack([np.ones(len(i)), u[i, 1:]])
    error = rating - domains.intercept[d] - u[i, 0] - (design * v[j]).sum(axis=1)
    for item in range(70):
        weighted = design.T * (j == item) * users.weight[i] / domains.noise[d] ** 2
        curvature = weighted @ design
        precision = curvature + np.diag(items.scale**-2 + (RAISED - 1) * np.diag(curvature))
        to_mean = np.linalg.solve(precision, weighted @ error - before[:, item] / items.scale**2)
        noise = np.linalg.solve(np.linalg.cholesky(precision).T, own.normals[:, item])
        step = (1 - RELAXATION) * to_mean + np.sqrt(1 - RELAXATION**2) * noise
        np.testing.assert_allclose(items.deviation[:, item], before[:, item] + step, atol=2e-3)
        covariance = np.linalg.inv(precision)[0]
        give = covariance / covariance[0]
        np.testing.assert_allclose(own.give[:, item], give, atol=2e-3)
        slope = weighted @ (error - design @ step)
        slope[0] += give[1:] @ (slope - (before[:, item] + step) / items.scale**2)[1:]
        np.testing.assert_allclose(own.slope[:, item], slope, atol=0.05)
        bend = 1 / covariance[0] - items.scale[0] ** -2
        np.testing.assert_allclose(own.curvature[0, 0, item], bend, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("mu_u", pm.Laplace.dist(0, 1)),
        ("z_u", pm.Normal.dist(0, 2)),
        ("w", pm.Gamma.dist(2, 2)),
        ("w", pm.LogNormal.dist()),
        ("tau_a", pm.Uniform.dist(1, 1.0001)),
        ("tau_a", pm.HalfNormal.dist(pm.Exponential.dist(1))),
    ],
)
def test_a_prior_that_it_cannot_honour_is_refused_by_name(name, prior):
    with pytest.raises(gibbs.UnsupportedModel, match=f"'{name}'.*inference='nuts'"):
        run(with_priors(small_model(), {name: prior}), 2)


def test_a_model_that_is_not_what_its_roles_say_is_refused():
    swapped = replace(STRUCTURE, roles=ROLES | {"z_a": "user_weight", "w": "user_bias"})
    crossed = replace(STRUCTURE, roles=ROLES | {"tau_a": ROLES["tau_b"], "tau_b": ROLES["tau_a"]})
    with small_model() as tilted:
        pm.Potential("tilt", -tilted["tau_a"])
    for model, structure, reason in [
        (small_model(), None, "roles lacks"),
        (small_model(), swapped, "Normal prior on 'w'"),
        (small_model(), crossed, "not the factorisation"),
        (tilted, STRUCTURE, "no Potential"),
    ]:
        with pytest.raises(ValueError, match=reason):
            bt.fit_model(model, "gibbs", structure=structure)


def test_an_extension_that_is_not_what_its_roles_say_is_refused():
    *columns, sizes = small_data()
    tempered = tpcf.tpcf(
        *columns, np.zeros(6, int), np.full(3, "ratings"), np.full(3, 0.5), **sizes
    )
    with pytest.raises(ValueError, match="not the factorisation"):
        bt.fit_model(tempered, "gibbs", structure=bt.Structure(roles=ROLES | {"rating": "rating"}))
    correlated = multi_domain_pmf.multi_domain_pmf(*columns, **sizes)
    tighter = with_priors(correlated, {"diagonal": pm.Gamma.dist(20, 0.5)})
    with pytest.raises(ValueError, match=r"ChiSquared.*'diagonal'"):
        bt.fit_model(tighter, "gibbs", structure=bt.Structure(roles=multi_domain_pmf.ROLES))


def test_an_index_outside_its_dim_never_reaches_the_kernels():
    model = small_model()
    model.set_data("item_index", model["item_index"].get_value() + 1)
    with pytest.raises(ValueError, match="outside its dim"):
        run(model, 2)


def test_kept_draws_stay_evenly_spaced_in_fixed_room():
    kept = sampler.Thinned({"x": ()}, chains=1, room=5, stride=1)
    for first in range(1, 41, 8):
        kept.extend({"x": np.arange(first, first + 8)[None]}, 8)
    assert kept.draws()["x"].tolist() == [[8, 16, 24, 32, 40]]


def test_a_large_model_keeps_a_bounded_number_of_values(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_NUMBERS_KEPT", 2000)
    kept = run(small_model(), 200).posterior
    assert 1000 < sum(each[0].size for each in kept.values()) <= 2000


def test_every_sweep_is_judged_though_few_are_kept(monkeypatch):
    monkeypatch.setattr(sampler, "MANY_DRAWS", 10)
    draws = run(small_model(), 81)
    judged = draws.groups["identified"]
    assert (draws.posterior.sizes["draw"], judged.sizes["draw"]) == (8, 61)
    np.testing.assert_array_equal(draws.posterior["tau_a"], judged["tau_a"][:, 6::7])


@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_a_run_too_short_to_judge_gives_draws_and_fails(sweeps):
    fit = bt.fit_model(small_model(), bt.Gibbs(sweeps), structure=STRUCTURE)
    assert np.isfinite(fit.idata["posterior"]["z_v"]).all()
    assert not fit.diagnostics.ok


def test_a_request_beyond_the_memory_is_refused():
    with pytest.raises(MemoryError, match="fewer factors or chains"):
        bt.fit_model(small_model(n_items=10**5), bt.Gibbs(chains=10**4), structure=STRUCTURE)
