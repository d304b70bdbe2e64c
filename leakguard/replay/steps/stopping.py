"""Early stopping. Corrected, it watches a part of the training rows instead of the scored ones."""

from typing import Any

import numpy as np

from leakguard.replay.calls import Call, spread
from leakguard.replay.rows.tracks import Track
from leakguard.replay.rows.values import Ints, length, take
from leakguard.replay.run import Run
from leakguard.replay.steps.estimators import features_and_labels

VALIDATION_SHARE = 0.2
_WATCHLISTS = (
    "eval_set", "evals", "valid_sets", "validation_data", "eval_X", "eval_y", "X_val", "y_val",
)  # fmt: skip
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "od_wait", "use_best_model")


def contents(track: Track) -> tuple[Any, Any]:
    """The features and labels that a library's own container was built from."""
    assert track.view
    built: Call = track.view.frame
    return built.argument(0, "data"), built.argument(1, "label")


def _watchlists(call: Call) -> list[Any]:
    named = [call.kwargs[name] for name in _WATCHLISTS if name in call.kwargs]
    return named or list(call.args[3:4] if call.owner is None else ())


def watched_rows(run: Run, call: Call) -> Ints | None:
    """The rows whose score stops the fit, if any do."""
    tracks = [track for each in spread(_watchlists(call)) if (track := run.tracks.rowed(each))]
    return tracks[-1].rows if tracks and _stops_early(call) else None


def _stops_early(call: Call) -> bool:
    settings = call.owner.get_params() if hasattr(call.owner, "get_params") else call.subject
    settings = {**(settings if isinstance(settings, dict) else {}), **call.kwargs}
    stoppers = (type(each).__name__ for each in settings.get("callbacks") or ())
    # CatBoost keeps its best round, and scikit-learn's boosting stops, unless told otherwise.
    by_default = "X_val" in settings or (
        call.package == "catboost" and "use_best_model" not in settings
    )
    return by_default or any(map(settings.get, _PATIENCE)) or "EarlyStop" in " ".join(stoppers)


def inside_training_rows(run: Run, call: Call) -> Call:
    X, y = (call.args[1], None) if call.owner is None else features_and_labels(call)
    track = run.tracks.rowed(X) or run.tracks.rowed(y)
    assert track
    count = len(track.rows)
    watch = np.random.default_rng(run.session.seed).permutation(count) < VALIDATION_SHARE * count

    def rows(value: Any, keep: Any) -> Any:
        return track.view.remake(keep) if track.view and track.view.remake else take(value, keep)

    def changed(value: Any) -> Any:
        if (own := run.tracks.rowed(value)) and run.plan.hides(own.rows).any():
            is_label = y is not None and np.shape(value)[1:] == np.shape(y)[1:]
            return rows(y if is_label else X, watch)
        if value is X or (length(value) == count and not isinstance(value, tuple)):
            return rows(value, ~watch)
        return type(value)(map(changed, value)) if type(value) in (list, tuple) else value

    return call.mapped(changed)
