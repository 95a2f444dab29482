"""Tables for choosing the additive estimators' constants. No benchmark scores on any of them."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from benchmarks.tables.mixed import load

_MAX_ROWS = 8000

# By kind and name: the target, and the columns left out because they restate it or name the row.
_TABLES = {
    "regression": {
        "AER/CollegeDistance": ("score", ""),
        "AER/Guns": ("violent", "murder robbery"),
        "AER/PSID7682": ("wage", "id"),
        "AER/USSeatBelts": ("fatalities", ""),
        "DAAG/ais": ("pcBfat", "lbm"),
        "datasets/quakes": ("depth", ""),
        "Ecdat/BudgetUK": ("wfood", "wfuel wcloth walc wtrans wother"),
        "Ecdat/Cigar": ("sales", ""),
        "Ecdat/Clothing": ("sales", "tsales"),
        "Ecdat/Diamond": ("price", ""),
        "Ecdat/Star": ("tmathssk", "treadssk"),
        "Ecdat/VietNamH": ("lntotal", "lnmed lnrlfood lnexp12m commune"),
        "Ecdat/Workinghours": ("hours", ""),
        "MASS/gilgais": ("e80", ""),
        "MASS/nlschools": ("lang", "class"),
        "modeldata/biomass": ("HHV", "sample dataset"),
        "modeldata/deliveries": ("time_to_delivery", ""),
        "modeldata/hotel_rates": ("avg_price_per_room", "arrival_date historical_adr"),
        "mosaicData/Births": ("births", "date day_of_week"),
        "mosaicData/Galton": ("height", "family"),
        "mosaicData/Weather": ("avg_humidity", "date high_humidity low_humidity precip"),
        "openintro/fastfood": ("calories", "item cal_fat salad"),
        "palmerpenguins/penguins": ("body_mass_g", ""),
        "wooldridge/attend": ("final", "stndfnl termGPA"),
    },
    "binary": {
        "AER/SwissLabor": ("participation", ""),
        "carData/Wells": ("switch", ""),
        "DAAG/dengue": ("NoYes", ""),
        "DAAG/monica": ("outcome", "hosp"),
        "Ecdat/Benefits": ("ui", "bluecol"),
        "mlmRev/Contraception": ("use", "woman"),
        "modeldata/stackoverflow": ("Remote", ""),
    },
    "multiclass": {
        "carData/Chile": ("vote", ""),
        "dslabs/olive": ("area", "region"),
        "Ecdat/Mode": ("choice", ""),
    },
    "count": {
        "AER/Affairs": ("affairs", ""),
        "carData/Ornstein": ("interlocks", ""),
        "COUNT/azpro": ("los", ""),
        "COUNT/mdvis": ("numvisit", "educ1 educ2 educ3 agegrp age1 age2 age3"),
        "lme4/Arabidopsis": ("total.fruits", ""),
    },
}


def tuning_tables() -> dict[str, tuple[str, pd.DataFrame, np.ndarray]]:
    """Each table's kind, X and y, shuffled and cut to 8,000 rows. Classes are numbered from 0."""
    whole = {"sklearn/breast_cancer": ("binary", *load_breast_cancer(return_X_y=True, as_frame=True))}
    for kind, tables in _TABLES.items():
        for name, (target, left_out) in tables.items():
            whole[name] = (kind, *load(name, target, left_out.split()))
    shuffled = {}
    for name, (kind, X, y) in whole.items():
        rows = np.random.default_rng(0).permutation(len(y))[:_MAX_ROWS]
        shuffled[name] = (kind, X.iloc[rows].reset_index(drop=True), np.asarray(y, float)[rows])
    return shuffled
