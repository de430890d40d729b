"""Long form, with a row for each reading (tag, time, value), spread into a column for each tag."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gapless.errors import GaplessError, listed
from gapless.files.cells import Kind, as_text, distinct, is_text
from gapless.files.flags import bad_rows
from gapless.files.layout import unique_names
from gapless.files.limits import check_size
from gapless.files.settings import Settings, find_columns
from gapless.files.vocabulary import counted, names_counter, names_flag, names_id, names_series, word_set, words

_VALUE_WORDS = word_set("value val state reading result wert messwert valor valeur measurement")
_VALUE_FILLERS = word_set("sensor measured measure sample numeric num float raw data tag var")
# In order of preference.
_TAG_WORDS = (
    "field", "tag", "tagname", "variable", "var", "varname", "parameter", "param", "metric", "characteristic",
    "quantity", "signal", "channel", "point", "entity", "statistic", "topic", "item", "measurement", "measurand",
    "element", "type", "sensor", "name", "key",
)  # fmt: skip
_REMARKS = word_set("status unit units comment comments remark note marker internal attributes annotated")
_MOST_OTHERS = 20
_ALSO_LABELS = word_set("type name item")  # tags only where times repeat
_TAG_FILLERS = word_set("id name code no index path sensor data")


@dataclass(frozen=True)
class LongForm:
    tags: list[str]
    value: str
    series: list[str]


def find_long_form(
    table: pa.Table, kinds: dict[str, Kind], time: str | None, besides: list[str], settings: Settings
) -> LongForm | None:
    """`besides` are columns known to be no readings."""
    names = [name for name in table.column_names if name != time]
    series = find_columns(settings.series or [], names, "series")
    is_asked = bool(settings.tag or settings.value)
    values = find_columns([settings.value], names, "value") if settings.value else [*filter(_names_value, names)]
    values = sorted(values, key=lambda name: kinds[name] is not Kind.NUMBER)
    others = [name for name in names if name not in (*values[:1], *series, *besides)]
    if settings.tag is not None:
        tags = find_columns(settings.tag, names, "tag")
        values = values or [name for name in others if kinds[name] is Kind.NUMBER and name not in tags][-1:]
    else:
        tags = sorted((name for name in others if _is_tag(name, kinds[name])), key=_tag_rank)[:1]
    if time is None or not tags or not values:
        if is_asked and settings.tag != ["none"]:
            raise GaplessError("long form needs three columns; name them with --time, --tag and --value")
        return None
    if not is_asked and words(values[0]) == ["state"] and "entity" not in words(tags[0]):
        return None

    others = [name for name in others if name not in tags and not names_flag(name) and name not in settings.flags]
    key = _codes(table, tags + series)
    times = _codes(table, [time])
    if not is_asked and sum(kinds[name] is Kind.NUMBER for name in others) > _MOST_OTHERS:
        return None
    if not is_asked and set(words(tags[0])) <= _ALSO_LABELS and times.max() >= 0.95 * len(table) - 1:
        return None
    for name in sorted(others, key=lambda name: (not names_series(name), _tag_rank(name))):
        # A further name splits the rows if one tag is logged twice at one time, or comes from several places.
        if kinds[name] is Kind.WORD or names_id(name):
            finer = _codes(table, [*tags, *series, name])
            splits = finer.max() > key.max() and finer.max() < len(table) / 2
            if splits and (names_series(name) or _repeats(finer, times) < _repeats(key, times) - 0.05):
                (tags if _is_tag(name, kinds[name]) and not names_series(name) else series).append(name)
                key = finer
    for name in others:
        is_remark = names_id(name) or names_counter(name) or not _REMARKS.isdisjoint(words(name))
        is_reading = kinds[name] in (Kind.NUMBER, Kind.WORD) and not is_remark and name not in tags + series
        if is_reading and not is_asked and _codes(table, [*tags, *series, name]).max() > key.max():
            return None  # spreading would lose this column
    return LongForm(tags, values[0], series)


def spread(
    table: pa.Table, form: LongForm, time: str, settings: Settings, notes: list[str]
) -> tuple[pa.Table, np.ndarray]:
    """The wide table, and for each of its rows the first row of the long one that went into it."""
    tag, moment = _codes(table, form.tags), _codes(table, [*form.series, time])
    reading = _combined(moment, tag)
    # Copies go; different values for one tag and time each get a row.
    kept = np.flatnonzero(~pd.Index(_combined(reading, _codes(table, [form.value]))).duplicated())
    turn = pd.Series(reading[kept]).groupby(reading[kept]).cumcount().to_numpy()
    row, tag = _combined(moment[kept], turn), tag[kept]
    first_of_row, first_of_tag = (kept[np.unique(codes, return_index=True)[1]] for codes in (row, tag))
    remedy = f"read it as it stands with --series {form.tags[0]}"
    check_size(len(first_of_row), len(first_of_tag), "spread into a column for each tag, the table", remedy)

    source = np.full((len(first_of_tag), len(first_of_row)), -1, np.int32)
    flags = [
        name for name in table.column_names if names_flag(name) or name in settings.flags or name.lower() == "status"
    ]
    bad = np.zeros(len(table), bool)
    for name in flags:
        bad |= bad_rows(table[name].to_pandas(), settings.flags.get(name))
    source[tag, row] = np.where(bad[kept], -1, kept)
    parts = (as_text(table[name].take(first_of_tag)).fill_null("") for name in form.tags)
    titles = unique_names([time, *form.series, *pc.binary_join_element_wise(*parts, " ").to_pylist()])
    value = table[form.value].combine_chunks()
    columns = [table[name].take(first_of_row) for name in (time, *form.series)]
    columns += [value.take(pa.array(rows, mask=rows < 0)) for rows in source]

    notes.append(f"long form: {form.value!r} spread into {counted(len(source), 'column')} by {listed(form.tags)}")
    if dropped := [name for name in table.column_names if name not in (time, form.value, *form.tags, *form.series)]:
        notes.append(f"left out of the wide table: {listed(dropped)}")
    if bad.any():
        notes.append(f"{counted(int(bad.sum()), 'reading')} flagged as bad in {listed(flags)} read as missing")
    if copies := len(table) - len(kept):
        notes.append(f"{counted(copies, 'repeated row')} dropped")
    return pa.table(columns, names=titles), first_of_row


def _names_value(name: str) -> bool:
    found = set(words(name))
    return bool(found & _VALUE_WORDS) and found <= _VALUE_WORDS | _VALUE_FILLERS


def _is_tag(name: str, kind: Kind) -> bool:
    found = set(words(name))
    is_named = not found.isdisjoint(_TAG_WORDS) and found <= _TAG_FILLERS.union(_TAG_WORDS)
    return is_named and (
        kind is Kind.WORD or (kind is Kind.NUMBER and bool(found & {"id", "index", "code", "channel", "tag"}))
    )


def _tag_rank(name: str) -> int:
    return min((_TAG_WORDS.index(word) for word in words(name) if word in _TAG_WORDS), default=len(_TAG_WORDS))


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each distinct pair, in order of first appearance."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 2) + second)[0])


def _codes(table: pa.Table, names: list[str]) -> np.ndarray:
    codes = np.zeros(len(table), np.int64)
    for name in names:
        values, places = distinct(table[name])
        if is_text(table[name]):
            places = np.append(distinct(as_text(pa.chunked_array([values])))[1], np.int64(-1))[places]
        codes = _combined(codes, places)
    return codes


def _repeats(key: np.ndarray, times: np.ndarray) -> float:
    return 1 - (int(_combined(key, times).max()) + 1) / len(key)
