import numpy as np
import pytest

import bayes_transfer as bt

Model = bt.ClassificationPPCA


def fit(split, rows=slice(None), **options):
    model = Model(**split.arguments | options, inference="advi", random_state=0)
    return model.fit(split.X[rows], split.y[rows])


def test_a_column_that_varies_only_in_the_target_gains_weight():
    split = Model.simulate(random_state=0)

    def effect(model):
        low, high = (model.predict_proba(split.X_test.assign(x6=each)) for each in (-1.0, 1.0))
        return np.mean(high[:, 1] - low[:, 1])

    assert effect(fit(split, split.X["domain"] == "source", new_domains="allow")) == 0
    assert effect(fit(split)) > 0.1


def verdicts(relatedness, n_target, shuffle=False):
    """The report does not use the draws, so these fits take one step."""
    found = []
    for seed in range(5):
        split = Model.simulate(relatedness, seed, n_target=n_target)
        source, y = split.X["domain"] == "source", split.y.copy()
        if shuffle:
            y[source] = np.random.default_rng(seed).permutation(y[source])
        model = Model(**split.arguments, inference=bt.ADVI(1, 2), random_state=0).fit(split.X, y)
        found.append(model.transfer_report().verdict)
    return found


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_the_verdict_needs_target_labels_that_follow_the_source():
    assert set(verdicts(1, 0)) == {"cannot tell"}
    assert set(verdicts(-1, 20)) == {"do not borrow"}
    assert verdicts(1, 20, shuffle=True).count("borrow") <= 1
    assert {"borrow"} <= set(verdicts(1, 20)) <= {"borrow", "cannot tell"}


def test_domains_with_no_column_in_common_are_refused():
    with pytest.raises(ValueError, match="no column has values in every domain"):
        fit(bt.LatentProbitClassifier.simulate(random_state=0))
