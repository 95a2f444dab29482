"""Trials that come as weighted rows of each outcome. Batches that vary beyond chance are fitted as shares."""

from dataclasses import replace

import numpy as np

from dmmi.additive._fit import fit_additive
from dmmi.additive._settings import Settings
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.data import as_batches
from dmmi.data.table import HeldOut, Table
from dmmi.losses import Binomial


def fit_with_trials(table: Table, settings: Settings) -> tuple[AdditiveModel, HeldOut | None]:
    """As `fit_additive`, to which every other table goes as it is."""
    loss = settings.loss
    may_be_trials = loss.weights_are_trials or (loss.link == "logit" and table.weights_are_counts)
    if not may_be_trials or (batches := as_batches(table)) is None:
        return fit_additive(table, settings)
    model, held_out = fit_additive(batches, replace(settings, loss=Binomial()))
    if loss.weights_are_trials:
        return model, held_out
    if model.dispersion < 1 + 1e-6:  # then a count is just so many rows
        return fit_additive(table, settings)
    score = model.score
    if score and held_out:  # from the batches' deviance to the trials' log loss
        least = float(np.average(Binomial.entropy(held_out.rows.y), weights=held_out.rows.weight))
        score = replace(score, error=least + score.error / 2, constant_error=least + score.constant_error / 2)
    return replace(model, loss=loss, score=score), None
