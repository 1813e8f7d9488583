"""Where the benchmarks find their data, and how they print tables."""

import os
import sys
from pathlib import Path

import pandas as pd


def data_folder() -> Path:
    if "ROADGRAPH_DATA" not in os.environ:
        sys.exit("Set ROADGRAPH_DATA to the folder of public data sets; docs/data.md gives its layout.")
    return Path(os.environ["ROADGRAPH_DATA"])


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    """Lay a table out, index first, as the docs show it."""
    table = table.reset_index()
    rows = [list(map(str, table.columns)), ["---"] * table.shape[1]]
    for row in table.itertuples(index=False):
        rows.append([f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row])
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)
