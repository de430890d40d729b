"""NeuralForecast models (`nixtla:NHITS`, `:PatchTST`, `:FEDformer`, ...) on interpolated rows with its mask column."""

import logging

import pandas as pd
from neuralforecast import NeuralForecast, models
from neuralforecast.losses.pytorch import MSE

from ..cases import LOOKBACK, sensors
from .common import interpolated

logging.disable(logging.INFO)


class Tool:
    def __init__(self, variant):
        self.build = getattr(models, variant)

    def forecaster(self, train, horizon):
        columns = sensors(train)
        mean, sd = train[columns].mean(), train[columns].std()

        def long(table):
            z = ((interpolated(table) - mean) / sd).fillna(0).assign(ds=table.time)
            return z.melt("ds", var_name="unique_id", value_name="y").assign(
                available_mask=table[columns].notna().melt().value * 1.0
            )

        size = (
            {"n_series": len(columns), "windows_batch_size": 32}
            if self.build.MULTIVARIATE
            else {"windows_batch_size": 128}
        )
        model = self.build(
            h=horizon,
            input_size=LOOKBACK,
            loss=MSE(),
            max_steps=1000,
            val_check_steps=100,
            early_stop_patience_steps=3,
            inference_windows_batch_size=256,
            enable_progress_bar=False,
            enable_model_summary=False,
            logger=False,
            **size,
        )
        fitted = NeuralForecast([model], freq="h")
        fitted.fit(long(train), val_size=len(train) // 10)

        def predict(history):
            future = fitted.predict(long(history)).pivot(index="ds", columns="unique_id", values=self.build.__name__)
            return pd.DataFrame(future)[columns] * sd + mean

        return predict
