import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_transfer as bt

BRIEF = bt.NUTS(draws=20, tune=30, chains=1)
TAKES_ARRAYS = bt.catalogue().query("data in ['table', 'measurements']").index
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def exceptions(model):
    if model.data_kind == "measurements":
        return {"check_dtype_object": "A cell that holds a dict raises TypeError in other words."}
    return {}


@parametrize_with_checks(
    [getattr(bt, name)(inference=BRIEF) for name in TAKES_ARRAYS],
    expected_failed_checks=exceptions,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
