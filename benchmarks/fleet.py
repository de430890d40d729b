"""The cost of a reading in one stream, and in a fleet of them that is updated in one call.

python benchmarks/fleet.py
"""

from datetime import datetime, timedelta
from itertools import count

import numpy as np
from deployed import model_file, parser, readings, seconds
from recording import record

import gapless


def main():
    model = gapless.load(model_file(parser(__doc__).parse_args().models, "estimate"))
    rows, hours = readings(model, 1000), count()

    def now():
        return datetime(1700, 1, 1) + timedelta(hours=next(hours))

    def one_stream():
        stream, times = model.stream(), [now() for _ in rows]
        return seconds(lambda: [stream.update(row, time) for row, time in zip(rows, times, strict=True)], 1)[0] / 1000

    def many_streams(size):
        fleet, wave = model.stream(many=True), {f"device-{key}": dict(rows[key % 1000]) for key in range(size)}
        fleet.update(wave, now())
        return np.median(seconds(lambda: fleet.update(wave, now()), max(1, 3000 // size))) / size

    sizes = (10, 100, 1000, 10_000)
    rounds = 1e6 * np.median([[one_stream(), *map(many_streams, sizes)] for _ in range(9)], axis=0)
    costs = dict(zip((1, *sizes), rounds, strict=True))
    record("fleet", {"microseconds_per_reading": costs, "share_at_1000": costs[1000] / costs[1]})


if __name__ == "__main__":
    main()
