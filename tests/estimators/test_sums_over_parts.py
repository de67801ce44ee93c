"""What is learned from parts of a column, against the obvious calculation on the whole."""

import math

import numpy as np
import pandas as pd
import pytest

from bayes_transfer.blocks.linear.families import Normal
from bayes_transfer.blocks.linear.products import Products
from bayes_transfer.blocks.spread import Spread
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.naive_bayes.bins import FEW_VALUES, learn_edges
from bayes_transfer.estimators.shards import Shards

RNG = np.random.default_rng(0)
COLUMNS = {
    "normal": RNG.normal(size=30_000),
    "over many decades": np.exp(RNG.normal(0, 30, 5000)),
    "far from zero": 1e9 + RNG.random(5000),
    "mostly zero": RNG.exponential(size=5000) * (RNG.random(5000) < 0.3),
    "few, and close": np.sort(RNG.choice([0, 1e-9, 2e-9, 1e6], 100)),
    "just too many": RNG.choice(np.geomspace(1e-9, 1e9, FEW_VALUES + 1), 500),
    "two": np.repeat([3.0, 5.0], 20),
}
every_column = pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)


def parts_of(values):
    return np.split(values, [0, 1, len(values) // 2])


@every_column
@pytest.mark.parametrize("n_bins", [2, 5, 40])
def test_bins_are_cut_at_the_gaps_nearest_to_equal_shares(values, n_bins):
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > max(FEW_VALUES, n_bins):
        below, shares = counts.cumsum()[:-1, None] / len(values), np.arange(1, n_bins) / n_bins
        gaps = np.unique(abs(below - shares).argmin(axis=0))
    (edges,) = learn_edges(Shards([[np.sort(each)] for each in parts_of(values)]), 1, n_bins)
    np.testing.assert_array_equal(edges, distinct[gaps] + np.diff(distinct)[gaps] * 0.49731)


@every_column
def test_spreads_add_up(values):
    spread = sum(map(Spread.of, parts_of(values)), Spread())
    assert spread.sd == pytest.approx(values.std())
    assert spread.centre == pytest.approx(values.mean(), abs=1e-6 * values.std())
    assert (spread.low, spread.high) == (values.min(), values.max())
    assert spread.has_inner == (len(set(values)) > 2)


def test_sums_of_products_are_rounded_only_once():
    X, y = RNG.lognormal(0, 3, (999, 3)), RNG.normal(size=999)
    first, second, third = (
        Products.of(Normal(), X[rows], y[rows], 0 * rows, 1) for rows in np.split(np.arange(999), 3)
    )
    sites = (third + first + second).as_sites(Normal())
    assert sites.precision[0].tolist() == [[math.fsum(a * b) for a in X.T] for b in X.T]
    assert sites.shift[0].tolist() == [math.fsum(a * y) for a in X.T]


def test_too_many_values_to_gather_are_still_told_apart_as_ids_or_levels():
    def learn(repeats):
        codes = pd.DataFrame({"code": [f"c{each}" for each in range(30_000)]})
        return Schema.learn_in_parts(Shards([codes[:10_000], codes[10_000:]] * repeats))

    with pytest.warns(UserWarning, match="Left out"):
        assert learn(1).identifiers == ("code",)
    with pytest.raises(ValueError, match=r"about (29|30),\d+ levels"):
        learn(3)
