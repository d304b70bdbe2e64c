"""Models: fitting, predicting and scoring."""

import libcst as cst

from leakguard.flow import names
from leakguard.flow.columns import UNKNOWN_COLUMNS, Column, single
from leakguard.flow.events import (
    NO_MARKS,
    Augment,
    Choose,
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
from leakguard.flow.rows import By, Rows, disjoint, left_out
from leakguard.flow.state import Call, State
from leakguard.flow.values import (
    Data,
    Estimator,
    Form,
    Instance,
    Items,
    Value,
    as_data,
    constant,
    marks_of,
)

MAX_FITS = 6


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


def shaping(features: Data) -> Marks:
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


def _as_left_out(rows: Rows, model: Estimator) -> Rows:
    """The row that a loop is at is a fold, if the model was trained on all rows but that one."""
    trained = {step.key: step for fit in model.fits[-1:] for step in fit.rows.steps()}
    for step in rows.parts[0].steps:
        position = step.cut.start.symbol if step.cut.start else step.key
        if step.is_single and (others := trained.get(left_out(position))):
            return rows.without([step]).then(others.opposite())
    return rows


def fit_event(site: Site, model: Estimator, rows: Rows, features: Data, label: Data) -> Fit:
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
    event = fit_event(call.site, model, rows, features, features.label or label)
    goes_on = (
        goes_on or model.role == "network" or constant(model.options.get("warm_start")) is True
    )
    if features is label:
        state.autoencoders = (event,)
    record_fit(state, model, event, shaping(features) | made_by_models(state, features), goes_on)


def made_by_models(state: State, features: Data) -> Marks:
    """A model whose output is a feature is a transformer. Out-of-fold predictions are fair."""
    return frozenset(
        _as_learnt(state, made.model, fit)
        for made in among(marks_of(features), Predict)[-MAX_FITS:]
        for fit in made.fits[-1:]
        if not any(step.cut.by is By.FOLD for step in fit.rows.steps())
    )


def _as_learnt(state: State, model: Estimator, fit: Fit) -> Learn:
    """A model that predicts a named column may be filling a feature, and not know the label."""
    saw_labels = not fit.label.only and fit not in state.autoencoders
    predicted = fit.label.blend().origins
    return Learn(fit.site, Learner.TRANSFORMER, model.name, fit.rows, predicted, saw_labels)


def fit_and_score(call: Call, model: Value, tables: list[Data]) -> Data | None:
    """One call that is given the features and labels of both sides of a split."""
    train = tables[0]
    apart = [t for t in tables if t.rows and train.rows and disjoint(t.rows, train.rows)]
    if len(apart) < 2:
        return None
    estimator = estimator_of(call.state, model)
    fit(call, estimator, train, Data())
    return evaluate(call, model, apart[0], is_sweep=estimator.name.startswith("Lazy"))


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
    rows = _without_batches(_as_left_out(state.rows_of(features), model))
    inputs = marks_of(features)
    marks = model.learnt | settings_of(value) | shaping(features)
    # An encoder is never fitted itself: it shares the layers of an autoencoder.
    fits = model.fits or (state.autoencoders if model.name == "Model" else ())
    event = state.emit(Predict(site, model, rows, fits, marks, only(inputs, Augment)))
    return Data(features.rows, single(Column()), only(inputs, Learn, Window) | {event})


def evaluate(
    call: Call,
    model: Value,
    features: Data,
    scoring: Scoring = Scoring.SCORE,
    is_sweep: bool = False,
) -> Data:
    """`model.score(X, y)`"""
    [prediction] = among(predict(call.state, call.site, model, features).marks, Predict)
    return Data(marks=scored(call, prediction, scoring, is_sweep))


def scored(call: Call, prediction: Predict, scoring: Scoring, is_sweep: bool = False) -> Marks:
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
    if any(map(names.is_score, _fetched_names(call))):
        return evaluate(call, graph, features)
    return predict(call.state, call.site, graph, features)


def _fetched_names(call: Call) -> set[str]:
    node = call.site.node
    if not isinstance(node, cst.Call) or not isinstance(node.func, cst.Attribute):
        return set()
    return names.mentioned(node.args[0].value if call.name == "run" else node.func.value)
