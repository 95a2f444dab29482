"""mgcv's bands on the calibration benchmark's draws."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.calibration._cells import EFFECT_ROWS, Cell, Draw
from benchmarks.calibration._figures import Band, band_figures, error, summarise
from benchmarks.peers._mgcv import run_script

_FAMILIES = {
    "squared_error": "gaussian()",
    "poisson": "quasipoisson()",
    "rare_poisson": "quasipoisson()",
    "negative_binomial": "nb()",
    "gamma": "Gamma(link = 'log')",
    "tweedie": "Tweedie(1.5, link = 'log')",
    "two_classes": "binomial()",
}
# Each effect is centred here, since mgcv's own centring ignores the weights.
_SCRIPT = """
rows <- read.csv("rows.csv")
results <- lapply(split(rows, rows$seed), function(rows) {{
    train <- rows[rows$train == 1, ]
    time <- system.time(fit <- suppressWarnings(bam(
        {formula}, family = {family}, data = train, weights = weight, select = TRUE, discrete = TRUE
    )))
    new <- predict(fit, rows[rows$train == 0, ], se.fit = TRUE, discrete = FALSE)
    parts <- list(data.frame(part = "mean", value = new$fit, se = new$se.fit))
    design <- predict(fit, train, type = "lpmatrix", discrete = FALSE)
    for (smooth in fit$smooth) {{
        span <- smooth$first.para:smooth$last.para
        centre <- colSums(design[, span] * train$weight) / sum(train$weight)
        basis <- sweep(head(design[, span], {effect_rows}), 2, centre)
        se <- sqrt(pmax(rowSums((basis %*% fit$Vp[span, span]) * basis), 0))
        parts[[smooth$term]] <- data.frame(part = smooth$term, value = basis %*% coef(fit)[span], se = se)
    }}
    data.frame(seed = rows$seed[1], seconds = time[[1]] + time[[2]], do.call(rbind, parts))
}})
write.csv(do.call(rbind, results), "result.csv", row.names = FALSE)
"""


def can_fit(cell: Cell) -> bool:
    return cell.family == "additive" and cell.response_name in _FAMILIES and _basis_size(cell) >= 5


def _basis_size(cell: Cell) -> int:
    """Enough for Gu and Wahba's wiggly curve where the features are few, and fewer in all than the rows."""
    n_features = cell.truth.n_features
    return min(15 if n_features < 10 else 6, (cell.n_rows - 1) // n_features)


def _rows(drawn: Draw, seed: int) -> pd.DataFrame:
    weight = 1.0 if drawn.weight is None else drawn.weight / drawn.weight.mean()
    train = drawn.X.assign(y=drawn.y, weight=weight, train=1)
    return pd.concat([train, drawn.X_new.assign(y=0, weight=1.0, train=0)]).assign(seed=seed)


def _band(part: pd.DataFrame) -> Band:
    value = part["value"].to_numpy()
    margin = norm.ppf(0.975) * part["se"].to_numpy()
    return value - margin, value + margin


def _draw_figures(cell: Cell, drawn: Draw, result: pd.DataFrame) -> dict[str, float]:
    parts = dict(list(result.groupby("part")))
    lower, upper = map(cell.response.from_link, _band(parts["mean"]))
    effects = {name: _band(parts[name]) for name in drawn.effects}
    prediction = cell.response.from_link(np.asarray(parts["mean"]["value"]))
    figures = {"seconds": result["seconds"].iloc[0], "error": error(cell, drawn, prediction)}
    return figures | band_figures(cell, drawn, (lower, upper), effects)


def figures(cell: Cell) -> dict[str, float]:
    """Of `bam(select = TRUE)` with a smooth of each feature, on the cell's default draws."""
    draws = [cell.draw(seed) for seed in range(cell.n_draws)]
    smooths = [f"s({name}, bs = 'cr', k = {_basis_size(cell)})" for name in draws[0].X]
    script = _SCRIPT.format(
        formula=f"y ~ {' + '.join(smooths)}", family=_FAMILIES[cell.response_name], effect_rows=EFFECT_ROWS
    )
    result = run_script(script, pd.concat(_rows(drawn, seed) for seed, drawn in enumerate(draws)))
    each = [_draw_figures(cell, draws[seed], rows) for seed, rows in result.groupby("seed")]
    return summarise(pd.DataFrame(each))
