"""The caller's table as pandas, and its columns as checked arrays."""

from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.table.clock import number_unit
from gapless.table.schema import Schema, TimeKind, level_name


def _is_polars(table: Any) -> bool:
    return type(table).__module__.startswith("polars")


def to_pandas(table: Any) -> pd.DataFrame:
    """A pandas frame with text column names. It may share memory with `table`, so do not write into it."""
    if _is_polars(table):
        table = table.lazy().collect().to_pandas()
    elif isinstance(table, np.ndarray | pd.Series) and table.ndim <= 2:
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        raise GaplessError(f"expected a pandas or polars table, not {type(table).__name__}; gapless.read opens files")
    if table.columns.inferred_type != "string":
        table = table.rename(columns=str)
    if not table.columns.is_unique:
        raise GaplessError(f"column {listed(table.columns[table.columns.duplicated()])} stands twice; rename one")
    return table


def like(result: pd.DataFrame, table: Any) -> Any:
    """`result` as the kind of table that the caller gave, under the caller's own column labels."""
    if _is_polars(table):
        import polars

        return polars.from_pandas(result)
    if isinstance(table, pd.DataFrame) and table.columns.inferred_type != "string":
        return result.rename(columns={str(label): label for label in table.columns})
    return result


def require(frame: pd.DataFrame, names: list[str], role: str) -> None:
    if absent := [name for name in names if name not in frame.columns]:
        raise GaplessError(f"no {role} column {listed(absent)} in the table; choose from {listed(frame.columns, 20)}")


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds numbers: by its type or, where it is text, by most of its cells."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "Mm":
        return False
    if column.dtype.kind in "biuf":
        return True
    sample = column.dropna().iloc[:1000]
    return sample.empty or bool(pd.to_numeric(sample.astype(object), errors="coerce").notna().mean() > 0.5)


def numbers(column: pd.Series) -> np.ndarray:
    """A column as float64 with NaN. Text and infinities are refused, with their place."""
    name = column.name
    if column.dtype.kind not in "biuf":
        cells = column.astype(object)
        column = pd.to_numeric(cells, errors="coerce")
        text = (column.isna() & cells.notna()).to_numpy(copy=True)
        text[text] = ~cells[text].astype(str).str.strip().str.lower().isin(["", "nan"]).to_numpy()
        if text.any():
            row = int(text.argmax())
            raise GaplessError(
                f"column {name!r} has the text {cells.iloc[row]!r:.40} among its numbers, in row {row + 1}; "
                "empty that cell, or ignore the column"
            )
    values = column.to_numpy(np.float64, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise GaplessError(f"column {name!r} is infinite in row {infinite.argmax() + 1}; leave such cells empty")
    return values


def codes(column: pd.Series, levels: list[str]) -> np.ndarray:
    """Each cell's index in `levels`, as float64. Empty cells and unknown levels are NaN."""
    index = {level: number for number, level in enumerate(levels)}
    found, distinct = pd.factorize(column)
    return np.array([*(index.get(level_name(value), np.nan) for value in distinct.tolist()), np.nan])[found]


def to_values(frame: pd.DataFrame, sensors: list[str], categories: dict[str, list[str]]) -> np.ndarray:
    """`[row, channel]` float64: sensors, then category codes. An absent column is all NaN."""
    dtypes = dict(zip(frame.columns, frame.dtypes, strict=True))
    ready = [name for name in sensors if isinstance(dtypes.get(name), np.dtype) and dtypes[name].kind in "biuf"]
    block = frame.take(frame.columns.get_indexer(ready), axis=1).to_numpy(np.float64)
    if (infinite := np.isinf(block)).any():
        numbers(frame[ready[infinite.any(axis=0).argmax()]])  # raises, naming the cell
    place = {name: index for index, name in enumerate([*sensors, *categories])}
    if len(ready) == len(place):
        return block
    values = np.full((len(frame), len(place)), np.nan)
    values[:, [place[name] for name in ready]] = block
    for name in sorted((place.keys() & dtypes.keys()) - set(ready)):
        values[:, place[name]] = codes(frame[name], categories[name]) if name in categories else numbers(frame[name])
    return values


def looks_like_dates(column: pd.Series) -> bool:
    """Whether a column has a date type, or starts with date objects or ISO 8601 text."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind == "M"
    first = next(iter(column.iloc[:100].dropna()), None)
    try:
        return isinstance(first, date) or ("-" in str(first) and bool(datetime.fromisoformat(str(first))))
    except ValueError:
        return False


def time_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The times, from a column or the index: dates, durations or numbers."""
    if name in frame.columns:
        times = frame[name]
    elif name in frame.index.names:
        times = pd.Series(frame.index.get_level_values(name))
    elif frame.index.dtype.kind in "Mm":
        times = pd.Series(frame.index)
    else:
        raise GaplessError(f"no time column {name!r} in the table; choose from {listed(frame.columns, 20)}")
    if times.dtype.kind not in "iufMm":
        times = _parse_dates(times, name)
    if times.hasnans:
        raise GaplessError(f"row {times.isna().argmax() + 1} has no time in {name!r}; give it one, or drop the row")
    return times


def _parse_dates(text: pd.Series, name: str) -> pd.Series:
    try:
        zoned = len(text) > 0 and pd.Timestamp(text.iloc[0]).tzinfo is not None
        return pd.to_datetime(text, format="ISO8601", utc=zoned)
    except (ValueError, TypeError):
        raise GaplessError(
            f"the time column {name!r} is not all ISO 8601 dates; parse it first, or open the file with gapless.read"
        ) from None


def describe_time(times: pd.Series) -> tuple[TimeKind, int | None]:
    """The kind of a time column, and the offset from UTC of its zone's standard time."""
    if times.dtype.kind != "M":
        return "number", None
    first = times.iloc[0]
    if first.tzinfo is None:
        return "date", None
    return "date", pd.Timedelta(first.utcoffset() - (first.dst() or pd.Timedelta(0))).value


def clock_of(times: pd.Series, utc_offset: int | None) -> np.ndarray:
    """Times as int64 nanoseconds of local standard time, which has no clock changes."""
    if times.dtype.kind in "iuf":
        values = times.to_numpy()
        whole = values.astype(np.int64)
        unit = number_unit(np.abs(values).max(initial=0))
        return whole * unit + np.round((values - whole) * unit).astype(np.int64) + (utc_offset or 0)
    index = pd.Index(times)
    zoned = getattr(index, "tz", None) is not None
    if zoned and utc_offset is None:
        index = index.tz_localize(None)
    try:
        return index.as_unit("ns").asi8 + (utc_offset or 0) * zoned
    except (OverflowError, ValueError):
        raise GaplessError(f"times run from {index.min()} to {index.max()}; keep to the years 1678 to 2261") from None


def series_codes(frame: pd.DataFrame, name: str | None) -> tuple[np.ndarray, pd.Index]:
    """Each row's series as a number, in order of first appearance, and the series' own names."""
    if name is None:
        return np.zeros(len(frame), np.int64), pd.Index([None])
    if name not in frame.index.names:
        require(frame, [name], "series")
    found, names = pd.factorize(frame[name] if name in frame.columns else frame.index.get_level_values(name))
    if (found < 0).any():
        raise GaplessError(f"row {found.argmin() + 1} has no series in {name!r}; give it one, or drop the row")
    return found, pd.Index(names)


def keys(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The time and series columns, which every output starts with."""
    return frame[[name for name in (schema.time, schema.series) if name in frame.columns]]
