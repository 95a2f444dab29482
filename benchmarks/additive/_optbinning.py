"""Records optbinning's losses on the credit tables. It needs optbinning, and not dmmi."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

from sklearn.linear_model import LogisticRegression

from benchmarks.tables import credit
from benchmarks.tables.problems import Problem

RECORD = Path(__file__).with_name("optbinning.json")


def card_loss(problem: Problem, special: dict[str, list[int]]) -> float:
    from optbinning import BinningProcess

    columns = list(problem.X_train)
    by_column = {
        column: {
            "max_n_bins": credit.MOST_RANGES,
            "monotonic_trend": "ascending" if direction > 0 else "descending",
            "special_codes": {str(code): [code] for code in special.get(column, [])} or None,
        }
        for column, direction in problem.directions.items()
    }
    levels = [column for column in columns if column not in by_column]
    train, test = (X.astype(dict.fromkeys(levels, object)) for X in (problem.X_train, problem.X_test))
    binning = BinningProcess(columns, categorical_variables=levels, binning_fit_params=by_column)
    binning.fit(train, problem.y_train)
    train, test = (
        binning.transform(X, metric_special="empirical", metric_missing="empirical") for X in (train, test)
    )
    return problem.test_loss(
        LogisticRegression(max_iter=1000).fit(train, problem.y_train).predict_proba(test)
    )


def main(data: Path) -> None:
    losses = {
        name: [
            card_loss(problem, credit.special_values(name, problem)) for problem in credit.splits(data, name)
        ]
        for name in credit.FOLDERS
    }
    RECORD.write_text(json.dumps({"version": version("optbinning"), "losses": losses}, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
