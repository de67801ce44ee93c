import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.stats import ortho_group

from bayes_transfer.inference.alignment import align
from bayes_transfer.inference.diagnostics import diagnose
from bayes_transfer.inference.draws import Draws
from bayes_transfer.inference.structure import Exchangeable, Structure

CHAINS, DRAWS, K = 4, 1000, 3


def components(seed=0):
    """Well-mixed draws of three well-separated components and their weights."""
    rng = np.random.default_rng(seed)
    loadings = 5 * rng.normal(size=(K, 6)) + rng.normal(size=(CHAINS, DRAWS, K, 6)) / 3
    weight = np.arange(1, K + 1) + rng.normal(size=(CHAINS, DRAWS, K)) / 10
    return xr.Dataset(
        {
            "loadings": (("chain", "draw", "k", "p"), loadings),
            "weight": (("chain", "draw", "k"), weight),
        }
    )


def judge(posterior, structure=None, **stats):
    groups = {}
    if stats:
        calm = np.zeros((CHAINS, DRAWS), dtype=bool)
        energy = np.random.default_rng(0).normal(size=calm.shape)
        stats = {"diverging": calm, "maxdepth_reached": calm, "energy": energy} | stats
        groups["sample_stats"] = xr.Dataset(
            {name: (("chain", "draw"), each) for name, each in stats.items()}
        )
    return diagnose(
        Draws(posterior, groups=groups), "nuts", structure or Structure(), list(posterior)
    )


def test_the_summary_is_arvizs():
    posterior = components()
    theirs = az.summary(posterior, round_to="none", ci_prob=0.9)
    ours = judge(posterior).summary
    np.testing.assert_allclose(ours[["r_hat", "ess_bulk"]], theirs[["r_hat", "ess_bulk"]])
    tails = az.ess(posterior, method="tail", prob=(0.05, 0.95))["weight"]
    np.testing.assert_allclose(ours["ess_tail"][-K:], tails)


@pytest.mark.parametrize("seed", range(3))
def test_chains_equal_up_to_labels_and_signs_pass_once_aligned(seed):
    posterior, rng = components(seed), np.random.default_rng(seed)
    for chain in range(1, CHAINS):
        order = np.roll(np.arange(K), chain)
        signs = rng.choice([-1, 1], (K, 1))
        posterior["loadings"][chain] = posterior["loadings"].data[chain][:, order] * signs
        posterior["weight"][chain] = posterior["weight"].data[chain][:, order]
    assert not judge(posterior).ok
    aligned = align(posterior, Exchangeable("k", by="loadings", signed=("loadings",)))
    assert judge(aligned).ok
    np.testing.assert_allclose(
        np.sort(aligned["weight"].mean(("chain", "draw"))), [1, 2, 3], atol=0.01
    )


def test_chains_equal_up_to_rotation_pass_once_aligned():
    posterior = components()[["loadings"]]
    turns = ortho_group.rvs(K, size=CHAINS, random_state=0)
    posterior["loadings"].data = turns[:, None] @ posterior["loadings"].data
    assert not judge(posterior).ok
    assert judge(align(posterior, Exchangeable("k", by="loadings", rotated=("loadings",)))).ok


def test_alignment_hides_no_real_disagreement():
    posterior = components()
    posterior["loadings"][0, :, 0] += 1
    assert not judge(align(posterior, Exchangeable("k", by="loadings", signed=("loadings",)))).ok


def test_components_swap_only_within_their_group():
    posterior = components()
    posterior["loadings"][0] = posterior["loadings"].data[0][:, [1, 0, 2]]
    assert judge(align(posterior, Exchangeable("k", "loadings", groups=(0, 0, 1)))[["loadings"]]).ok
    assert not judge(
        align(posterior, Exchangeable("k", "loadings", groups=(0, 1, 1)))[["loadings"]]
    ).ok


def test_components_that_differ_under_equal_predictions_get_a_note():
    posterior = components()
    posterior["loadings"][0] += 3
    structure = Structure(
        (Exchangeable("k", by="loadings"),), identified=lambda draws: draws[["weight"]]
    )
    result = judge(posterior, structure)
    assert result.ok
    assert "differ in loadings" in result.notes[0]


@pytest.mark.parametrize("converged", [None, True])
def test_a_nan_never_passes_even_outside_the_judged_quantities(converged):
    posterior = components()
    posterior["loadings"][0, 0, 0, 0] = np.nan
    engine = "advi" if converged else "nuts"
    result = diagnose(Draws(posterior, converged), engine, Structure(), ["weight"])
    assert "NaN" in result.problems[0]


def test_stuck_draws_and_single_chains_fail():
    assert "undefined" in judge(components() * 0).problems[0]
    assert "One chain" in judge(components().isel(chain=[0])).problems[0]


def test_slow_chains_fail_on_ess():
    slow = components().isel(draw=np.repeat(np.arange(50), 20))
    assert any("bulk ESS" in problem for problem in judge(slow).problems)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("diverging", np.eye(CHAINS, DRAWS, dtype=bool), "4 of 4000 draws were divergent"),
        ("maxdepth_reached", np.ones((CHAINS, DRAWS), dtype=bool), "tree depth"),
        ("energy", np.random.default_rng(0).normal(size=(CHAINS, DRAWS)).cumsum(axis=1), "BFMI"),
    ],
)
def test_each_trajectory_problem_is_one_sentence(name, values, message):
    (problem,) = judge(components(), **{name: values}).problems
    assert message in problem
