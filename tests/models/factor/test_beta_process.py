import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

import bayes_transfer as bt
from bayes_transfer.blocks.factor_anchors import Anchors
from bayes_transfer.estimators.factors.moments import Moments
from bayes_transfer.estimators.factors.noise import NOISE_FLOOR
from bayes_transfer.models.factor.beta_process import beta_process_factors

Model = bt.BetaProcessFactorAnalysis
SHORT = bt.NUTS(draws=250, tune=200, chains=2)
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def fit(split, **options):
    return Model(**split.arguments, **{"inference": SHORT, "random_state": 0} | options).fit(
        split.X
    )


def features(frame):
    return frame.drop(columns="domain").to_numpy()


def test_summing_out_scores_and_means_equals_the_joint_gaussian_of_all_cells():
    rng = np.random.default_rng(0)
    values, domain = rng.normal(size=(5, 3)), np.array([0, 0, 0, 0, 1])
    model = beta_process_factors(
        Moments.of_complete(values, domain, 3),
        Anchors(np.zeros((2, 3)), np.ones(2), np.ones(2), 0.1),
        alpha=3,
        domains=range(3),
        features=range(3),
    )
    point = {
        "direction": rng.normal(size=(2, 3)),
        "scale": rng.gamma(2, size=(3, 2)),
        "noise": rng.gamma(2, size=(3, 3)),
        "shift": rng.gamma(2, size=3),
    }
    expected = 0
    for d, n in enumerate([4, 1]):
        loadings = point["scale"][d, :, None] * point["direction"]
        covariance = loadings.T @ loadings + np.diag(point["noise"][d] ** 2 + NOISE_FLOOR)
        joint = np.kron(np.eye(n) + point["shift"][d] ** 2, covariance)
        expected += stats.multivariate_normal(cov=joint).logpdf(values[domain == d].ravel())
    given = {model[name]: value for name, value in point.items()}
    assert model["rows"].eval(given, mode="FAST_COMPILE") == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("n_factors", "inference"), [(6, SHORT), (10, SHORT), (10, "advi")])
def test_two_shared_factors_and_one_private_per_domain_are_recovered(n_factors, inference, seed):
    split = Model.simulate(random_state=seed, n_target=200, n_features=16)
    model = fit(split, n_factors=n_factors, inference=inference)
    status = model.transfer_report().tables["Factors"]["status"]
    assert status.value_counts().to_dict() == {"shared": 2, "private": 3, "unused": n_factors - 5}
    for domain, loadings in split.truth["loadings"].items():
        used = model.factor_usage_.loc[domain] > 0.5
        assert used.sum() == 3
        assert np.cos(subspace_angles(model.components_[used].T, loadings.T)).min() > 0.95
        shared = model.components_[status == "shared"]
        assert np.cos(subspace_angles(shared.T, loadings[:2].T)).min() > 0.95


@pytest.mark.parametrize("relatedness", [1.0, 0.0])
def test_a_small_target_beats_its_own_ppca_whether_or_not_the_sources_are_related(relatedness):
    gains = []
    for seed in range(4):
        split = Model.simulate(relatedness, seed)
        alone = PCA(3).fit(features(split.X[split.X["domain"] == "target"]))
        gains.append(fit(split).score(split.X_test) - alone.score(features(split.X_test)))
    assert np.mean(gains) > 2 * stats.sem(gains)


def test_an_unrelated_target_finds_the_sources_less_relevant():
    related, unrelated = (
        fit(Model.simulate(relatedness, 0, n_target=100)).transfer_report().sources["relevance"]
        for relatedness in (1.0, 0.0)
    )
    assert unrelated.max() < 0.2 < related.min()


def test_intervals_cover_the_true_covariances_although_the_anchors_reuse_the_data():
    shares = []
    for seed in range(12):
        split = Model.simulate(random_state=seed, n_sources=1, n_target=50, n_features=10)
        model = fit(split, n_factors=5)
        draws = model.idata_["posterior"].to_dataset().stack(sample=("chain", "draw"))
        source = draws.sel(domain="source 1").transpose("sample", ...)
        loadings = source["scale"].to_numpy()[:, :, None] * source["direction"].to_numpy()
        noise = source["noise"].to_numpy()[:, None] ** 2 * np.eye(10)
        covariance = (loadings.mT @ loadings + noise) * np.outer(*[model._units.scale] * 2)
        low, high = np.quantile(covariance, [0.05, 0.95], axis=0)
        truth = split.truth["covariance"]["source 1"]
        shares.append(np.mean((low < truth) & (truth < high)))
    assert np.mean(shares) == pytest.approx(0.9, abs=3 * stats.sem(shares))


def test_too_few_factors_warn_and_enough_do_not():
    split = Model.simulate(random_state=0)
    with pytest.warns(bt.InferenceWarning, match="raise n_factors"):
        fit(split, n_factors=2, inference="advi")
    assert "n_factors" not in str(fit(split, inference="advi").diagnostics())


def test_a_new_domain_is_predicted_like_a_target_with_no_rows():
    split = Model.simulate(random_state=0, n_sources=4, n_private=0)
    sources = split.X[split.X["domain"] != "target"]
    model = Model(target="target", new_domains="allow", inference=SHORT, random_state=0).fit(
        sources
    )
    blank = pd.DataFrame(np.nan, range(3), split.X.columns)
    sd = model.impute(blank.assign(domain=["target", "elsewhere", "source 1"]), True)[1].mean(
        axis=1
    )
    assert sd[1] == pytest.approx(sd[0], rel=0.1)
    assert sd[1] > sd[2]


def test_large_tables_get_advi_and_small_ones_nuts():
    engines = []
    for n_features in (12, 150):
        split = Model.simulate(random_state=0, n_features=n_features)
        fresh, data = Model(**split.arguments)._encoded_copy(split.X, None, None)
        engines.append(fresh._auto_engine(data).name)
    assert engines == ["nuts", "advi"]
