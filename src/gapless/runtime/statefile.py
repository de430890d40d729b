"""What streams remember, and its file: a zip of versioned JSON and safetensors arrays, tied to one model."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from gapless.atomic import replacing
from gapless.errors import GaplessError
from gapless.records import plain
from gapless.runtime.modelfile import ModelFile

FORMAT = 1
_MANIFEST, _ARRAYS = "state.json", "memories.safetensors"


@dataclass(slots=True)
class Track:
    """All that one stream remembers."""

    memory: dict[str, np.ndarray]
    clock: int | None = None
    row: list[float] = field(default_factory=list)
    answer: dict[str, Any] = field(default_factory=dict)
    before_leap: "Track | None" = None  # how the stream stood, if its last reading leapt far ahead in time


def digest(model: ModelFile) -> str:
    """Names a model by its inputs, weights and graphs."""
    total = hashlib.sha256(json.dumps([model.task, model.schema.columns, model.schema.step]).encode())
    for name in sorted(model.arrays):
        total.update(model.arrays[name].tobytes())
    for name in sorted(model.graphs):
        total.update(model.graphs[name])
    return total.hexdigest()[:32]


def write_state(
    path: str | os.PathLike[str], model: ModelFile, tracks: Mapping[Any, Track], notes: Mapping[str, Any] | None = None
) -> None:
    """`notes` are plain JSON values that the caller needs back, such as half-assembled steps."""
    pieces: dict[str, list[np.ndarray]] = {}

    def entry(track: Track) -> dict[str, Any]:
        before = track.before_leap and entry(track.before_leap)
        for name, array in track.memory.items():
            pieces.setdefault(name, []).append(array.ravel())
        shapes = {name: array.shape for name, array in track.memory.items()}
        return {"shapes": shapes, "clock": track.clock, "row": track.row, "answer": track.answer, "before": before}

    streams = [[_checked_id(key), entry(track)] for key, track in tracks.items()]
    manifest = {"format": FORMAT, "model": digest(model), "streams": streams, "notes": notes or {}}
    arrays = safetensors.numpy.save({name: np.concatenate(parts) for name, parts in pieces.items()})
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, default=plain))
        archive.writestr(zipfile.ZipInfo(_ARRAYS), arrays)


def read_state(path: str | os.PathLike[str], model: ModelFile) -> tuple[dict[Hashable, Track], dict[str, Any]]:
    """The tracks and the notes."""
    if not os.path.isfile(path):  # noqa: PTH113
        raise GaplessError(f"there is no state file {path}; a stream writes one with `save`")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise GaplessError(
                    f"{path} has state format {manifest['format']}, and this gapless reads up to {FORMAT}; "
                    "upgrade gapless"
                )
            if manifest["model"] != digest(model):
                raise GaplessError(f"{path} is the state of another model; use that model, or a new state file")
            unread = safetensors.numpy.load(archive.read(_ARRAYS))
        return {_hashable(key): _track(entry, unread) for key, entry in manifest["streams"]}, manifest["notes"]
    except (GaplessError, PermissionError, MemoryError):
        raise
    except Exception as error:  # zipfile, json and safetensors each have several ways to fail
        raise GaplessError(
            f"{path} is damaged or not a gapless state file ({error}); move it away to start afresh"
        ) from None


def _track(entry: dict[str, Any], unread: dict[str, np.ndarray]) -> Track:
    before = entry["before"] and _track(entry["before"], unread)
    memory = {}
    for name, shape in entry["shapes"].items():
        size = math.prod(shape)
        memory[name], unread[name] = unread[name][:size].reshape(shape).copy(), unread[name][size:]
    return Track(memory, entry["clock"], entry["row"], entry["answer"], before)


def _checked_id(key: Any) -> Any:
    if isinstance(key, tuple):
        return [_checked_id(part) for part in key]
    if key is None or isinstance(key, str | int | float | np.integer):
        return key
    raise GaplessError(f"cannot save the stream id {key!r:.40}; use text, numbers or tuples of them")


def _hashable(key: Any) -> Hashable:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key
