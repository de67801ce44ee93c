import numpy as np
import pytest

from bayes_transfer.estimators.factors.missing_cells import add_rows, fill_gaps
from bayes_transfer.estimators.factors.moments import Moments, Units

LOADINGS = np.array([[1.0, 1, 1, 1, 0, 0], [0, 0, 1, -1, 1, 1]])
COVARIANCE = LOADINGS.T @ LOADINGS + 0.3 * np.eye(6)


def gaussian_rows(n, rng):
    return rng.multivariate_normal(np.zeros(6), COVARIANCE, n)


def moments_of(values, domain):
    return add_rows(Moments.empty(domain.max() + 1, values.shape[1]), values, domain, 3)


@pytest.mark.parametrize("seed", range(5))
def test_rows_added_in_parts_give_the_statistics_of_all_rows(seed):
    rng = np.random.default_rng(seed)
    values, domain = 1e6 + rng.normal(size=(40, 3)), np.sort(np.arange(40) % 4)
    cut = rng.integers(1, 39)
    moments = add_rows(
        moments_of(values[:cut], domain[:cut]).widened(4), values[cut:], domain[cut:], 3
    )
    for position in range(4):
        rows = values[domain == position]
        assert moments.count[position] == 10
        assert moments.mean[position] == pytest.approx(rows.mean(axis=0), abs=1e-8)
        assert moments.scatter[position] == pytest.approx(9 * np.cov(rows.T), abs=1e-7)


def test_filling_gaps_equals_the_textbook_conditional():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((50, 6)) < 0.4, np.nan, gaussian_rows(50, rng))
    filled, doubt = fill_gaps(rows, np.linalg.inv(COVARIANCE))
    expected_doubt = np.zeros((6, 6))
    for row, result in zip(rows, filled, strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(COVARIANCE[np.ix_(seen, seen)], COVARIANCE[seen])
        assert result == pytest.approx(row[seen] @ slopes)
        expected_doubt += COVARIANCE - COVARIANCE[:, seen] @ slopes
    assert doubt == pytest.approx(expected_doubt)


def test_cells_missing_because_of_other_cells_leave_no_bias():
    rng = np.random.default_rng(0)
    values = gaussian_rows(4000, rng)
    values[values[:, 0] > 0, 1] = np.nan
    values[:, 2:][rng.random((4000, 4)) < 0.3] = np.nan
    moments = moments_of(values, np.zeros(4000, dtype=int))
    # Four standard errors, at the half of the rows that the worst column has.
    sd = np.sqrt(np.diag(COVARIANCE))
    assert moments.count[0] == pytest.approx(np.isfinite(values).mean() * 4000)
    assert (np.abs(moments.mean[0]) < 4 * sd / np.sqrt(2000)).all()
    error = moments.scatter[0] / moments.count[0] - COVARIANCE
    assert (np.abs(error) < 4 * np.outer(sd, sd) * np.sqrt(2 / 2000)).all()


def test_a_column_that_one_domain_never_measured_follows_the_others():
    rng = np.random.default_rng(0)
    domain = np.repeat([0, 1], 1000)
    values = gaussian_rows(2000, rng) + np.outer(domain, 2 * LOADINGS[0])
    values[domain == 1, 0] = np.nan
    moments = moments_of(values, domain)
    slopes = np.linalg.solve(COVARIANCE[1:, 1:], COVARIANCE[1:, 0])
    assert moments.mean[1, 0] == pytest.approx(slopes @ (2 * LOADINGS[0, 1:]), abs=0.2)
    assert moments.scatter[1, 0] / moments.count[1] == pytest.approx(COVARIANCE[0], abs=0.25)


def test_empty_rows_add_nothing():
    earlier = moments_of(gaussian_rows(20, np.random.default_rng(0)), np.zeros(20, dtype=int))
    later = add_rows(earlier, np.full((3, 6), np.nan), np.zeros(3, dtype=int), 3)
    assert later.count == earlier.count
    assert later.scatter == pytest.approx(earlier.scatter)


def test_constant_columns_are_scaled_in_their_own_units_despite_gaps():
    rng = np.random.default_rng(0)
    domain = np.arange(300) % 2
    values = np.column_stack(
        [1e9 + rng.normal(size=300), np.full(300, 0.1), 0 * domain, 6 * domain]
    )
    values[rng.random(values.shape) < 0.1] = np.nan
    units = Units.of(moments_of(values, domain))
    assert units.varies.tolist() == [True, False, False, False]
    assert units.scale == pytest.approx([np.nanstd(values[:, 0]), 0.1, 1, 3], rel=0.02)
