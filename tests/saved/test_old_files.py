"""Files that a release has saved must open, whole, for ever."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from tests.answers import output

FILES = sorted(Path(__file__).parent.glob("format-*/*.bt"))


def test_every_model_has_a_saved_file():
    assert {path.stem for path in FILES} == set(bt.catalogue().index), "run tests.saved.record"


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_gives_the_recorded_answers(path):
    model, recorded = bt.load(path), path.with_suffix(".txt")
    method = recorded.read_text().split()[1]
    answers = output(model, pd.read_csv(path.with_suffix(".csv")), method)
    # Topic weights are folded in with single precision, which differs between processors.
    np.testing.assert_allclose(answers, np.loadtxt(recorded).ravel(), rtol=1e-3, atol=1e-4)
    assert model.transfer_report().summary
    assert model.diagnostics().engine in model.engines
    assert model.priors_
    assert model.plot().has_data()
    plt.close("all")
