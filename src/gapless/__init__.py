"""Fill, estimate and forecast sensor data that has holes and faults."""

from gapless import lazy

__version__ = "0.1.0"

_HOMES = {
    "Estimator": "tasks.estimator",
    "EstimatorConfig": "config",
    "Forecaster": "tasks.forecaster",
    "ForecasterConfig": "runtime.forecast_config",
    "GaplessError": "errors",
    "Imputer": "tasks.imputer",
    "ImputerConfig": "tasks.filling.config",
    "SeriesClassifier": "tasks.classifier",
    "TCFConfig": "runtime.forecast_config",
    "damage": "damage",
    "demo": "demo",
    "downsample": "table.downsampling",
    "fill": "tasks.imputer",
    "load": "tasks.base",
    "metrics": "metrics",
    "nn": "nn",
    "read": "files",
}
__all__ = list(_HOMES)
__getattr__ = lazy.attributes(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
