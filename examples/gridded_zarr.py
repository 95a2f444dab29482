"""From Zarr to Zarr: learn evaporation from simulated weather on a grid, with the sea masked.

Writes weather.zarr, predicted.zarr, effects.zarr and evaporation.png.
"""

import numpy as np
import pandas as pd
import xarray as xr

import dmmi


def simulate_weather() -> xr.Dataset:
    rng = np.random.default_rng(0)
    months = pd.date_range("2020-01", periods=48, freq="MS")
    grid = xr.Dataset(coords={"time": months, "lat": np.arange(30.0, 70, 2), "lon": np.arange(0.0, 40, 2)})

    def random(*dims: str) -> xr.DataArray:
        return xr.DataArray(rng.random([grid.sizes[dim] for dim in dims]), dims=dims)

    cube = ("time", "lat", "lon")
    season = -9 * np.cos(2 * np.pi * grid["time"].dt.month / 12)
    temperature = season + 315 - 0.6 * grid["lat"] + 8 * random(*cube)
    moisture, wind, elevation = 0.5 * random(*cube), 12 * random(*cube), 2000 * random("lat", "lon")
    demand = np.exp((temperature - 290) / 16)
    evaporation = 3 * demand * np.tanh(6 * moisture) + 0.3 * np.sqrt(wind) - elevation / 4000 + random(*cube)
    return grid.assign(
        temperature=temperature.assign_attrs(units="K"),
        soil_moisture=moisture.assign_attrs(units="m³/m³"),
        wind=wind.assign_attrs(units="m/s"),
        elevation=elevation.assign_attrs(units="m"),  # has no time dimension, and is broadcast
        evaporation=evaporation.where(elevation > 400).assign_attrs(units="mm/day"),
    )


simulate_weather().chunk(time=12).to_zarr("weather.zarr", mode="w", consolidated=False)

weather = xr.open_zarr("weather.zarr", consolidated=False)
past, recent = weather.sel(time=slice(None, "2022")), weather.sel(time="2023")
area = np.cos(np.deg2rad(weather["lat"]))

model = dmmi.SSAMRegressor().fit(past, "evaporation", sample_weight=area)
print(model)
print(f"R² in the last year: {model.score(recent, recent['evaporation'], sample_weight=area):.3f}")

# Nothing is computed until it is written, a chunk at a time.
lower, upper = model.predict_interval(recent, coverage=0.9)
predicted = xr.Dataset({"evaporation": model.predict(recent), "lower": lower, "upper": upper})
predicted.to_zarr("predicted.zarr", mode="w", consolidated=False)

model.to_xarray().to_zarr("effects.zarr", mode="w", consolidated=False)
model.plot()[0].figure.savefig("evaporation.png")
