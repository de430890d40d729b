"""What all tasks share: their keywords, scikit-learn's conventions, and saving and loading."""

import inspect
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict

from gapless import table
from gapless.errors import GaplessError, listed
from gapless.records import plain, restore
from gapless.runtime.modelfile import ModelFile
from gapless.table.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("gapless")

_TASKS = {
    "classify": ("classifier", "SeriesClassifier"),
    "estimate": ("estimator", "Estimator"),
    "fill": ("imputer", "Imputer"),
    "forecast": ("forecaster", "Forecaster"),
}


class Shared(TypedDict, total=False):
    """The keywords that every task takes, for `**shared: Unpack[Shared]`."""

    time: str | None
    series: str | None
    step: str | float | timedelta | None
    groups: Mapping[str, Sequence[str]] | None
    method: Any
    inputs: Iterable[str] | None
    ignore: Iterable[str] | None
    bounds: Mapping[str, Sequence[float | None]] | None
    hold: Iterable[str] | None
    seed: int
    device: str | None
    checkpoint: str | None


def _fingerprinting(learn: Callable[..., Any]) -> Callable[..., Any]:
    """`fit` or `update`, noting in the model which rows it learned from, so that `gapless.stress` can avoid them."""
    rows = list(inspect.signature(learn).parameters)[1]

    @wraps(learn)
    def learn_and_note(task: "Task", *args: Any, **keywords: Any) -> Any:
        from gapless.tasks.fingerprint import ARRAY, fingerprint

        before, result = task._model, learn(task, *args, **keywords)
        earlier = before.arrays.get(ARRAY) if before and learn.__name__ == "update" else None
        if task._model is not before and (earlier is not None or learn.__name__ == "fit"):
            frame = table.to_pandas(args[0] if args else keywords[rows])
            task.model_.arrays = {**task.model_.arrays, ARRAY: fingerprint(frame, task.schema_, earlier)}
        return result

    return learn_and_note


class Task:
    """A subclass stores its own keywords unchanged, ends `fit` with `_adopt`, and runs from `model_` alone.

    Whatever it derives from `model_` (sessions, say) is a `cached_property`.
    """

    kind: ClassVar[str]  # the key in `_TASKS`
    methods: ClassVar[tuple[str, ...]]
    config_type: ClassVar[type]  # the dataclass that `method` may be an instance of

    def __init_subclass__(cls) -> None:
        for name in {"fit", "update"} & vars(cls).keys():
            setattr(cls, name, _fingerprinting(vars(cls)[name]))

    def __init__(
        self,
        *,
        time: str | None = None,
        series: str | None = None,
        step: str | float | timedelta | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        method: Any = "auto",
        inputs: Iterable[str] | None = None,
        ignore: Iterable[str] | None = None,
        bounds: Mapping[str, Sequence[float | None]] | None = None,
        hold: Iterable[str] | None = None,
        seed: int = 0,
        device: str | None = None,
        checkpoint: str | None = None,
    ) -> None:
        self.time = time
        self.series = series
        self.step = step
        self.groups = groups
        self.method = method
        self.inputs = inputs
        self.ignore = ignore
        self.bounds = bounds
        self.hold = hold
        self.seed = seed
        self.device = device
        self.checkpoint = checkpoint
        self._model: ModelFile | None = None

    @property
    def model_(self) -> ModelFile:
        if self._model is None:
            raise NotFitted(f"this {type(self).__name__} is not fitted; call fit first, or use gapless.load")
        return self._model

    @property
    def schema_(self) -> Schema:
        return self.model_.schema

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, atomically."""
        self.model_.write(path)

    def _learn_schema(self, frame: "pd.DataFrame", besides: Sequence[str] = ()) -> Schema:
        """Check the shared keywords against a training table, in which `besides` are no inputs."""
        if not isinstance(self.method, self.config_type) and self.method not in self.methods:
            raise GaplessError(
                f"{type(self).__name__} has no method {self.method!r}; "
                f"choose {listed(self.methods)} or give a {self.config_type.__name__}"
            )
        roles = ("time", "series", "step", "groups", "inputs", "ignore", "bounds", "hold")
        schema = table.learn_schema(frame, besides=besides, **{role: getattr(self, role) for role in roles})
        log.info("inputs: %s", listed(schema.columns, 40))
        return schema

    def _run_settings(self) -> dict[str, Any]:
        """Keywords for `training.loop.train`."""
        return {"seed": self.seed, "device": self.device, "checkpoint": self.checkpoint}

    def _adopt(self, model: ModelFile) -> Self:
        """Become `model`, exactly as a later `load` of its file would."""
        model.params = model.params or {**self.get_params(), "device": None, "checkpoint": None}
        model.params, model.facts = json.loads(json.dumps([model.params, model.facts], default=plain))
        self.__dict__ = {**self.__getstate__(), "_model": model}
        return self

    def _adopt_update(self, tuned: ModelFile | None) -> Self:
        """End an `update`: become the tuned model or, where there is none, stay as before."""
        log.info("updated the model" if tuned else "kept the old weights: new ones did no better on held-out rows")
        return self._adopt(tuned) if tuned else self

    def __getstate__(self) -> dict[str, Any]:
        derived = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in derived}

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        signatures = (
            inspect.signature(vars(base)["__init__"]) for base in cls.__mro__[:-1] if "__init__" in vars(base)
        )
        parameters = (parameter for signature in signatures for parameter in list(signature.parameters.values())[1:])
        return {
            parameter.name: parameter.default for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD
        }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self._defaults().keys():
            raise GaplessError(f"{type(self).__name__} has no keyword {listed(sorted(unknown))}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        transformer = TransformerTags() if hasattr(self, "transform") else None
        return Tags(None, TargetTags(required=False), transformer, input_tags=InputTags(allow_nan=True))


class NotFitted(GaplessError, AttributeError):
    """Also an AttributeError, so that `hasattr(task, "model_")` works as scikit-learn expects."""


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model. Predicting and streaming with it need no torch."""
    model = ModelFile.read(path)
    if model.task not in _TASKS:
        raise GaplessError(
            f"{path} holds a model for {model.task!r}, which this gapless does not know; upgrade gapless"
        )
    module, name = _TASKS[model.task]
    kind = getattr(import_module(f"gapless.tasks.{module}"), name)
    params = dict(model.params)
    if isinstance(params["method"], dict):
        params["method"] = restore(kind.config_type, params["method"])
    return kind(**params)._adopt(model)
