"""A model is fitted, and predicts. Predictions remember which rows their model saw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leakguard.replay.calls import PASS, Call
from leakguard.replay.events import Fit, Prediction
from leakguard.replay.rows.tracks import Track
from leakguard.replay.rows.values import as_table, as_vector, content, length, row_hashes, take
from leakguard.replay.run import Run
from leakguard.replay.steps import blanking, lists, scores, stopping
from leakguard.replay.steps.estimators import (
    FIT,
    PREDICTS,
    features_and_labels,
    name_of,
    plain_settings,
)
from leakguard.replay.steps.splits import rows_of

SAMPLE_ROWS, SAMPLE_COLUMNS = 2000, 300


def step(run: Run, call: Call) -> Any:
    if call.name in ("fit", "partial_fit"):
        return _fit_built(run, call) if run.tracks.rowed(call.owner) else _fit(run, call)
    if call.name not in (*PREDICTS, "score"):
        return PASS
    X, y = features_and_labels(call)
    track = rows_of(run, X, y if call.name == "score" else None)
    if track is None:
        return PASS
    fit = run.fits[getattr(call.owner, FIT)] if _was_fitted_here(run, call.owner) else None
    if fit:
        call = call.swapped(X, X := blanking.blanked(run, X, fit.blanked))
    predicted = prediction(run, call, fit, track, X)
    if call.name == "score":
        return scores.of_model(run, call, predicted, X, y)
    result = call.run()
    if length(result) != len(track.rows):
        return result
    marks = frozenset([predicted])
    return run.issue(call, result, Track(track.ids, track.age, track.path, marks=marks))


def _was_fitted_here(run: Run, model: Any) -> bool:
    return getattr(model, FIT, len(run.fits)) < len(run.fits)


def _fit(run: Run, call: Call) -> Any:
    call, track = prepared(run, call)
    if track is None:
        return PASS
    X, y = features_and_labels(call)
    columns = blanking.columns_to_blank(run, X, track.rows)
    call = call.swapped(X, blanking.blanked(run, X, columns))
    watched = stopping.watched_rows(run, call)
    if watched is not None and call.place in run.plan.stopped_inside:
        call = stopping.inside_training_rows(run, call)
    X, y = features_and_labels(call)
    fit = fitted(run, call, call.owner, track, X, y)
    fit.watched_ids, fit.blanked = watched, columns
    result = call.run()
    remember(run, fit, call.owner)
    return result


def prepared(run: Run, call: Call) -> tuple[Call, Track | None]:
    """A fit's call and its rows, without those that it must not see."""
    call = lists.adopted(run, call, *features_and_labels(call))
    track = rows_of(run, *features_and_labels(call))
    if track is None or (hidden := run.hidden_from(call, track.rows)) is None:
        return call, track

    def visible(value: Any) -> Any:
        if length(value) == len(hidden):
            run.tracks.set(value := take(value, ~hidden), kept)
        return value

    kept = track.at(np.flatnonzero(~hidden))
    return call.mapped(visible), kept


def _fit_built(run: Run, call: Call) -> Any:
    """statsmodels takes its rows when the model is built."""
    call, track = _rebuilt(run, call, call.owner)
    fit = fitted(run, call, call.owner, track, call.owner.exog, call.owner.endog)
    result = call.run()
    remember(run, fit, result, getattr(result, "_results", result))
    return result


def train(run: Run, call: Call) -> Any:
    """XGBoost's and LightGBM's own `train`, which take their rows in a container."""
    data = call.argument(1, "dtrain", "train_set") if call.role == "boosting" else None
    if not run.tracks.rowed(data):
        return PASS
    call, track = _rebuilt(run, call, data)
    watched = stopping.watched_rows(run, call)
    if watched is not None and call.place in run.plan.stopped_inside:
        call = stopping.inside_training_rows(run, call)
    with run.unwatched():
        booster = call.run()
    fit = fitted(run, call, booster, track, *stopping.contents(track))
    fit.watched_ids = watched
    remember(run, fit, booster)
    return booster


def _rebuilt(run: Run, call: Call, container: Any) -> tuple[Call, Track]:
    track = run.tracks.rowed(container)
    assert track and track.view and track.view.remake
    if (hidden := run.hidden_from(call, track.rows)) is None:
        return call, track
    return call.swapped(container, track.view.remake(~hidden)), track.at(np.flatnonzero(~hidden))


def fitted(run: Run, call: Call, model: Any, track: Track, X: Any, y: Any) -> Fit:
    fit = run.event(Fit, call, track.rows, track.path, name_of(model))
    if run.plan.proving:
        fit.settings = plain_settings(model)
        fit.digest, fit.label_digest = content(X) + repr(fit.settings).encode(), content(y)
    if run.recording and not any(run.passes):
        fit.labels = as_vector(y)
        if isinstance(X, pd.DataFrame | np.ndarray) and len(X) == len(track.rows):
            _keep_sample(run, fit, X)
    return fit


def _keep_sample(run: Run, fit: Fit, X: Any) -> None:
    same = next(
        (each for each in run.fits if each.sample is not None and each.ids is fit.ids), None
    )
    if same and same.digest[:12] == fit.digest[:12]:
        fit.sample, fit.sample_ids = same.sample, same.sample_ids
    elif fit.key[2] < 20:
        fit.sample = as_table(X[:SAMPLE_ROWS]).iloc[:, :SAMPLE_COLUMNS].copy()
        fit.sample_ids = fit.ids[:SAMPLE_ROWS]


def remember(run: Run, fit: Fit, *models: Any) -> None:
    """The note is on the model itself, so that it survives copying and pickling."""
    for model in models:
        setattr(model, FIT, len(run.fits))
    run.fits.append(fit)


def prediction(run: Run, call: Call, fit: Fit | None, track: Track, X: Any) -> Prediction:
    if track.view:
        X = stopping.contents(track)[0]
    # A formula model is handed the whole table, label and all.
    is_formula = hasattr(getattr(call.owner, "model", None), "formula")
    inputs = row_hashes(X) if run.plan.proving and length(X) and not is_formula else None
    if run.recording and fit:
        run.recording.dependence.depend(call.node, fit.node)
    return run.event(Prediction, call, fit, track.rows, track.path, inputs)


def part(track: Track, call: Call, side: int, positions: Any) -> Track:
    return replace(track.at(positions, (call.key, side)), view=None)
