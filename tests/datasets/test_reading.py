import io

import numpy as np
import pandas as pd
import pytest

from bayes_transfer.datasets.reading import read_table
from bayes_transfer.datasets.writing import write_csv

CLEAN = "shop,sales,size,opened\nNA,1234.5,big,2024-01-31\nZürich,-0.25,,2024-02-01\n007,,small,\n"
EXPECTED = pd.DataFrame(
    {
        "shop": ["NA", "Zürich", "007"],
        "sales": [1234.5, -0.25, np.nan],
        "size": ["big", None, "small"],
        "opened": pd.to_datetime(["2024-01-31", "2024-02-01", None]),
    }
)


def read(path, text=None, columns=("shop", "sales"), **options):
    if text is not None:
        path.write_bytes(text.encode())
    return read_table(path, columns, as_text=["shop"], **options).reset_index(drop=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Sales, by shop\nshop\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace(",", " , ").replace("\n", ",\n"),
        CLEAN.replace("shop,sales", "SHOP,Sales"),
        CLEAN.replace("007,,", "007,n/a,"),
    ],
)
def test_untidy_files_give_the_clean_table(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path / "data.csv", text), EXPECTED)


def test_excel_and_parquet_give_the_clean_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(book, sheet_name="cover")
        EXPECTED.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    EXPECTED.set_index("shop").to_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(read(tmp_path / "data.xlsx"), EXPECTED)
    pd.testing.assert_frame_equal(read(tmp_path / "data.parquet"), EXPECTED)


def column_of(cells, delimiter=","):
    return f"shop{delimiter}sales\n" + "".join(f"a{delimiter}{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (column_of([*range(20), "about 5"]), "'about 5' on line 22"),
        (column_of(f"${n}" for n in range(20)), r"'\$0' on line 2"),
        (column_of(f"{n} Jan 2024" for n in range(1, 20)), "date like"),
        (column_of(["2024-01-31", "2024-02-31"]), "'2024-02-31' on line 3"),
        (column_of(["1.234", "5"], ";"), "--decimal"),
        (column_of(["1.5", "2,5"], ";"), "'2,5' on line 3"),
        (column_of(["1,5"]), "Line 2 has 3 cells"),
        (column_of([1, '"2', 3]), "quotes"),
        (column_of([1, 2]) + "Total,3\n", "totals"),
        (column_of([1]) * 2, "repeats the header"),
        (column_of([]), "no rows"),
        ("shop,sale\na,1\n", "no column 'sales'. The closest: 'sale'"),
        ("shop,sales,Sales\na,1,2\n", "more than one column"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "data.csv", text)


def test_a_few_bands_become_categories_but_not_unnoticed(tmp_path):
    with pytest.warns(UserWarning, match=r"'3\+' on line 4.*categories"):
        table = read(tmp_path / "data.csv", column_of([1, 2, "3+"]))
    assert table["sales"].tolist() == ["1", "2", "3+"]


def test_the_decimal_mark_and_the_encoding_can_be_named(tmp_path):
    path = tmp_path / "data.csv"
    assert read(path, column_of(["1.234"], ";"), decimal=",")["sales"].tolist() == [1234]
    path.write_text(CLEAN, encoding="cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read(path)
    pd.testing.assert_frame_equal(read(path, encoding="cp1252"), EXPECTED)


def test_columns_not_asked_for_cannot_cause_an_error(tmp_path):
    text = "shop,sales,day\n" + "".join(f"a,1,{n}/1/2024\n" for n in range(1, 20))
    assert read(tmp_path / "data.csv", text, others=False).columns.tolist() == ["shop", "sales"]


def test_written_names_cannot_become_formulas():
    file = io.StringIO()
    names = pd.Categorical(["=1+1", " @SUM(A1)", "a\r=1"])
    write_csv(pd.DataFrame({"+name": names, "value": [-1.5, 2, 3]}), file)
    assert file.getvalue() == "'+name,value\n'=1+1,-1.5\n' @SUM(A1),2.0\n\"a\n=1\",3.0\n"


def test_long_whole_numbers_keep_every_digit(tmp_path):
    ids = [10**18 + 1, 10**18 + 2]
    assert read(tmp_path / "data.csv", column_of(ids))["sales"].tolist() == ids
