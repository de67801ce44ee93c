import numpy as np
import pandas as pd
import pytest

from bayes_transfer.estimators.attributes import attribute_table, plot_attributes, require_binary

TABLE = pd.DataFrame({"hooves": [1, 0, 1], "stripes": [1, 1, 0]}, ["zebra", "tiger", "horse"])


@pytest.mark.parametrize(
    "form",
    [
        TABLE.iloc[::-1].astype(bool),
        TABLE.convert_dtypes(),
        TABLE.to_dict("index"),
        {"zebra": {"hooves": 1, "stripes": 1}, "tiger": {"stripes": True}, "horse": {"hooves": 1}},
        {"zebra": ["stripes", "hooves"], "tiger": ("stripes",), "horse": {"hooves"}},
        {"zebra": [1, 1], "tiger": np.array([0, 1]), "horse": (1, 0)},
    ],
)
def test_every_form_gives_the_same_sorted_table(form):
    table = attribute_table(form, pd.Series(["zebra", None]))
    assert table.index.tolist() == ["horse", "tiger", "zebra"]
    assert table.to_numpy().tolist() == [[1, 0], [0, 1], [1, 1]]


def test_text_becomes_indicators():
    table = attribute_table(TABLE.assign(diet=["grass", "meat", "grass"]))
    assert table["diet=meat"].to_dict() == {"horse": 0, "tiger": 1, "zebra": 0}


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        (TABLE, ["zebra", "zebar"], r"\['zebar'\].*closest.*'zebra'"),
        (TABLE, ["Zebra"], "same type, case"),
        (TABLE.reset_index(), ["zebra"], "indexed by class"),
        (TABLE[["hooves"]], [], r"\['horse', 'zebra'\] have equal attributes"),
        (TABLE.set_axis(["a", "b", "a"]), [], "one named row.*'a'"),
        (TABLE.assign(tail=[1, None, 1]), [], "'tiger'.*'tail'.*needs a value"),
        (TABLE.assign(tail=[1, 1, -1]), [], "'horse'.*'tail'.*not negative"),
        ({"zebra": [1, 1], "tiger": [0]}, [], "'tiger'.*needs a value"),
        (TABLE.to_numpy(), [], "DataFrame indexed by class"),
        (None, [], "DataFrame indexed by class"),
    ],
)
def test_a_faulty_table_is_refused_by_name(table, labels, message):
    with pytest.raises(ValueError, match=message):
        attribute_table(table, pd.Series(labels))


def test_strengths_are_not_binary():
    with pytest.raises(ValueError, match=r"0\.5 for the class 'horse'"):
        require_binary(attribute_table(TABLE / 2))


def test_the_plot_puts_unseen_classes_first():
    ax = plot_attributes(attribute_table(TABLE), unseen=["zebra"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["* zebra", "horse", "tiger"]
    assert ax.images[0].get_array()[0].tolist() == [1, 1]
