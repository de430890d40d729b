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
    "Sweep": "report.conditions",
    "TCFConfig": "runtime.forecast_config",
    "damage": "damage",
    "demo": "demo",
    "downsample": "table.downsampling",
    "export": "serve.onnx_file",
    "fill": "tasks.imputer",
    "load": "tasks.base",
    "metrics": "metrics",
    "nn": "nn",
    "read": "files",
    "run_folder": "serve.folders",
    "stress": "report.stress",
}
__all__ = list(_HOMES)
__getattr__ = lazy.attributes(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
