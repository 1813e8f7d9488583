"""Delimited text as people save it: the one reader behind tracks and facilities."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, existing

X_NAMES = ("lon", "longitude", "lng", "long", "x", "easting")
Y_NAMES = ("lat", "latitude", "y", "northing")

_PLACE_NAMES = {*X_NAMES, *Y_NAMES, "geometry", "wkt", "wktpix", "polyline"}
_DEGREE_NAMES = ("lon", "longitude", "lng", "long", "lat", "latitude")
_SEPARATORS = ("\t", ";", ",", "|", " ")
_HEAD_LINES = 200
_MISSING = ("", "na", "n/a", "#n/a", "nan", "none", "null", "nat", "-")
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# Digits that a number type would damage: a leading zero, or more than a float holds.
_CODE = re.compile(r"0\d+|\d{16,}")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+(?:[{}]\d+)?"
# A number whose one mark may start its decimals or separate its thousands.
_EITHER = r"[-+]?[1-9]\d{{0,2}}{}\d{{3}}"
_YEAR_LAST = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})(?!\d)"


class _Layout(NamedTuple):
    separator: str
    names: list[str] | None
    skipped_lines: int
    width: int
    sample: list[list[str]]


def read_table(path: FilePath, *, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """Read a delimited text file, whatever its separator.

    Titles above the header, units below it, empty rows and a closing row of totals are left out.

    Parameters
    ----------
    path
        A file separated by commas, semicolons, tabs, bars or spaces; may end in ``.gz``.
    encoding
        The file's text encoding.

    Returns
    -------
    pandas.DataFrame
        Columns are named as in the header, or numbered from 0 if there is none. A column
        that is not purely numeric stays text: pass it to `numbers` or `timestamps`.
    """
    path = existing(path)
    try:
        with _open(path, encoding) as file:
            layout = _find_layout(list(islice(file, _HEAD_LINES)), path.name)
            decimal = _decimal_mark(layout.sample)
            table = _read_rows(file, layout, decimal or ".")
            doubts = _doubtful_points(file, layout, table)
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig').upper()} text; save it as CSV in UTF-8."
        ) from error
    except (OSError, EOFError, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from error
    table = _name_columns(_drop_filler(table), layout.names, path.name)
    table.attrs = {
        "file": path.name,
        "decimal": decimal,
        "separator": layout.separator,
        "doubts": {(layout.names or range(layout.width))[i]: cell for i, cell in doubts.items()},
    }
    return table


def find_column(table: pd.DataFrame, *names: str) -> Hashable | None:
    """Find the column that has the earliest of `names`, ignoring case, spaces and units.

    Examples
    --------
    >>> find_column(pd.DataFrame(columns=["Name", "Longitude (deg)"]), "lon", "longitude")
    'Longitude (deg)'
    """
    labels: list[Hashable] = table.columns.tolist()
    spelled = {_plain(label): label for label in reversed(labels)}
    for name in names:
        if (found := spelled.get(_plain(name))) is not None:
            return name if name in labels else found
    return None


def numbers(table: pd.DataFrame, column: Hashable, *, counts: bool = False) -> Array:
    """Read a column as floats. Blanks and ``n/a`` become NaN; other text is refused.

    So is ``1.200`` where it could be either 1.2 or 1200. In a column of `counts`, which people group
    in thousands however the coordinates beside them are written, only the column itself can settle that.

    Examples
    --------
    >>> numbers(pd.DataFrame({"beds": ["12,5", "n/a", "1 200"]}), "beds").tolist()
    [12.5, nan, 1200.0]
    """
    values = table[column]
    if pd.api.types.is_numeric_dtype(values):
        _refuse_doubt(table, column, table.attrs.get("doubts", {}).get(column), counts)
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    text = _text(values).str.normalize("NFKC").str.replace("\u2212", "-")
    decimal = table.attrs.get("decimal") or _decimal_mark([text.dropna().head(1000).tolist()])
    if decimal is None:
        unclear = text.str.fullmatch(_EITHER.format(","), na=False)
        _refuse(table, column, unclear, "may hold a decimal comma or a thousands comma; write 1.2 or 1200")
    if decimal != ",":
        _refuse_doubt(table, column, _doubtful_cell(text), counts)
    marks = (". ", ",") if decimal == "," else (", ", ".")
    grouped = text.str.fullmatch(_GROUPED.format(*marks), na=False)
    text = text.mask(grouped, text.str.replace(f"[{marks[0]}]", "", regex=True))
    parsed = pd.to_numeric(text.str.replace(marks[1], "."), errors="coerce")
    _refuse(table, column, parsed.isna() & text.notna(), "is not a number")
    return np.asarray(parsed.to_numpy(dtype=np.float64, na_value=np.nan))


def _doubtful_cell(text: pd.Series) -> str | None:
    """Find a cell such as ``1.200`` in a column whose every point could separate thousands."""
    pointed = text[text.str.contains(".", regex=False, na=False)].str.strip()
    return (
        str(pointed.iloc[0]) if len(pointed) and pointed.str.fullmatch(_EITHER.format(r"\.")).all() else None
    )


def _refuse_doubt(table: pd.DataFrame, column: Hashable, cell: str | None, counts: bool) -> None:
    # Spreadsheets that group thousands with points part their fields with semicolons or tabs.
    is_settled = table.attrs.get("decimal") or table.attrs.get("separator") not in (";", "\t")
    if cell is not None and (counts or not (is_settled or _plain(column) in _DEGREE_NAMES)):
        raise InputError(
            f"{table.attrs.get('file', 'The table')}, column {column!r}: {cell!r} may hold a decimal point "
            f"or a thousands point; write it as {cell}0 or as {cell.replace('.', '')}."
        )


def timestamps(table: pd.DataFrame, column: Hashable, *, day_first: bool | None = None) -> pd.Series:
    """Read a column of written dates as UTC times. Times without a zone count as UTC.

    Parameters
    ----------
    table, column
        Where the dates are.
    day_first
        Whether 01/02/2024 is in February. Needed only if the dates do not show it.

    Examples
    --------
    >>> str(timestamps(pd.DataFrame({"t": ["31/01/2024 08:30"]}), "t")[0])
    '2024-01-31 08:30:00+00:00'
    """
    values = table[column]
    if pd.api.types.is_datetime64_any_dtype(values):
        return pd.to_datetime(values, utc=True)
    text = _text(values)
    if text.str.contains(r"^\d{1,2}[./-]\d{1,2}[./-]\d\d", na=False).any():
        text = _year_first(table, column, text, day_first)
    parsed = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    rest = parsed.isna() & text.notna()
    if rest.any():
        spelled = pd.to_datetime(text[rest], format="mixed", utc=True, errors="coerce")
        parsed = parsed.dt.as_unit("us").fillna(spelled.dt.as_unit("us"))
    _refuse(table, column, parsed.isna() & text.notna(), "is not a date and time")
    return parsed


def _year_first(table: pd.DataFrame, column: Hashable, text: pd.Series, day_first: bool | None) -> pd.Series:
    """Respell dates that end in the year, with one order of day and month for all rows."""
    parts = text.str.extract(_YEAR_LAST + "(.*)")
    first, second = parts[0].astype(float), parts[2].astype(float)
    if day_first is None:
        day_first = bool((first > 12).any() or (parts[1] == ".").any())
        if not day_first and not (second > 12).any():
            problem = "may have the day or the month first; write dates as 2024-01-31"
            _refuse(table, column, first.notna() & (first != second), problem)
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    _refuse(table, column, month.astype(float) > 12, "has its day and month in another order")
    year = parts[3].mask(parts[3].str.len() == 2, "20" + parts[3])
    return (year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]).fillna(text)


def _text(values: pd.Series) -> pd.Series:
    text = values.astype("str").str.strip()
    return text.mask(text.str.lower().isin(_MISSING))


def _refuse(table: pd.DataFrame, column: Hashable, bad: pd.Series, problem: str) -> None:
    if bad.any():
        row = int(np.argmax(bad.to_numpy(dtype=bool)))
        value = str(table[column].iloc[row])[:60]
        source = table.attrs.get("file", "The table")
        raise InputError(f"{source}, data row {row + 1}, column {column!r}: {value!r} {problem}.")


def _plain(name: object) -> str:
    return re.sub(r"[(\[].*|[\W_]", "", str(name).casefold())


def _open(path: Path, encoding: str) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _split(lines: list[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """Split lines into rows that hold something: (lines before, lines after, cells)."""
    if separator == " ":
        lines = [re.sub(r"\s+", " ", line.strip()) for line in lines]
    # The layout shows in the start of a cell, and a whole trip in one cell passes csv's limit.
    lines = [re.sub(r'([^"]{10000})[^"]+', r"\1", s) if len(s) > 10000 else s for s in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, before = [], 0
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            rows.append((before, reader.line_num, cells))
        before = reader.line_num
    return rows


def _is_header(cells: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) for cell in cells)


def _fits(cells: list[str], width: int) -> bool:
    """Say whether a row belongs to a table of this width. One of only numbers is never taken for a title."""
    filled = list(filter(None, cells))
    return width in (len(cells), len(filled)) or (len(filled) > 1 and all(map(_NUMBER.fullmatch, filled)))


def _place_names(cells: list[str]) -> int:
    return len({_plain(cell) for cell in cells} & _PLACE_NAMES)


def _usual_width(rows: list[tuple[int, int, list[str]]]) -> tuple[int, int]:
    """Return the commonest number of cells (the lowest row's, in a tie) and its count."""
    return Counter(len(cells) for *_, cells in reversed(rows)).most_common(1)[0]


def _find_layout(lines: list[str], name: str) -> _Layout:
    """Choose the separator and the header from the first lines."""
    splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    splits = {separator: rows for separator, rows in splits.items() if rows}
    if len(splits) < len(_SEPARATORS):
        raise InputError(f"{name} is empty.")

    def merit(separator: str) -> tuple[int, int]:
        rows = splits[separator]
        width, count = _usual_width(rows)
        named = max(_place_names(cells) for *_, cells in rows[:30] + rows[-1:])
        # With decimal commas between spaces or semicolons, a comma also splits evenly.
        whole = sum(bool(_NUMBER.fullmatch(cell)) for cell in rows[-1][2])
        return (named, count * (1 + (whole > 1))) if width > 1 else (0, 0)

    separator = max(splits, key=merit)
    if merit(separator) == (0, 0):
        separator = ","
    rows = splits[separator]
    width, _ = _usual_width(rows)
    named = [_place_names(cells) * _is_header(cells) for *_, cells in rows]
    if max(named):
        first = named.index(max(named))
    else:
        first = next(i for i, (*_, cells) in enumerate(rows) if _fits(cells, width))
        texts = [i for i in range(first, len(rows)) if _is_header(rows[i][2])]
        titles = [i for count, i in enumerate(texts) if i == first + count]
        first = max(titles, key=lambda i: len(set(rows[i][2]) - {""}), default=first)
    before, after, cells = rows[first]
    names = cells if _is_header(cells) else None
    sample = [row for *_, row in rows[first + (names is not None) :]]
    width = max(map(len, [cells, *sample]))
    return _Layout(separator, names, before if names is None else after, width, sample)


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """Tell the decimal mark from cells that cannot be whole numbers in groups of three."""
    marks = Counter(
        match[1]
        for cells in rows
        for cell in cells
        if (match := re.fullmatch(r"[-+\u2212]?[\d., ]*\d([.,])\d+", cell))
        and not re.fullmatch(r"[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", cell)
        and cell.count(match[1]) == 1
    )
    return marks.most_common(1)[0][0] if marks else None


def _doubtful_points(file: IO[str], layout: _Layout, table: pd.DataFrame) -> dict[int, str]:
    """Look again, as text, at the columns of floats whose first rows leave the meaning of a point open."""
    settled = {
        i
        for cells in layout.sample
        for i, cell in enumerate(cells)
        if re.search("[.,]", cell) and not re.fullmatch(_EITHER.format(r"\."), cell)
    }
    unsettled = [i for i in table.select_dtypes("float") if i not in settled and table[i].notna().any()]
    if not unsettled:
        return {}
    texts = _read_rows(file, layout, ".", unsettled)
    return {i: cell for i in unsettled if (cell := _doubtful_cell(texts[i])) is not None}


def _read_rows(file: IO[str], layout: _Layout, decimal: str, as_text: Sequence[int] = ()) -> pd.DataFrame:
    file.seek(0)
    for _ in range(layout.skipped_lines):
        file.readline()
    codes = {i for cells in layout.sample for i, cell in enumerate(cells) if _CODE.fullmatch(cell)}
    return pd.read_csv(
        file,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        header=None,
        names=range(layout.width),
        usecols=as_text or None,
        dtype=dict.fromkeys([*codes, *as_text], "str"),
        decimal=decimal,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )


def _drop_filler(table: pd.DataFrame) -> pd.DataFrame:
    """Trim text, and drop empty rows, a row of units and a closing row of totals."""
    for column, dtype in table.dtypes.items():
        if pd.api.types.is_string_dtype(dtype):
            text = table[column].astype("str").str.strip()
            table[column] = text.mask(text == "")
    table = table.dropna(how="all")
    if len(table) and _holds_units(table):
        table = table.iloc[1:]
    if len(table):
        label = str(table.iloc[-1].dropna().iloc[0])
        if _plain(label) in {"total", "totals", "grandtotal", "sum"} or label == "```":
            table = table.iloc[:-1]
    return table.reset_index(drop=True)


def _holds_units(table: pd.DataFrame) -> bool:
    """Say whether the first row has only dashes, or only words that stand above numbers."""
    words = _text(table.iloc[0]).dropna()
    below = table.iloc[1:2][words.index].astype("str").to_numpy(object, na_value="").ravel()
    is_worded = len(below) == len(words) and not words.str.contains(r"\d").any()
    return is_worded and all(map(_NUMBER.fullmatch, below))


def _name_columns(table: pd.DataFrame, names: list[str] | None, file: str) -> pd.DataFrame:
    filled = table.notna().any()
    if names is None:
        return table.loc[:, filled[::-1].cummax()[::-1]]
    if filled.iloc[len(names) :].any():
        row = int(table.iloc[:, len(names) :].notna().any(axis=1).argmax()) + 1
        raise InputError(
            f"{file}, data row {row}, has more fields than the header; "
            "put quotes round values that hold the separator."
        )
    kept = {i: name or f"column_{i + 1}" for i, name in enumerate(names) if name or filled[i]}
    repeated = [name for name, count in Counter(kept.values()).items() if count > 1]
    if repeated:
        raise InputError(f"{file} has two columns named {repeated[0]!r}; rename one.")
    return table[list(kept)].rename(columns=kept)
