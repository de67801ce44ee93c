import numpy as np
import pandas as pd
import pytest

from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.linear.design import Design, Tally


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "price": rng.normal(1e4, 300, 60),
            "promo": rng.random(60) < 0.3,
            "season": rng.choice(["autumn", "spring", "winter"], 60),
            "arm": ["placebo"] * 40 + ["active", "placebo"] * 10,
            "country": "Chile",
        }
    )


def encoded(table):
    schema = Schema.learn(table)
    cells = schema.read(table)
    typical, everyone = (Tally.of(schema, cells, np.arange(60) < n) for n in (40, 60))
    design = Design.learn(schema, typical, everyone, unborrowed=["arm"], with_prior=[])
    return design, design.matrix(cells, len(table))


def test_effects_predict_from_raw_columns_what_weights_predict_from_the_design(table):
    design, X = encoded(table)
    weights = np.random.default_rng(1).normal(size=X.shape[1])
    raw = pd.DataFrame(
        {
            "intercept": 1,
            "price": table["price"],
            "promo": table["promo"],
            "season[spring]": table["season"] == "spring",
            "season[winter]": table["season"] == "winter",
            "arm[active]": table["arm"] == "active",
        },
        dtype=float,
    )
    np.testing.assert_allclose(raw @ (design.to_effects() @ weights), X @ weights, atol=1e-9)


def test_a_column_that_is_not_borrowed_is_zero_at_the_sources_level(table):
    design, X = encoded(table)
    assert not X[table["arm"] == "placebo"][:, design.among(["arm"])].any()


def test_a_constant_column_is_named_and_left_out(table):
    design, _ = encoded(table)
    assert design.constant == ("country",)
    assert not design.among(["country"]).any()


def test_a_missing_cell_takes_the_mean_and_an_indicator(table):
    table.loc[3, "price"] = np.nan
    design, X = encoded(table)
    found = pd.DataFrame(X, columns=design.names)
    assert found.loc[3, "price"] == 0
    assert found["price[missing]"].idxmax() == 3
