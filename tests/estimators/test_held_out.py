import numpy as np
import pytest
from scipy import stats

from bayes_transfer.estimators import held_out
from bayes_transfer.estimators.verdict import report_evidence


def test_leave_one_out_matches_the_closed_form_for_a_normal_mean():
    rng = np.random.default_rng(0)
    y, n_draws = rng.normal(size=12), 20_000
    means = rng.normal(y.mean(), len(y) ** -0.5, (n_draws, 1))
    log_likelihood = stats.norm.logpdf(y, means)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 11, np.sqrt(1 + 1 / 11))
    weights = np.exp(-log_likelihood)
    error = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(n_draws)
    assert (abs(held_out.leave_one_out(log_likelihood) - exact) < 4 * error).all()


def test_leave_one_out_keeps_a_score_on_which_all_draws_agree():
    np.testing.assert_allclose(held_out.leave_one_out(np.full((100, 2), -3.0)), -3)
    np.testing.assert_allclose(held_out.leave_one_out(np.full((2, 2), -3.0)), -3)


def test_no_row_is_scored_by_a_fit_that_saw_it():
    rows = np.array([7, 3, 9, 4, 1])
    scores = held_out.cross_validated(rows, 3, lambda kept, out: out + np.isin(out, kept))
    np.testing.assert_array_equal(scores, rows)


@pytest.mark.parametrize(("shift", "verdict"), [(0.5, "borrow"), (-0.5, "do not borrow")])
def test_the_verdict_follows_the_relation_and_not_the_gain(shift, verdict):
    relation = np.random.default_rng(0).normal(shift, 1, 200)
    sources = {"judged": relation, "not judged": np.empty(0)}
    report = report_evidence("t", held_out.held_out_evidence(200, np.ones(200), relation, sources))
    assert (report.verdict, report.gain) == (verdict, 1)
    assert report.sources.loc["not judged", "relevance"] == 0.5
    assert "weigh" not in str(report)
