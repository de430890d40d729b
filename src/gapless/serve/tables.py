"""Whole tables over HTTP: JSON rows, JSON columns or CSV in, and the same form out."""

import io
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from starlette.exceptions import HTTPException
from starlette.responses import Response

import gapless
from gapless.errors import GaplessError
from gapless.serve.guard import parse_json, reply
from gapless.table import frames

MOST_CELLS = 20_000_000  # that one request may span, absent rows and forecasts included
_LONGEST_GAP = 1000  # steps; a longer one is a break, which takes no room
_FORMS = 'send {"rows": [{"name": value, ...}, ...]}, {"columns": {"name": [values], ...}}, or text/csv'


def answer_table(model: Any, body: bytes, is_csv: bool) -> Response:
    request = {} if is_csv else parse_json(body)
    request = {"rows": request} if isinstance(request, list) else request
    if not isinstance(request, dict) or not (is_csv or len(request.keys() & {"rows", "columns"}) == 1):
        raise GaplessError(_FORMS)
    allowed = {"rows", "columns", *(("future", "level") if model.kind == "forecast" else ())}
    if unknown := request.keys() - allowed:
        raise GaplessError(f"this request takes no {min(unknown)!r:.40}; {_FORMS}")
    # Other tasks give the times back, so they keep their spelling.
    time = model.schema_.time if model.kind == "forecast" else None
    frame = _from_csv(body) if is_csv else _to_frame(request.get("rows", request.get("columns")), time)
    _check_size(frame, model)
    result = _run(model, frame, request)
    if is_csv:
        return Response(result.to_csv(index=False), media_type="text/csv")
    columns = _plain(result)
    absent = [name for name in model.schema_.columns if name not in frame.columns]
    if "columns" in request:
        return reply({"columns": columns, "absent": absent})
    rows = [dict(zip(columns, row, strict=False)) for row in zip(*columns.values(), strict=True)]
    return reply({"rows": rows, "absent": absent})


def _run(model: Any, frame: pd.DataFrame, request: dict[str, Any]) -> pd.DataFrame:
    if model.kind == "fill":
        return model.transform(frame)
    if model.kind != "forecast":
        return model.predict(frame)
    future, level = request.get("future"), request.get("level", 0.9)
    if not isinstance(level, float) or not 0 < level < 1:
        raise GaplessError(f"level is {level!r:.40}; give a share between 0 and 1, such as 0.9")
    if future is not None:
        _check_size(future := _to_frame(future), model)
    return model.predict(frame, future, level=round(level, 4))


def _from_csv(body: bytes) -> pd.DataFrame:
    try:
        return gapless.read(io.StringIO(body.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise HTTPException(400, "the body is not UTF-8 text; send CSV in UTF-8") from None


def _to_frame(table: Any, time: str | None = None) -> pd.DataFrame:
    if isinstance(table, list) and all(type(row) is dict for row in table):
        names = dict.fromkeys(chain.from_iterable(table))
        _check_cells(len(names) * len(table))
        table = {name: [row.get(name) for row in table] for name in names}
    if not isinstance(table, dict) or not all(type(column) is list for column in table.values()):
        raise GaplessError(_FORMS)
    if len(set(map(len, table.values()))) > 1:
        raise GaplessError("the columns differ in length; give each a value or null for every row")
    return pd.DataFrame({name: _to_column(name, cells, name == time) for name, cells in table.items()}, copy=False)


def _to_column(name: str, cells: list[Any], is_time: bool) -> Any:
    try:
        column = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise GaplessError(f"column {name!r:.40} mixes kinds of value ({error!s:.80}); write null for none") from None
    if pa.types.is_nested(column.type):
        raise GaplessError(f"column {name!r:.40} holds lists or objects; give numbers, text or null")
    if pa.types.is_null(column.type):
        return np.full(len(cells), np.nan)
    for zone in (None, "UTC") if is_time and pa.types.is_string(column.type) else ():
        with suppress(pa.ArrowInvalid):  # Arrow reads plain ISO 8601 far faster; the task judges anything else
            return column.cast(pa.timestamp("us", zone)).to_pandas()
    return column.to_numpy(zero_copy_only=False)


def _check_size(frame: pd.DataFrame, model: Any) -> None:
    """A small body can span a huge grid, by its gaps or its many series."""
    schema, layout = model.schema_, getattr(getattr(model, "engine_", None), "layout", None)
    each = (layout.lookback + 3 * layout.horizon) * schema.patch if layout else 0
    longest = max(_LONGEST_GAP * schema.patch, each)
    if len(frame) * (longest + each) * len(schema.columns) <= MOST_CELLS:
        return
    series, names = frames.series_codes(frame, schema.series)
    slots = len(frame) + len(names) * each
    if schema.time:
        clock = frames.clock_of(frames.time_column(frame, schema.time), schema.utc_offset)
        gaps = np.diff(clock[np.lexsort((clock, series))]) // schema.tick - 1
        slots += int(gaps[(gaps > 0) & (gaps <= longest)].sum())
    _check_cells(slots * len(schema.columns))


def _check_cells(cells: int) -> None:
    if cells > MOST_CELLS:
        raise HTTPException(413, f"the table spans {cells:,} cells, over the limit of {MOST_CELLS:,}; send it in parts")


def _plain(table: pd.DataFrame) -> dict[str, list[Any]]:
    """The columns as lists. The floats go in one piece, because taking a column from pandas is slow."""
    is_float = np.array([dtype == np.float64 for dtype in table.dtypes])
    floats = iter(table.take(np.flatnonzero(is_float), axis=1).to_numpy().T.tolist())
    return {name: next(floats) if plain else _cells(table[name]) for name, plain in zip(table, is_float, strict=True)}


def _cells(column: pd.Series) -> list[Any]:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column).to_pydatetime().tolist()
    return pa.array(column, from_pandas=True).to_pylist()
