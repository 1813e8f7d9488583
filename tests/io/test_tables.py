import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import roadgraph as rg
from roadgraph.io.tables import find_column, numbers, read_table, timestamps

CLEAN = "id,name,lon,lat\n007,Clínica,-8.5,41.25\n8,NA,-8.625,41.5\n"
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,name,lon,lat\n007,Clínica,"-8,5","41,25"\n8,NA,"-8,625","41,5"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "old line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Clinics, 2024\nRows,2,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "no units": CLEAN.replace("lat\n", "lat\n,,-,-\n"),
    "units": CLEAN.replace("lat\n", "lat\n,,deg,deg\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "total": CLEAN + "Total,,-17.125,82.75\n",
    "case and units": CLEAN.replace("id,name,lon,lat", "ID,Name,Lon (deg),LAT"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("variant", SAME)
def test_files_as_people_save_them(tmp_path, variant):
    table = read(tmp_path, SAME[variant])
    assert table.shape == (2, 4)
    assert table[find_column(table, "id")].tolist() == ["007", "8"]
    assert table[find_column(table, "name")].tolist() == ["Clínica", "NA"]
    assert numbers(table, find_column(table, "longitude", "lon")).tolist() == [-8.5, -8.625]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2.5 9\n3.5 4.5 9\n",
        "1,5 2,5 9\n3,5 4,5 9\n",
        "1,5;2,5;9\n3,5;4,5;9\n",
        "Track 12\n0,2,My,0,1\n1.5,2.5,9\n3.5,4.5,9\n",
    ],
)
def test_files_without_a_header(tmp_path, text):
    table = read(tmp_path, text)
    assert table.to_dict("list") == {0: [1.5, 3.5], 1: [2.5, 4.5], 2: [9, 9]}


def test_gzip_long_ids_and_long_cells(tmp_path):
    trip = "[" + "[1.5,2.5]," * 20_000 + "]"
    (tmp_path / "t.csv.gz").write_bytes(
        gzip.compress(f'id,polyline\n1372636858620000589,"{trip}"\n,"[]"\n'.encode())
    )
    assert read_table(tmp_path / "t.csv.gz").iloc[0].tolist() == ["1372636858620000589", trip]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('x,n\n1.5,"1,200"\n', 1200),
        ("x;n\n1,5;1.200\n", 1200),
        ("x;n\n1,5;1,200\n", 1.2),
        ("x;n\n1,5;1\xa0200,5\n", 1200.5),
    ],
)
def test_the_rest_of_the_file_tells_the_decimal_mark(tmp_path, text, value):
    assert numbers(read(tmp_path, text), "n").tolist() == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("x,n\n1,2\n3,about 4\n", "data row 2, column 'n': 'about 4' is not a number"),
        ("x;n\n1;1,200\n", "decimal comma or a thousands comma"),
        ("x,n\n1,2\n1,5,2,5\n", "more fields than the header"),
        ("x,n,n\n1,2,3\n", "two columns named 'n'"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(rg.InputError, match=message):
        numbers(read(tmp_path, text), "n")


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-02-01 08:30", "2024-02-13T09:30:00+01:00"],
        ["01/02/2024 08:30", "13/02/2024 08:30"],
        ["2/1/2024 8:30 AM", "2/13/24 8:30 AM"],
        ["01.02.2024 08:30:00", "13.02.2024 08:30:00"],
        ["1 Feb 2024 08:30", "2024/02/13 08:30"],
    ],
)
def test_dates(dates):
    times = timestamps(pd.DataFrame({"t": [*dates, ""]}), "t")
    assert times[:2].tolist() == [pd.Timestamp(f"2024-02-{day} 08:30Z") for day in ("01", "13")]
    assert times.isna().tolist() == [False, False, True]


def test_dates_that_could_be_either_are_refused():
    table = pd.DataFrame({"t": ["01/02/2024 08:30"]})
    with pytest.raises(rg.InputError, match="day or the month"):
        timestamps(table, "t")
    assert timestamps(table, "t", day_first=False)[0].month == 1


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*',;\t "\n\r.-0é\0', "\n", "x", "lon", "12", "1e999", "9" * 30, "total"])))
def test_any_text_gives_numbers_or_a_clear_error(tmp_path_factory, parts):
    try:
        table = read(tmp_path_factory.getbasetemp(), "".join(parts))
        assert all(numbers(table, column).dtype == np.float64 for column in table)
    except rg.InputError as error:
        assert "t.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("x;n\n1;1.200\n2;30\n", False),
        ("x,n\n1,1.200\n2,30\n", True),
        ("x,n\n1.5,1.200\n2.5,n/a\n", True),
        ("x,n\n" + "1.5,30\n" * 500 + "2.5,1.200\n", True),
    ],
)
def test_a_point_that_may_separate_thousands_is_refused(tmp_path, text, counts):
    with pytest.raises(rg.InputError, match=r"'1\.200' may hold a decimal point .* as 1200"):
        numbers(read(tmp_path, text), "n", counts=counts)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("x;n\n1;1.200\n2;0.125\n", True),
        ("x;n\n1;1.200\n" + "1;3\n" * 500 + "2;2.5\n", True),
        ("x,n\n1,1.200\n", False),
        ("x;lat\n1;1.200\n", False),
    ],
)
def test_a_point_that_can_only_be_decimal_is_read(tmp_path, text, counts):
    table = read(tmp_path, text)
    assert numbers(table, table.columns[1], counts=counts)[0] == 1.2
