"""A table of associations laid flat, with a line for each value of each variable, as a paper or a CSV file needs it."""

import pandas as pd

from pgm_dask.core.words import text

_REPEATED = ["role", "mutual_information", "p_value", "added_information"]


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """From the table of `associations`, while it still has the column `observed_rows`."""
    lines = [
        (
            name,
            text(value),
            rows,
            *(row[by].get(value) for by in ("by_value", "observed", "observed_rows")),
            *row[_REPEATED],
        )
        for name, row in table.iterrows()
        for value, rows in row["rows"].items()
    ]
    flat = pd.DataFrame(
        lines, columns=["variable", "value", "rows", "modelled", "observed", "observed_rows", *_REPEATED]
    )
    flat.attrs = table.attrs
    return flat.astype({"observed_rows": "Int64"})
