"""LightGBM on hand-made features (ridge regression past 20 targets).

`boosted:plain` trains on the rows as given, the usual pipeline. `boosted` also trains on copies with the
test's own kind of damage, as an expert who knew the test would.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..cases import sensors
from .common import by_series, calendar

TREES = {"n_estimators": 300, "learning_rate": 0.05, "colsample_bytree": 0.5, "verbose": -1}


class Tool:
    def __init__(self, variant):
        self.rates = [0] if variant == "plain" else [0, 0.05, 0.2, 0.4, 0.6, 0.75]

    def copies(self, case, train):
        rng = np.random.default_rng(1234)
        return [case.degraded(train, rate, rng) for rate in self.rates]

    def fill(self, table):
        """One model a channel, on its neighbours in time and its 16 closest channels, under further masking."""
        columns, rng, out = sensors(table), np.random.default_rng(0), table.copy()
        likeness = table[columns].corr().abs().fillna(0)
        clock = pd.Series(np.arange(len(table), dtype=float), index=table.index)

        def around(values):
            frame = table.drop(columns=columns).assign(v=values, t=clock.where(values.notna()))
            groups = by_series(frame, ["v", "t"])
            before, after = (
                groups.ffill().groupby(groups.ngroup()).shift(),
                groups.bfill().groupby(groups.ngroup()).shift(-1),
            )
            back, ahead = clock - before.t, after.t - clock
            line = ((before.v * ahead + after.v * back) / (back + ahead)).fillna(before.v).fillna(after.v)
            return line.fillna(values.median()), [
                before.v,
                after.v,
                back,
                ahead,
                *(groups.v.shift(k) for k in (-24, -2, 2, 24)),
            ]

        lines = pd.DataFrame({c: around(table[c])[0] for c in columns})
        for c in columns:
            others = likeness[c].drop(c).nlargest(16).index
            gaps = table[c].isna()

            def features(values, others=others):
                line, near = around(values)
                seen = table[others].where(values.notna(), axis=0)
                drift = table[others] - seen.interpolate(limit_direction="both")
                x = np.column_stack(
                    [
                        line,
                        *(n - line if i not in (2, 3) else n for i, n in enumerate(near)),
                        table[others],
                        table[others] - lines[others],
                        drift,
                        calendar(table.time),
                    ]
                )
                return x, line.to_numpy()

            xs, ys = [], []
            for _ in range(4):
                moved = np.roll(gaps, rng.integers(1, len(table) // 48) * 48 + 7) & ~gaps
                x, line = features(table[c].mask(moved))
                xs.append(x[moved]), ys.append((table[c].to_numpy() - line)[moved])
            model = LGBMRegressor(objective="l1", **TREES).fit(np.vstack(xs), np.concatenate(ys))
            x, line = features(table[c])
            out.loc[gaps, c] = (line + model.predict(x))[gaps].astype(table[c].dtype)
        return out

    def estimator(self, case):
        k, wide = case.rows_per_step, len(case.targets) > 20
        low, high = case.train[case.inputs].min(), case.train[case.inputs].max()

        def features(table):
            groups = by_series(table, case.inputs)
            parts = [groups.ffill()]
            for window in (5,) if wide else (5 * k, 20 * k) if k == 1 else (k, 3 * k, 10 * k):
                rolling = groups.rolling(window, min_periods=1)
                stats = ("median",) if wide else ("median", "std", "min", "max")
                parts += [getattr(rolling, s)().droplevel(0).sort_index() for s in stats]
            if wide:
                parts = [p.clip(low, high, axis=1).ffill().fillna((low + high) / 2) for p in parts]
            return np.column_stack([*parts, *([] if wide else [table[case.inputs]])])

        keep = case.train[case.targets].notna().all(axis=1).to_numpy() & (np.arange(len(case.train)) % k == 0)
        x = np.vstack([features(copy)[keep] for copy in self.copies(case, case.train)])
        y = np.vstack([case.train[case.targets].to_numpy()[keep]] * len(self.rates))
        if case.options.get("classes"):
            model = LGBMClassifier(**TREES).fit(x, y[:, 0])
        elif wide:
            model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 6))).fit(x, y)
        else:
            model = MultiOutputRegressor(LGBMRegressor(**TREES)).fit(x, y)
        return lambda table: pd.DataFrame(model.predict(features(table)), columns=case.targets)

    def classifier(self, case, train):
        def features(table):
            groups = by_series(table, case.inputs)
            steps = groups.ffill().groupby(table.series).diff().abs().groupby(table.series, sort=False)
            stats = groups.agg(["median", "mean", "std", "min", "max", "first", "last", "count"])
            return pd.DataFrame(np.hstack([stats, steps.mean(), steps.median()]), index=stats.index)

        labels = train.groupby("series", sort=False)[case.targets[0]].first()
        x = np.vstack([features(copy) for copy in self.copies(case, train)])
        model = LGBMClassifier(**{**TREES, "learning_rate": 0.02, "num_leaves": 15}).fit(
            x, np.tile(labels, len(self.rates))
        )

        def predict(table):
            x = features(table)
            return pd.Series(model.predict_proba(x.to_numpy())[:, 1], index=x.index)

        return predict
