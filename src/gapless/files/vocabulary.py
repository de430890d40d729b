"""What the words in headers and cells commonly mean."""

from __future__ import annotations

import re
from functools import lru_cache


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These mean "no data" even among text, where "none", "M" or "bad" could be a real label.
BLANK_WORDS = word_set("na n/a nan null #n/a <na> \\n unavailable") | {""}
LABEL_WORDS = word_set("m x none nil unknown err error fault fail failed bad invalid offline")
NO_DATA_WORDS = (
    BLANK_WORDS
    | LABEL_WORDS
    | word_set("mm nat nd n/e n.d. n.a. n.v. k.a. -nan +nan missing undefined nodata no_data")
    | word_set("ovf ovl overflow overrange")
    | word_set("#value! #div/0! #num! #ref! #name? #null! #nv #wert! #zahl! -1.#ind 1.#qnan")
    | {"no data", "bad input", "i/o timeout", "comm fail", "not connected", "scan off"}
)
# Loggers write an overflow in capitals; a lower-case "inf" comes from a calculation gone wrong.
OVERFLOW_WORDS = frozenset({"INF", "-INF", "+INF"})
_PUNCTUATION = re.compile(r"[-–—_?*#/.,xX]+")

TIME_WORDS = word_set(
    "time timestamp timestamps datetime date tstamp tmstamp stamp ts epoch unix unixtime utc created changed "
    "datum zeit zeitstempel uhrzeit fecha hora heure horodatage tijd tid yyyymmdd dt millis elapsed seconds"
)
SERIES_WORDS = word_set(
    "series station stn site device node logger location loc sensor entity asset machine meter subject patient "
    "participant stay recording run trial buoy turbine mote"
)
_ALSO_READINGS = word_set("sensor meter machine turbine run logger location loc asset buoy device")
ID_WORDS = word_set("id uid uuid guid serial sn no nr mac key")
_KEY_FILLERS = ID_WORDS | {"name", "code", "number", "num"}
_COUNTERS = word_set(
    "no nr n num number record rec recno rn row index idx id entry seq sequence sample line scan unnamed column 0 1"
)
_FLAGS = word_set("flag flags flg qc qa qf qn cd quality qual qualifier qualifiers validity")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


@lru_cache(maxsize=2**15)
def words(name: str) -> list[str]:
    """Split a column name, whether it is snake_case, CamelCase or prose, into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def means_no_data(cell: str) -> bool:
    return cell.lower() in NO_DATA_WORDS or cell in OVERFLOW_WORDS or _PUNCTUATION.fullmatch(cell) is not None


def names_time(name: str) -> bool:
    return not TIME_WORDS.isdisjoint(words(name))


def names_series(name: str, numeric: bool = False) -> bool:
    """True for "station" and "device_id", but not for "station pressure" or "sensor 1"."""
    found = {word.removesuffix("id") or word for word in words(name)}
    if numeric and found <= _ALSO_READINGS:
        return False
    return found == {"id"} or (bool(found & SERIES_WORDS) and found <= SERIES_WORDS | _KEY_FILLERS)


def names_id(name: str) -> bool:
    # A bare "NO" is nitric oxide, and so is "ref_NO"; "site_no" is a series name.
    found = words(name)
    return names_series(name, numeric=True) or bool(set(found[-1:]) & (ID_WORDS - {"no", "nr"})) or "serial" in found


def names_counter(name: str) -> bool:
    return set(words(name)) <= _COUNTERS


def names_flag(name: str) -> bool:
    found = words(name)
    # "Air quality" is a reading, and "Cd" alone is cadmium.
    if {"air", "water", "signal", "link", "sleep", "power"} & set(found) and "quality" in found:
        return False
    if "cd" in found[-1:]:
        return name.endswith(("_cd", "_CD"))
    return bool(_FLAGS & {*found[:1], *found[-1:]} - {"cd"})


def flagged_column(flag: str, names: list[str]) -> str | None:
    """The column that a flag is named after: "level" for "level_qc"."""
    stem = [word for word in words(flag) if word not in _FLAGS]
    matches = [name for name in names if name != flag and stem and words(name)[: len(stem)] == stem]
    return min(matches, key=len, default=None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
