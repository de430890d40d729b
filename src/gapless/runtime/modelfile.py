"""The model file: a zip of versioned JSON, safetensors arrays and ONNX graphs. Nothing in it is a pickle."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from gapless.atomic import replacing
from gapless.errors import GaplessError
from gapless.records import plain, restore
from gapless.table.schema import Schema

FORMAT = 1
_MANIFEST, _ARRAYS = "manifest.json", "arrays.safetensors"


@dataclass
class ModelFile:
    """All that a fit learns. A fitted task and a loaded one both run from this, so they cannot differ."""

    task: str
    schema: Schema
    facts: dict[str, Any]  # plain JSON values: the config, validation scores and whatever else the task needs
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    graphs: dict[str, bytes] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)  # the task's keywords

    def under(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays that `prefixed(prefix, ...)` named."""
        return {name.partition("/")[2]: array for name, array in self.arrays.items() if name.startswith(f"{prefix}/")}

    def write(self, path: str | os.PathLike[str]) -> None:
        manifest = {
            "format": FORMAT,
            "task": self.task,
            "params": self.params,
            "schema": self.schema,
            "facts": self.facts,
        }
        members = {
            _MANIFEST: json.dumps(manifest, default=plain, indent=1).encode(),
            _ARRAYS: safetensors.numpy.save(
                {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
            ),
            **{f"{name}.onnx": graph for name, graph in self.graphs.items()},
        }
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)  # no date, so equal models are equal files

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "ModelFile":
        if not os.path.isfile(path):  # noqa: PTH113
            raise GaplessError(f"there is no model file {path}; make one with `gapless fit`")
        try:
            with zipfile.ZipFile(path) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] > FORMAT:
                    raise GaplessError(
                        f"{path} has model format {manifest['format']}, and this gapless reads up to {FORMAT}; "
                        "upgrade gapless"
                    )
                arrays = safetensors.numpy.load(archive.read(_ARRAYS))
                graphs = {
                    name.removesuffix(".onnx"): archive.read(name)
                    for name in archive.namelist()
                    if name.endswith(".onnx")
                }
            schema = restore(Schema, manifest["schema"])
            return cls(manifest["task"], schema, manifest["facts"], arrays, graphs, manifest["params"])
        except GaplessError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            safetensors.SafetensorError,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise GaplessError(
                f"{path} is damaged or not a gapless model file ({error}); copy it again, or fit a new one"
            ) from None


def prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}
