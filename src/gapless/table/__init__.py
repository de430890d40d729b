"""Frames to arrays and back. `schema`, `clock` and `scaling` need no pandas; the rest is imported on first use."""

from typing import TYPE_CHECKING

from gapless import lazy

if TYPE_CHECKING:
    from gapless.table.frames import like as like
    from gapless.table.frames import to_pandas as to_pandas
    from gapless.table.learning import learn_schema as learn_schema
    from gapless.table.readings import Readings as Readings
    from gapless.table.readings import to_readings as to_readings
    from gapless.table.scaling import Scaling as Scaling
    from gapless.table.schema import Schema as Schema

__getattr__ = lazy.attributes(
    __name__,
    {
        "Readings": "readings",
        "Scaling": "scaling",
        "Schema": "schema",
        "learn_schema": "learning",
        "like": "frames",
        "to_pandas": "frames",
        "to_readings": "readings",
    },
)
