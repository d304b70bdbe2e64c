"""Models: fitting, predicting, cross-validating, searching and stopping early."""

import libcst as cst

from leakguard.flow import names
from leakguard.flow.columns import UNKNOWN_COLUMNS, Column, single
from leakguard.flow.events import (
    NO_MARKS,
    Augment,
    Choose,
    Chooser,
    Evaluate,
    Fit,
    Learn,
    Learner,
    Marks,
    Predict,
    Scoring,
    Site,
    Window,
    among,
    only,
)
from leakguard.flow.library.scores import choose, show
from leakguard.flow.library.splitting import fold_step
from leakguard.flow.rows import TRAINING, By, Cut, Rows, Step, disjoint
from leakguard.flow.state import Call, State
from leakguard.flow.values import (
    Data,
    Estimator,
    Form,
    Instance,
    Items,
    Table,
    Value,
    all_marks,
    as_data,
    constant,
    marks_of,
)

MAX_FITS = 6
_PATIENCE = (
    "early_stopping_rounds",
    "early_stopping_round",
    "early_stopping",
    "od_wait",
    "od_type",
    "patience",
)
_WATCHED = ("eval_set", "validation_data", "valid_sets", "evals")


def estimator_of(state: State, value: Value, role: str = "model") -> Estimator:
    """The state of an object, which is taken to have the role if it had none."""
    data = value.base if isinstance(value, Instance) else as_data(value)
    if data.estimator is None:
        data.estimator = Estimator(role, "", data.loops if data.loops is not None else state.loops)
    return data.estimator


def settings_of(value: Value) -> Marks:
    """The choices that went into an estimator, and that a new fit does not undo."""
    data = value.base if isinstance(value, Instance) else as_data(value)
    own = data.estimator.settings if data.estimator else NO_MARKS
    return only(own | data.marks, Choose)


def _shaping(features: Data) -> Marks:
    return only(marks_of(features), Learn, Choose, Window)


def _without_batches(rows: Rows) -> Rows:
    """All the rows that a loop over rows or batches goes through."""
    trailing = []
    for part in rows.parts:
        for step in reversed(part.steps):
            if step.cut.by is not By.ITEM and step.cut.name != "batch":
                break
            trailing.append(step)
    return rows.without(trailing)


def _fit_event(site: Site, model: Estimator, rows: Rows, features: Data, label: Data) -> Fit:
    columns = features.columns.vague() if _picks_columns(model) else features.columns
    aligned = label.rows is not None and features.rows == label.rows
    return Fit(
        site, rows, columns, label.columns, only(marks_of(label) - features.marks, Window), aligned
    )


def _picks_columns(model: Estimator, depth: int = 0) -> bool:
    if "olumn" in model.name or model.name == "FunctionTransformer":
        return True
    inner = [step.estimator if isinstance(step, Data) else None for step in model.steps]
    return depth < 4 and any(e is None or _picks_columns(e, depth + 1) for e in inner)


def fit(call: Call, model: Estimator, features: Data, label: Data, goes_on: bool = False) -> None:
    """Train a model. One that `goes_on` keeps what it had learnt."""
    state = call.state
    rows = _without_batches(state.rows_of(features))
    state.align([features, label])
    event = _fit_event(call.site, model, rows, features, features.label or label)
    goes_on = (
        goes_on or model.role == "network" or constant(model.options.get("warm_start")) is True
    )
    if features is label:
        state.autoencoders = (event,)
    record_fit(state, model, event, _shaping(features) | _made_by_models(features), goes_on)


def _made_by_models(features: Data) -> Marks:
    """A model whose output is a feature is a transformer. Out-of-fold predictions are fair."""
    return frozenset(
        Learn(fit.site, Learner.TRANSFORMER, made.model.name, fit.rows, fit.label.blend().origins)
        for made in among(marks_of(features), Predict)[-MAX_FITS:]
        for fit in made.fits[-1:]
        if not any(step.cut.by is By.FOLD for step in fit.rows.steps())
    )


def fit_and_score(call: Call, tables: list[Data]) -> Data | None:
    """One call that is given the features and labels of both sides of a split."""
    train = tables[0]
    apart = [t for t in tables if t.rows and train.rows and disjoint(t.rows, train.rows)]
    if len(apart) < 2:
        return None
    model = Data()
    fit(call, estimator_of(call.state, model), train, Data())
    return evaluate(call, model, apart[0])


def record_fit(state: State, model: Estimator, event: Fit, marks: Marks, goes_on: bool) -> None:
    state.emit(event)
    if goes_on:
        around = [loop for loop in state.loops if loop not in model.loops]
        event.carried = frozenset().union(*[loop.splits for loop in around])
        model.fits = (*model.fits[-MAX_FITS:], event)
        model.learnt |= marks
    else:
        model.fits, model.learnt, model.scores = (event,), marks, NO_MARKS


def predict(state: State, site: Site, value: Value, features: Data) -> Data:
    model = estimator_of(state, value)
    rows = _without_batches(state.rows_of(features))
    inputs = marks_of(features)
    marks = model.learnt | settings_of(value) | _shaping(features)
    # An encoder is never fitted itself: it shares the layers of an autoencoder.
    fits = model.fits or (state.autoencoders if model.name == "Model" else ())
    event = state.emit(Predict(site, model, rows, fits, marks, only(inputs, Augment)))
    return Data(features.rows, single(Column()), only(inputs, Learn, Window) | {event})


def evaluate(call: Call, model: Value, features: Data, scoring: Scoring = Scoring.SCORE) -> Data:
    """`model.score(X, y)`"""
    [prediction] = among(predict(call.state, call.site, model, features).marks, Predict)
    return Data(marks=_scored(call, prediction, scoring, is_sweep=scoring is Scoring.LOG))


def _scored(call: Call, prediction: Predict, scoring: Scoring, is_sweep: bool = False) -> Marks:
    state, rows = call.state, prediction.rows
    event = Evaluate(
        call.site, scoring, prediction, rows, prediction.marks, state.loops, state.caller, is_sweep
    )
    return frozenset([state.emit(event)])


def backward(call: Call) -> Value:
    """`loss.backward()` trains whatever made the predictions in the loss."""
    marks = marks_of(call.args[0])
    trained = [(prediction, prediction.rows) for prediction in among(marks, Predict)]
    for loss in among(marks, Evaluate):
        loss.scoring = Scoring.TRAINING
        trained.append((loss.prediction, loss.rows))
    for prediction, rows in dict(trained[-MAX_FITS:]).items():
        event = Fit(call.site, rows, UNKNOWN_COLUMNS, UNKNOWN_COLUMNS)
        record_fit(call.state, prediction.model, event, prediction.marks, goes_on=True)
    return Data()


def _out_of_fold(call: Call, model: Value, features: Data, label: Data, step: Step) -> Predict:
    """Predictions for each fold, by a fresh copy of the model trained on the other folds."""
    state, estimator = call.state, estimator_of(call.state, model)
    rows = state.rows_of(features)
    state.align([features, label])
    event = _fit_event(call.site, estimator, rows.then(step), features, features.label or label)
    marks = settings_of(model) | _shaping(features) | _made_by_models(features)
    fits = (state.emit(event),)
    return state.emit(
        Predict(call.site, estimator, rows.then(step.opposite()), fits, marks, NO_MARKS)
    )


def cross_validate(call: Call) -> Value:
    model, features, label = (
        call.arg(0, "estimator") or Data(),
        call.data(1, "X"),
        call.data(2, "y"),
    )
    rows = call.state.rows_of(features)
    step = fold_step(call, call.arg(None, "cv"), rows, call.arg(None, "groups"))
    prediction = _out_of_fold(call, model, features, label, step)
    if call.name == "cross_val_predict":
        return Data(rows, single(Column()), frozenset([prediction]))
    return Data(
        marks=_scored(call, prediction, Scoring.CROSS_VALIDATION, call.name == "validation_curve")
    )


def search(call: Call, value: Value, features: Data, label: Data) -> None:
    """Fit a search: score each candidate by cross-validation, choose, and refit on all the rows."""
    model = estimator_of(call.state, value)
    rows = call.state.rows_of(features)
    step = fold_step(call, model.options.get("cv"), rows, call.arg(None, "groups"))
    scores = _scored(call, _out_of_fold(call, value, features, label, step), Scoring.SEARCH, True)
    fit(call, model, features, label)
    model.scores = scores
    if not _has_one_candidate(model.options.get("param_grid")):
        model.learnt |= choose(call.state, call.site, model.name, scores, Chooser.SEARCH)


def tuned_itself(state: State, model: Data, fitted: Fit) -> Marks:
    """The choice that a model such as `LassoCV` made while it was fitted."""
    call, name = Call(state, fitted.site, "fit", []), estimator_of(state, model).name
    step = fold_step(call, None, fitted.rows, None)
    prediction = _out_of_fold(call, model, Data(fitted.rows), Data(), step)
    return choose(
        state, fitted.site, name, _scored(call, prediction, Scoring.SEARCH), Chooser.SEARCH
    )


def _has_one_candidate(grid: Value | None) -> bool:
    return (
        isinstance(grid, Table)
        and grid.rest is None
        and all(isinstance(v, Items) and not v.rest and len(v.items) == 1 for v in grid.members())
    )


def watch(call: Call, value: Value, features: Data, options: dict[str, Value]) -> Marks:
    """Score the rows that a fit is told to watch, and stop early on them if it is told to."""
    state, model = call.state, estimator_of(call.state, value)
    watched = _watched(call, model, features)
    given = call.arg(None, "callbacks") or options.get("callbacks")
    if watched is not None:
        model.scores = evaluate(call, value, watched, Scoring.LOG).marks
    _run_own_callbacks(call, value, given)
    if watched is None:
        return NO_MARKS
    callbacks = _callbacks(given)
    if "stopper" in callbacks or _stops_early(model, options):
        model.learnt |= choose(state, call.site, "early stopping", model.scores, Chooser.STOPPING)
    if "checkpoint" in callbacks:
        state.checkpoints = choose(
            state, call.site, "the checkpoint", model.scores, Chooser.STOPPING
        )
    return model.scores


def _run_own_callbacks(call: Call, network: Value, callbacks: Value | None) -> None:
    for callback in callbacks.members() if isinstance(callbacks, Items) else ():
        if isinstance(callback, Instance) and callback.of.find("on_epoch_end"):
            callback.attributes["model"] = network
            with call.state.looping():
                call.state.invoke_method(callback, call.onward("on_epoch_end", Data(), Data()))


def experiment(call: Call) -> Value:
    """PyCaret's `setup`, after which each model's cross-validation is displayed."""
    validation = call.onward(call.name, Data(), call.data(0, "data"))
    show(call.state, call.site, [cross_validate(validation)])
    return Data()


def tune_network(call: Call) -> Value:
    """Keras Tuner's `search`, which chooses by the score on the watched rows."""
    tuner, features = estimator_of(call.state, call.args[0]), call.data(1, "x")
    fit(call, tuner, features, call.data(2, "y"))
    if scores := watch(call, call.args[0], features, {}):
        tuner.learnt |= choose(call.state, call.site, "the search", scores, Chooser.SEARCH)
    return Data()


def stop_by(call: Call) -> Value:
    """An early stopper that a hand-written loop calls with each score."""
    scores = only(all_marks(call.operands), Evaluate)
    chosen = choose(call.state, call.site, "early stopping", scores, Chooser.STOPPING)
    for score in among(scores, Evaluate):
        score.prediction.model.learnt |= chosen
    return Data()


def _watched(call: Call, model: Estimator, features: Data) -> Data | None:
    given = call.arg(3 if call.name == "train" and call.package == "xgboost" else None, *_WATCHED)
    if given is None and call.option(None, "validation_split") not in (None, 0) and features.rows:
        step = Step(hash("validation_split"), TRAINING, Cut(By.SPLIT, call.site))
        model.fits[-1].rows = model.fits[-1].rows.then(step)
        return features.with_rows(features.rows.then(step.opposite()))
    if isinstance(given, Items) and "validation_data" not in call.kwargs:
        pairs = call.kwargs.get("eval_set") and not any(
            isinstance(i, Items) or as_data(i).label for i in given.items
        )
        sets = [given] if pairs else given.members()
        held = [s for s in sets if _first(s).rows != features.rows]
        given = held[-1] if held else None
    return None if given is None else _first(given)


def _first(value: Value) -> Data:
    return as_data(value.items[0] if isinstance(value, Items) and value.items else value)


def _callbacks(value: Value | None) -> set[str]:
    """The roles of the callbacks that act on the validation score."""
    roles = set()
    for member in value.members() if isinstance(value, Items) else [value]:
        if callback := as_data(member).estimator:
            monitor = constant(callback.options.get("monitor"))
            on_validation = not isinstance(monitor, str) or monitor.startswith("val")
            keeps_best = constant(callback.options.get("save_best_only")) is True
            if on_validation and (callback.role == "stopper" or keeps_best):
                roles.add(callback.role)
    return roles


def _stops_early(model: Estimator, options: dict[str, Value]) -> bool:
    if "use_best_model" in options:
        return constant(options["use_best_model"]) is not False
    patient = any(
        constant(options[name]) not in (None, False) for name in _PATIENCE if name in options
    )
    return patient or model.name.startswith(("CatBoost", "TabNet"))


def _options(call: Call) -> dict[str, Value]:
    params = call.arg(0, "params")
    given = params.entries if isinstance(params, Table) else {}
    return {str(key): value for key, value in given.items()} | call.kwargs


def boost(call: Call) -> Value:
    """`lightgbm.train` and `xgboost.train`"""
    settings = only(all_marks(call.operands), Choose)
    model = Estimator("model", call.package, call.state.loops, settings=settings)
    booster, features = Data(estimator=model), call.data(1, "train_set", "dtrain")
    fit(call, model, features, Data())
    watch(call, booster, features, _options(call))
    return booster


def boost_across_folds(call: Call) -> Value:
    """`lightgbm.cv` and its kin, which give a score for each round."""
    features = call.data(0 if call.package == "catboost" else 1, "train_set", "dtrain", "pool")
    step = fold_step(call, call.arg(None, "folds"), call.state.rows_of(features), None)
    model = Data(marks=all_marks(call.operands))
    prediction = _out_of_fold(call, model, features, Data(), step)
    return Data(marks=_scored(call, prediction, Scoring.CROSS_VALIDATION, is_sweep=True))


def optimise(call: Call, objective: Value | None) -> Marks:
    """Try an objective many times. Return its scores and the choice among them."""
    if objective is None:
        return NO_MARKS
    extra = call.arg(None, "args")
    with call.state.looping():
        trial = call.onward("objective", Data(), *(extra.items if isinstance(extra, Items) else []))
        scores = only(marks_of(call.state.invoke(objective, trial)), Evaluate)
    return scores and scores | choose(call.state, call.site, "the search", scores, Chooser.SEARCH)


def run_graph(call: Call) -> Value:
    """TensorFlow 1: running an optimiser's step on some rows trains, and all else predicts."""
    features, graph = call.data(2, "feed_dict"), call.state.graph
    fetches = call.arg(1) if call.name == "run" else call.args[0]
    if features.rows is None:
        return Data()
    fetched = fetches.members() if isinstance(fetches, Items) else [fetches]
    if any(as_data(fetch).form is Form.TRAINING_STEP for fetch in fetched):
        fit(call, estimator_of(call.state, graph, "network"), features, Data())
        return Data()
    if names.is_score(_fetched_name(call)):
        return evaluate(call, graph, features)
    return predict(call.state, call.site, graph, features)


def _fetched_name(call: Call) -> str:
    node = call.site.node
    if not isinstance(node, cst.Call) or not isinstance(node.func, cst.Attribute):
        return ""
    return names.spelling(node.args[0].value if call.name == "run" else node.func.value)
