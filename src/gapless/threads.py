"""Work that is shared among the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST = 8  # threads, unless OMP_NUM_THREADS asks for more; each holds a job's arrays


def usable_cores() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(usable, int(asked) if asked.isdigit() else _MOST))


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Like `map`, in threads that start at once. Jobs that have not begun are dropped when one fails."""
    if len(jobs) < 2 or (threads := usable_cores()) < 2:
        return map(work, jobs)
    pool = ThreadPoolExecutor(threads)
    results = pool.map(work, jobs)
    pool.shutdown(wait=False)
    return results
