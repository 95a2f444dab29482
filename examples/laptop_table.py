"""From a table with text, dates and gaps to a plotted, saved model: two years of simulated bicycle hires.

Writes overview.png, which is the picture on the manual's first page, and hires.zarr.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dmmi


def simulate_hires(n: int = 4000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    day, hour = rng.integers(0, 730, n), rng.uniform(5, 23, n)
    date = pd.Timestamp("2023-01-01") + pd.to_timedelta(day, unit="D")
    temperature = 14 - 9 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 5, n)
    weather = pd.Series(rng.choice(["clear", "cloudy", "rain", "storm"], n, p=[0.45, 0.3, 0.2, 0.05]))
    wind = rng.gamma(4, 4, n)
    rush = np.exp(-(((hour - 8) / 1.3) ** 2)) + np.exp(-(((hour - 17.5) / 1.8) ** 2))
    hires = (
        220
        + np.where(date.day_of_week < 5, 260 * rush, 110 * np.exp(-(((hour - 14) / 4) ** 2)))
        + 170 * np.exp(-(((temperature - 22) / 11) ** 2))
        + weather.map({"clear": 20, "cloudy": 0, "rain": -70, "storm": -130})
        - 4 * np.maximum(wind - 12, 0)
        + rng.normal(0, 25, n)
    )
    return pd.DataFrame(
        {
            "date": date,
            "hour": hour,
            "day": np.where(date.day_of_week < 5, "weekday", "weekend"),
            "temperature": temperature,
            "weather": weather,
            "wind": np.where(rng.random(n) < 0.1, np.nan, wind),
            "pressure": rng.normal(1013, 8, n),  # has no effect
            "hires": hires,
        }
    )


table = simulate_hires()
train, test = table[:3000], table[3000:]

model = dmmi.SSAMRegressor().fit(train, "hires")
print(model)
print(f"R² on new rows: {model.score(test, test['hires']):.3f}")
lower, upper = model.predict_interval(test, coverage=0.9)
print(f"90% intervals cover {test['hires'].between(lower, upper).mean():.0%} of them")

figure, axes = plt.subplots(2, 3, figsize=(12, 6.4), layout="constrained")
figure.get_layout_engine().set(w_pad=0.12, h_pad=0.1)
model.plot(ax=axes)
figure.savefig("overview.png", dpi=120)
model.save("hires.zarr", overwrite=True)
