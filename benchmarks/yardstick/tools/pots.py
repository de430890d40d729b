"""PyPOTS imputers (`pots:saits`, `pots:helix`, `pots:imputeformer`) on overlapping 48-step windows."""

import numpy as np
import torch
from pypots import imputation

from ..cases import sensors, with_values

STEPS = 48
MODELS = {
    "saits": (
        imputation.SAITS,
        {"n_layers": 2, "d_model": 256, "n_heads": 4, "d_k": 64, "d_v": 64, "d_ffn": 128, "dropout": 0.1},
    ),
    "helix": (
        imputation.HELIX,
        {"d_pe": 16, "d_feature_embed": 16, "d_model": 96, "n_heads": 8, "n_layers": 2, "dropout": 0.1},
    ),
    "imputeformer": (
        imputation.ImputeFormer,
        {"n_layers": 2, "d_input_embed": 32, "d_learnable_embed": 96, "d_proj": 8, "d_ffn": 128, "n_temporal_heads": 4},
    ),
}


class Tool:
    def __init__(self, variant):
        self.build, self.size = MODELS[variant]

    def fill(self, table):
        torch.manual_seed(0)
        rng, columns = np.random.default_rng(0), sensors(table)
        raw = table[columns].to_numpy("float32")
        mean, sd = np.nanmean(raw, 0), np.nanstd(raw, 0)
        z = (raw - mean) / sd
        stride = STEPS if "series" in table else STEPS // 4  # the panel's series are 48 steps each
        rows = np.unique([*range(0, len(z) - STEPS, stride), len(z) - STEPS])[:, None] + np.arange(STEPS)
        windows = z[rows]
        cut = int(0.9 * len(windows))
        check = windows[cut:]
        model = self.build(n_steps=STEPS, n_features=len(columns), epochs=100, patience=10, verbose=False, **self.size)
        model.fit({"X": windows[:cut]}, {"X": np.where(rng.random(check.shape) < 0.1, np.nan, check), "X_ori": check})
        total, count = np.zeros_like(z), np.zeros((len(z), 1))
        np.add.at(total, rows, model.impute({"X": windows}))
        np.add.at(count, rows, 1)
        return with_values(table, columns, total / count * sd + mean)
