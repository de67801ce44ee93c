from bayes_transfer import demo


def test_each_model_passes_its_diagnostics_and_beats_the_target_alone(tmp_path, capsys):
    table = demo.run(tmp_path)
    sign = table["measure"].str.contains("higher").map({True: 1, False: -1})
    assert (sign * (table["transfer"] - table["target only"]) > 0).all()
    assert (table["diagnostics"] == "ok").all()
    assert {path.stem for path in tmp_path.glob("*.png")} == set(table.index)
    assert "pooled" in capsys.readouterr().out
