import numpy as np
import pytest

from bayes_transfer.estimators import held_out
from bayes_transfer.estimators.verdict import report_evidence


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
