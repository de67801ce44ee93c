import io
import subprocess
import sys

import pandas as pd
import pytest

import bayes_transfer as bt
from bayes_transfer.cli import main

FIT = ["--outcome", "use", "--domain", "district", "--target", "14"]


@pytest.fixture(scope="module")
def women():
    table = bt.datasets.contraception_table().query("district in [1, 6, 14]").head(195)
    return table.assign(use=table["use"].replace({"Y": "=yes"}))


@pytest.fixture(scope="module")
def fitted(women, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    women.to_csv(folder / "women.csv", index=False, sep=";", decimal=",")
    outputs = ["--save", str(folder / "model"), "--report", str(folder / "report.html")]
    model = ["--model", "HierarchicalNaiveBayes", "--option", "n_bins=3"]
    assert main(["fit", str(folder / "women.csv"), *FIT, *model, *outputs]) == 0
    return folder


def test_fit_saves_what_python_fits_and_writes_its_verdict(women, fitted):
    model = bt.HierarchicalNaiveBayes(domain="district", target=14, n_bins=3, random_state=0)
    X = women.drop(columns="use")
    model.fit(X, women["use"])
    assert bt.load(fitted / "model").predict_proba(X) == pytest.approx(model.predict_proba(X))
    assert f"Verdict: {model.transfer_report().verdict}" in (fitted / "report.html").read_text()


def test_predict_reads_columns_as_the_model_knows_them(women, fitted, tmp_path, capsys):
    rows = women.query("livch != '3+'")[::-9]
    untidy = rows.assign(urban=rows["urban"].str.lower(), id="007").rename(columns=str.upper)
    untidy.to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(fitted / "model"), str(tmp_path / "new.csv"), "--keep", "id"]) == 0
    output = capsys.readouterr()
    found = pd.read_csv(io.StringIO(output.out), dtype={"id": str})
    expected = bt.load(fitted / "model").predict_proba(rows)
    assert found.columns.tolist() == ["id", "prediction", "probability_=yes", "probability_N"]
    assert found.iloc[:, 2:].to_numpy() == pytest.approx(expected)
    assert set(found["prediction"]) == {"'=yes", "N"}
    assert (set(found["id"]), output.err) == ({"007"}, "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv", *FIT], "absent.csv"),
        (["fit", "women.csv", *FIT, "--target", "41"], "closest known domains"),
        (["fit", "women.csv", *FIT, "--features", "aeg"], "closest: 'age'"),
        (["fit", "women.csv", *FIT, "--features", "age,use"], "cannot also be"),
        (["fit", "women.csv", *FIT, "--outcome", "livch"], "numbers and text"),
        (["fit", "women.csv", *FIT, "--model", "Bayes"], "No model"),
        (["fit", "women.csv", *FIT, "--option", "colour=red"], "'colour'"),
        (["fit", "women.csv", *FIT, "--save", "./women.csv"], "overwrite"),
        (["fit", "women.csv", *FIT, "--report", "absent/report.html"], "folder that exists"),
        (["predict", "women.csv", "women.csv"], "women.csv"),
    ],
)
@pytest.mark.filterwarnings("ignore:Column 'livch'")
def test_an_error_is_one_line_that_names_its_cause(fitted, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(fitted)
    assert main(arguments) == 1
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert cause in line
    assert not output.out


def test_a_missing_argument_is_one_line_too(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "women.csv"])
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_models_lists_the_catalogue(capsys):
    assert main(["models"]) == 0
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split()[0] for line in lines] == bt.catalogue().index.tolist()


def test_help_imports_nothing_heavy():
    script = "from bayes_transfer.cli import main; main(['--help'])"
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-c", script], capture_output=True, text=True
    )
    assert "predict" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "pandas", "pymc", "sklearn"))


def test_a_regressor_predicts_intervals_for_the_target_by_default(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    split = bt.HierarchicalRegressor.simulate(random_state=0)
    split.X.assign(y=split.y).to_parquet("old.parquet")
    rows = split.X_test[:5].drop(columns="domain")
    rows.to_excel("new.xlsx", index=False)
    names = ["--outcome", "y", "--domain", "domain", "--target", "Target"]
    assert main(["fit", "old.parquet", *names, "--save", "model"]) == 0
    assert "HierarchicalRegressor predicts y from x0 (number)" in capsys.readouterr().out
    assert main(["predict", "model", "new.xlsx", "--prob", "0.5"]) == 0
    found, model = pd.read_csv(io.StringIO(capsys.readouterr().out)), bt.load("model")
    assert found["prediction"].to_numpy() == pytest.approx(model.predict(rows))
    assert found[["lower", "upper"]].to_numpy() == pytest.approx(model.predict_interval(rows, 0.5))
