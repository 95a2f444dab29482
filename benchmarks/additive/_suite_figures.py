"""dmmi's figures on a table of the suite, over those of its recorded peers."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks._measure import cpu_timed
from benchmarks._reported import held_out_score
from benchmarks.additive.comparison import fit, mean_ratio, warm_up
from benchmarks.peers import RELEASE, read_record
from benchmarks.tables import forty
from benchmarks.tables.problems import Problem

PEERS = {RELEASE: "Over release", "ebm-4-bags": "Over EBM", "catboost": "Over CatBoost"}
REPORTED = "Reported over test"
TIME = "Time over release"


def _constant_loss(problem: Problem) -> float:
    """The training rows' loss under their mean, or their classes' shares."""
    y = problem.y_train
    constant = np.unique(y, return_counts=True)[1] / len(y) if problem.has_classes else y.mean()
    return replace(problem, y_test=y).test_loss(np.full((len(y), *np.shape(constant)), constant))


def split_figures(problem: Problem, peer_losses: pd.Series) -> dict[str, float]:
    warm_up(problem.loss)
    # Real test rows have new levels, and values past the training range.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        model, seconds = cpu_timed(lambda: fit(problem))
        predict = model.predict_proba if problem.has_classes else model.predict
        loss = problem.test_loss(np.asarray(predict(problem.X_test)))
    return {
        "Rows": len(problem.y_train),
        "Terms": len(model.terms_),
        "Loss": loss,
        **(loss / peer_losses.reindex(list(PEERS))).rename(PEERS),
        REPORTED: (1 - held_out_score(model)) * _constant_loss(problem) / loss,
        "Seconds": seconds,
    }


def table_figures(data: Path, name: str) -> pd.Series:
    """Means over a table's splits. Those of ratios to a peer are geometric."""
    peers = forty.peer_losses(data).loc[name]
    splits = pd.DataFrame(
        split_figures(problem, peers.loc[seed]) for seed, problem in forty.splits(data, name).items()
    )
    figures = splits.mean()
    figures.update(splits[list(PEERS.values())].apply(mean_ratio))
    # The data folder's seconds come from another machine.
    release = read_record().get(("suite", name, RELEASE), {})
    figures[TIME] = figures["Seconds"] / release.get("seconds", np.nan)
    return figures


def summary(tables: pd.DataFrame) -> pd.DataFrame:
    """Of each ratio, over the tables. The worst reported loss is the most optimistic."""
    ratios = tables[[*PEERS.values(), REPORTED, TIME]]
    worst = ratios.max()
    worst[REPORTED] = ratios[REPORTED].min()
    rows = {"Geometric mean": ratios.apply(mean_ratio), "Median": ratios.median(), "Worst": worst}
    return pd.DataFrame(rows).T
