"""A saved model over a folder of Parquet files on Ray. Rows are shuffled by series, so a series may span files."""

import logging
import math
import os
import shutil
import warnings
import zlib
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as arrow_dataset
import pyarrow.parquet as parquet
from threadpoolctl import threadpool_limits

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.linear.kinds import Kind
from gapless.records import restore
from gapless.serve.cluster import connected
from gapless.table.frames import to_values
from gapless.table.schema import level_name
from gapless.tasks.base import load

log = logging.getLogger("gapless")

PART_CELLS = 10_000_000  # a worker holds about this many at once, or one whole series if that is more


def run_folder(
    model: Any,
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    address: str | None = None,
    workers: int | None = None,
    parts: int | None = None,
    per_file: bool = False,
) -> list[Path]:
    """Fill, estimate, classify or forecast every series in `folder`, into Parquet files in the new folder `output`.

    `model` is a fitted model or its file. `address` names a Ray cluster, whose machines must all see both folders;
    without it, `workers` local processes do the work. `per_file` takes each file as a table of its own, and names its
    result after it. The output folder appears whole or not at all.
    """
    model = load(model) if isinstance(model, str | os.PathLike) else model
    root, target = Path(folder).resolve(), Path(output).resolve()
    files = _parquet_files(root)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise GaplessError(f"{output} already holds something; name a new folder")
    if not target.parent.is_dir() or root in target.parents:
        raise GaplessError(f"cannot write {output}; name a new folder inside an existing one, and outside {folder}")
    if min(workers or 1, parts or 1) < 1:
        raise GaplessError("workers and parts must be at least 1")
    series = model.schema_.series
    unfinished = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    unfinished.mkdir()
    try:
        with connected(address, workers) as ray:
            if model.kind == "fill" and not per_file:
                model = _with_folder_wide_rules(ray, model, root, files)
            shared, answer = ray.put(model), ray.remote(_answer)
            if per_file:
                jobs = [answer.remote(shared, unfinished, file.relative_to(root), root, file) for file in files]
            else:
                count = (parts or _part_count(files, int(ray.cluster_resources().get("CPU", 1)))) if series else 1
                pieces = _shuffled(ray, root, files, series, count)
                jobs = [
                    answer.remote(shared, unfinished, f"part-{part:05}.parquet", root, *pieces[part])
                    for part in range(count)
                ]
                del pieces  # Ray frees each piece once its part is done
            results = _gathered(ray, jobs)
        if not (rows := sum(count for count, _ in results)):
            raise GaplessError(f"the files in {folder} hold no rows; check the export")
        if target.exists():
            target.rmdir()
        unfinished.rename(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    for caution in list(dict.fromkeys(caution for _, cautions in results for caution in cautions))[:10]:
        warnings.warn(caution, GaplessWarning, stacklevel=2)
    written = _parquet_files(target)
    log.info("wrote %s rows to %d files in %s", f"{rows:,}", len(written), output)
    return written


def _parquet_files(root: Path) -> list[Path]:
    found = (path for path in root.rglob("*") if path.suffix.lower() in (".parquet", ".pq") and path.is_file())
    files = sorted(path for path in found if not any(part[0] in "._" for part in path.relative_to(root).parts))
    if not files:
        raise GaplessError(f"there is no Parquet file in {root}; name a folder that holds some")
    return files


def _opened(open_file: Callable[[Path], Any], file: Path) -> Any:
    try:
        return open_file(file)
    except (pa.ArrowException, OSError) as error:
        raise GaplessError(f"cannot read {file} as Parquet ({error!s:.80}); mend it, or move it away") from None


def _part_count(files: list[Path], cores: int) -> int:
    sizes = (_opened(parquet.read_metadata, file) for file in files)
    return max(cores, math.ceil(sum(size.num_rows * size.num_columns for size in sizes) / PART_CELLS))


def _shuffled(ray: Any, root: Path, files: list[Path], series: str | None, count: int) -> list[list[Any]]:
    """For each part, its piece of every file, in the files' order."""
    if count == 1:
        return [list(files)]
    split = ray.remote(num_returns=count)(_split)
    return [list(pieces) for pieces in zip(*(split.remote(root, file, series, count) for file in files), strict=True)]


def _with_folder_wide_rules(ray: Any, imputer: Any, root: Path, files: list[Path]) -> Any:
    """An imputer drops a learned limit or rounding that its table breaks anywhere, so every part must know of it."""
    learned = [restore(Kind, kind) for kind in imputer.model_.facts["kinds"]]
    admit, shared = ray.remote(_admitted), ray.put(dict(zip(imputer.schema_.sensors, learned, strict=True)))
    by_file = _gathered(ray, [admit.remote(shared, root, file) for file in files])

    def loosest(kinds: tuple[Kind, ...]) -> Kind:
        rules = {rule: [getattr(kind, rule) for kind in kinds] for rule in ("low", "high", "decimals")}
        kept: dict[str, Any] = {rule: None if None in found else max(found) for rule, found in rules.items()}
        return replace(kinds[0], **kept)

    facts = imputer.model_.facts | {"kinds": [loosest(kinds) for kinds in zip(*by_file, strict=True)]}
    return copy(imputer)._adopt(replace(imputer.model_, facts=facts))


def _admitted(kinds: dict[str, Kind], root: Path, file: Path) -> list[Kind]:
    values = to_values(_read(root, file).to_pandas(), list(kinds), {})
    return [kind.admitting(column) for kind, column in zip(kinds.values(), values.T, strict=True)]


def _gathered(ray: Any, jobs: list[Any]) -> list[Any]:
    try:
        return ray.get(jobs)
    except ray.exceptions.RayError as error:
        # No `ray.cancel`: on a job whose input has just failed, it can abort this process. `_answer` stops by itself.
        cause: Any = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, GaplessError):
            raise GaplessError(str(cause)) from None
        if isinstance(cause, ray.exceptions.OutOfMemoryError):
            raise GaplessError("a worker ran out of memory; use more --parts or fewer --workers") from None
        raise


def _read(root: Path, file: Path) -> pa.Table:
    """With the columns that folder names such as `site=north` stand for."""

    def read(file: Path) -> pa.Table:
        return arrow_dataset.dataset([str(file)], partitioning="hive", partition_base_dir=str(root)).to_table()

    return _opened(read, file)


def _split(root: Path, file: Path, series: str, count: int) -> list[pa.Table]:
    table = _read(root, file)
    if series not in table.column_names:
        raise GaplessError(f"{file} has no series column {series!r}, only {listed(table.column_names)}; add it")
    codes, names = pd.factorize(table[series].to_pandas())
    if (codes < 0).any():
        raise GaplessError(f"row {codes.argmin() + 1} of {file} has no {series!r}; give it one, or drop the row")
    part = np.array([zlib.crc32(level_name(name).encode()) % count for name in names.tolist()], int)[codes]
    order = np.argsort(part, kind="stable")
    return [table.take(rows) for rows in np.split(order, np.searchsorted(part[order], np.arange(1, count)))]


def _require(folder: Path) -> None:
    if not folder.is_dir():
        raise GaplessError(f"a worker cannot see {folder.parent}; share it with every machine, at the same path")


def _answer(model: Any, folder: Path, name: Path | str, root: Path, *pieces: pa.Table | Path) -> tuple[int, list[str]]:
    """Write one part's result into `folder`, which is gone if the run has failed. Returns its rows and warnings."""
    _require(folder)
    tables = (_read(root, piece) if isinstance(piece, Path) else piece for piece in pieces)
    frames = [table.to_pandas() for table in tables if len(table)]
    if not frames:
        return 0, []
    has_index = any(frames[0].index.names) or frames[0].index.dtype.kind == "M"
    frame = pd.concat(frames, ignore_index=not has_index)
    del frames
    with warnings.catch_warnings(record=True) as caught, threadpool_limits(1):
        warnings.simplefilter("always", GaplessWarning)
        result = model.transform(frame) if model.kind == "fill" else model.predict(frame)
    _require(folder)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    result.to_parquet(folder / name, index=None if has_index else False)
    return len(result), [str(warning.message) for warning in caught if warning.category is GaplessWarning]
