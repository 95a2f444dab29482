"""Average contrasts and slopes from mgcv's `lpmatrix`, by the delta method."""

import json
from pathlib import Path

from benchmarks.peers._mgcv import run_script
from benchmarks.tables.questions import RealTable

_SCRIPT = """
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
fit <- gam({formula}, family = {family}, data = rows, method = "REML")
mean_at <- function(name, values) {{
    rows[[name]] <- values
    design <- predict(fit, rows, type = "lpmatrix")
    eta <- drop(design %*% coef(fit))
    c(mean(fit$family$linkinv(eta)), colMeans(design * fit$family$mu.eta(eta)))
}}
answer <- function(question, change) {{
    se <- sqrt(drop(change[-1] %*% vcov(fit, unconditional = TRUE) %*% change[-1]))
    data.frame(question = question, value = change[1], se = se)
}}
contrast <- function(name, at, reference) {{
    answer(paste("contrast in", name), mean_at(name, at) - mean_at(name, reference))
}}
slope <- function(name) {{
    x <- rows[[name]]
    step <- 1e-4 * sd(x)
    answer(paste("slope in", name), (mean_at(name, x + step) - mean_at(name, x - step)) / (2 * step))
}}
write.csv(rbind({questions}), "result.csv", row.names = FALSE)
"""


def answers(table: RealTable, data: Path) -> dict[str, dict[str, float]]:
    """Each question's `value` and `se`."""
    rows = table.read(data)
    formula = "y ~ " + " + ".join([*(f"s({name})" for name in table.curves), *table.levels])
    questions = [f"contrast({json.dumps([name, *sides])[1:-1]})" for name, sides in table.sides(rows).items()]
    questions += [f'slope("{name}")' for name in table.curves]
    script = _SCRIPT.format(formula=formula, family=table.family, questions=", ".join(questions))
    return run_script(script, rows).set_index("question").to_dict("index")
