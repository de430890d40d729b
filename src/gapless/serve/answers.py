"""Answers as JSON lines or CSV rows."""

import csv
import json
from datetime import datetime
from typing import Any, TextIO

from gapless.runtime.stream import Answer
from gapless.serve.messages import Decoder


class AnswerWriter:
    """`form` is "json", "csv", or None for the form of the input. A forecast is lists in JSON, and rows in CSV."""

    def __init__(self, output: TextIO, decoder: Decoder, form: str | None = None) -> None:
        self._output, self._decoder, self._form = output, decoder, form
        self._time = decoder.schema.time or "time"
        self._rows = csv.writer(output, lineterminator="\n")
        self._keys: list[str] | None = None  # the columns before the answer's own, once the CSV header is out
        self._encode = json.JSONEncoder(default=datetime.isoformat).encode

    def write(self, time: Any, series: str | None, answer: Answer) -> None:
        keys = {} if time is None else {self._time: time}
        if self._decoder.series is not None:
            keys[self._decoder.series] = series
        if self._form == "csv" or (self._form is None and self._decoder.header):
            self._write_rows(keys, answer)
        else:
            self._output.write(self._encode(keys | answer) + "\n")

    def _write_rows(self, keys: dict[str, Any], answer: Answer) -> None:
        *values, status = answer.values()
        is_forecast = isinstance(values[0], list)
        if self._keys is None:
            self._keys = list(dict.fromkeys([*([self._time] if self._decoder.schema.time else []), *keys]))
            self._rows.writerow([*self._keys, *(["lead"] if is_forecast else []), *answer])
        first = [keys.get(name) for name in self._keys]
        if is_forecast:
            self._rows.writerows([*first, lead, *row, status] for lead, row in enumerate(zip(*values, strict=True), 1))
        else:
            self._rows.writerow([*first, *values, status])

    def flush(self) -> None:
        self._output.flush()
