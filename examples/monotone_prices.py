"""A price model that can never value a larger or better flat for less, on simulated sales.

Writes prices.png and one_price.png.
"""

import numpy as np
import pandas as pd

import dmmi


def simulate_sales(n: int = 3000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    grades = ["poor", "fair", "good", "new"]
    sales = pd.DataFrame(
        {
            "area": rng.lognormal(4.3, 0.35, n),
            "condition": pd.Categorical(rng.choice(grades, n), grades, ordered=True),
            "balcony": rng.random(n) < 0.4,
            "km to centre": rng.gamma(2.5, 2.5, n),
            "school rating": rng.uniform(1, 10, n),
            "house number": rng.integers(1, 200, n),  # has no effect
        }
    )
    flat = sales["area"] + 9 * sales["condition"].cat.codes + 6 * sales["balcony"]
    place = 3 * np.exp(-sales["km to centre"] / 5) + 0.12 * sales["school rating"]
    return sales.assign(price=1500 * flat * (1 + place) * rng.lognormal(0, 0.06, n))


sales = simulate_sales()
train, test = sales[:2400], sales[2400:]

# The features that are not named are monotone too, in a direction that the fit learns.
model = dmmi.MMIRegressor(directions={"area": 1, "condition": 1, "km to centre": -1}).fit(train, "price")
print(model)
print(f"R² on new sales: {model.score(test, test['price']):.3f}")

gain = model.predict(test.assign(area=test["area"] + 5)) - model.predict(test)
print(f"Five more square metres add between {gain.min():,.0f} and {gain.max():,.0f}")

model.plot()[0].figure.savefig("prices.png")
model.plot("row", test.iloc[0]).figure.savefig("one_price.png")
