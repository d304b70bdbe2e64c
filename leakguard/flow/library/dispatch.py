"""Finds the model of a library's function or method, by its role in the tables."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from leakguard import knowledge
from leakguard.flow import names
from leakguard.flow.events import (
    Augment,
    Choose,
    Evaluate,
    Learn,
    Learner,
    Predict,
    Window,
    among,
    only,
    without,
)
from leakguard.flow.library import (
    containers,
    estimators,
    files,
    frames,
    indexing,
    scores,
    splitting,
    stacking,
    statistics,
    trainers,
    training,
)
from leakguard.flow.library.derive import derive
from leakguard.flow.library.indexing import Key
from leakguard.flow.library.training import estimator_of
from leakguard.flow.state import Call
from leakguard.flow.values import (
    Const,
    Data,
    Form,
    Function,
    Instance,
    Items,
    Partial,
    Table,
    Value,
    all_marks,
    as_data,
    marks_of,
    rank,
    symbol_of,
    text_of,
)

_PLOTTING = ("matplotlib", "seaborn", "plotly", "pylab", "bokeh", "missingno")
# Where each function takes its text.
_CAPTIONS = {"title": 0, "set_title": 0, "suptitle": 0, "text": 2, "annotate": 0}
_ARRAY_PACKAGES = ("numpy", "pandas", "torch", "scipy", "tensorflow", "keras", "polars", "math")
_SIZES = (
    "maxlen",
    "max_length",
    "max_len",
    "num_classes",
    "shape",
    "size",
    "batch_size",
    "columns",
    "index",
)
_NEVER_SCORING = frozenset(
    [*sys.stdlib_module_names, *knowledge.packages(), "shap", "eli5", "lime"]
)
_ACCUMULATING = ("update", "update_state", "add_batch")
_POOL_METHODS = ("map", "imap", "imap_unordered", "starmap", "submit", "apply_async")
# A notebook may get these from a star import, or from a cell that is missing.
_USUAL_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib", "sns": "seaborn"}
_ESTIMATORS = (
    *estimators.TRANSFORMERS, *splitting.SPLITTERS, "composite", "model", "detector", "search",
    "sampler", "network", "stopper", "checkpoint", "generator", "unsupervised", "trainer", "settings",
)  # fmt: skip


def call_function(dotted: str, call: Call) -> Value:
    """Call a name from outside the project."""
    package, _, _ = dotted.partition(".")
    package = _USUAL_ALIASES.get(package, package)
    call.package, call.name = package, dotted.rpartition(".")[2]
    name = call.name
    if package in _PLOTTING:
        return _plot(call)
    if name in containers.BUILTINS and package in (
        name,
        "tqdm",
        "collections",
        "pathlib",
        "IPython",
        "pprint",
        "types",
    ):
        return containers.BUILTINS[name](call)
    if dotted.endswith(("path.join", "gfile.glob")):
        return files.join_path(call)
    if name == "partial" and call.args:
        return Partial(call.args[0], call.args[1:], call.kwargs)
    if dotted.endswith("path.exists") and files.was_saved(call):
        return Const(True)
    if dotted == "leakguard.getitem" and len(call.args) > 1:
        return containers.get_item(call.state, call.args[0], Key(call.site, call.args[1:2]))
    if name in ("Thread", "Process") and (target := call.arg(None, "target")):
        call.name, call.args = "apply_async", [target, call.arg(None, "args") or Items([])]
        return containers.run_in_pool(call)
    if name == "delayed" and call.args:
        return call.args[0]
    role = declared_role(call.state.declared, dotted, name) or _role(package, name)
    if role and (result := by_role(role, call)) is not None:
        return result
    if package in ("numpy", "pandas") and name in frames.METHODS:
        return frames.METHODS[name](call)
    return unknown_call(call)


def declared_role(declared: knowledge.Declared, dotted: str, name: str) -> str | None:
    """The role that the settings give to a class or function."""
    for role, listed in [
        ("splitter", declared.splitters),
        ("transformer", declared.transformers),
        ("sampler", declared.samplers),
    ]:
        if any(entry.rpartition(".")[2] == name for entry in listed):
            return role if name[:1].isupper() else f"{role}-function"
    return None


@cache
def _role(package: str, name: str) -> str | None:
    if found := knowledge.role(package, name):
        return found
    if package == name:  # It came from a star import, or from a cell that is missing.
        candidates = ("sklearn", "imblearn", "keras", "xgboost", "lightgbm")
        if found := next((r for p in candidates if (r := knowledge.role(p, name))), None):
            return found
    if name.islower() and names.is_resampling(name) and package not in knowledge.packages():
        return "sampler-function"
    if package == "numpy" or name.endswith("_split") or (package == "scipy" and name != "resample"):
        return knowledge.role("pandas", name) or knowledge.role("sklearn", name)
    return names.role_of_class(name) if not name.islower() and package != "torch" else None


def by_role(role: str, call: Call) -> Value | None:
    if role in _ESTIMATORS and (call.name[:1].isupper() or role not in ("row-wise", "encoder")):
        return estimators.construct(call, role)
    return _BY_ROLE[role](call) if role in _BY_ROLE else None


def call_method(receiver: Value, call: Call) -> Value:
    """Call a method of anything but a project's class or module."""
    name = call.name
    call.args, call.is_method = [receiver, *call.args], True
    if isinstance(receiver, Const):
        return _string_method(call)
    if isinstance(receiver, Table) and (result := containers.dict_method(call, receiver)):
        return result
    if isinstance(receiver, Items) and (result := containers.list_method(call, receiver)):
        return result
    data = receiver.base if isinstance(receiver, Instance) else as_data(receiver)
    if (
        data.estimator
        and data.estimator.role == "trainer"
        and (result := trainers.method(call, data.estimator))
    ):
        return result
    if name == "train_test_split":  # of a Hugging Face data set
        return Table(
            dict(
                zip(
                    ("train", "test"),
                    splitting.hold_out(call.onward(name, data)).items,
                    strict=True,
                )
            )
        )
    if name == "split" and _is_splitter(data, call):
        return splitting.folds(call)
    if name == "sample" and data.estimator and data.estimator.role == "sampler":
        return splitting.resample(call, data.estimator.name, call.operands[1:])
    if name == "search" and data.estimator:
        return training.tune_network(call)
    if name in estimators.METHODS and _has_estimator_method(data, call):
        return estimators.METHODS[name](call)
    if data.estimator or isinstance(receiver, Instance):
        return _other_estimator_method(receiver, call)
    if name in ("minimize", "apply_gradients"):
        estimator_of(call.state, call.state.graph, "network").loops = call.state.loops
        return Data(form=Form.TRAINING_STEP)
    if data.form is Form.PLOT or name in ("plot", "hist", "boxplot"):
        call.args = call.args[data.form is Form.PLOT :]
        return _plot(call)
    if "feed_dict" in call.kwargs or (name == "run" and isinstance(call.arg(2), Table)):
        return training.run_graph(call)
    if (
        name in _POOL_METHODS
        and isinstance(call.arg(1), (Function, Partial))
        and len(call.args) > 2
    ):
        call.args = call.args[1:]
        return containers.run_in_pool(call)
    if data.form is Form.NOISE and (role := knowledge.role("numpy", name)):
        call.args, call.is_method = call.args[1:], False
        return by_role(role, call) or Data()
    if name == "select" and data.columns.exact:
        return frames.select(call)
    if name in frames.METHODS:
        return frames.METHODS[name](call)
    if (role := _method_role(name)) and (result := _BY_ROLE[role](call)):
        return result
    return unknown_call(call)


@cache
def _method_role(name: str) -> str | None:
    found = (knowledge.role(package, name) for package in ("pandas", "torch", "polars"))
    role = next(filter(None, found), None)
    not_methods = (
        "loader",
        "model-loader",
        "cut-at",
        "blank",
        "noise",
        "column",
        "wrapper",
        "repeat",
    )
    return role if role in _BY_ROLE and (role not in not_methods or name == "repeat") else None


def _is_splitter(data: Data, call: Call) -> bool:
    if data.estimator:
        return True
    given = call.data(1, "X")
    return bool(given.rows and given.rows.firm) and not (data.rows and data.rows.firm)


def _has_estimator_method(data: Data, call: Call) -> bool:
    if call.name == "transform" and not data.estimator:
        return data.form is not Form.GROUPED and bool(call.data(1, "X").rows)
    if call.name in ("train", "eval", "compile") and not data.estimator:
        return not call.args[1:] or isinstance(call.args[1], Const) and not text_of(call.args[1])
    return True


def _other_estimator_method(receiver: Value, call: Call) -> Value:
    if call.name in ("to", "cuda", "cpu", "double", "float", "set_output", "get_booster"):
        return receiver
    if call.name.startswith("save"):
        return files.note_checkpoint(call)
    if call.name == "apply":  # `net.apply(reset_weights)`
        training.estimator_of(call.state, receiver).loops = call.state.loops
        return receiver
    if call.name in ("children", "modules"):
        return Items([], receiver)
    if call.name.startswith("predict"):
        return estimators.METHODS["predict"](call)
    if call.name in ("forward", "__call__"):
        call.args = call.args[1:]
        return call_object(receiver, call)
    if call.name == "add":
        network = training.estimator_of(call.state, receiver)
        network.settings |= only(all_marks(call.args[1:]), Choose)
        network.learnt |= estimators.adapted_layers(call.args[1:])
    return unknown_call(call)


def _string_method(call: Call) -> Value:
    text = text_of(call.args[0])
    if call.name in ("lower", "upper", "strip") and len(call.args) == 1:
        return Const(getattr(text, call.name)())
    if call.name in ("startswith", "endswith") and (affix := text_of(call.arg(1))):
        return Const(getattr(text, call.name)(affix))
    result = derive(call.operands[1:])
    result.marks = without(result.marks, Window)  # It slid over characters.
    result.symbol = hash((call.name, *map(symbol_of, call.operands)))
    result.text = text.rpartition("}")[2] if call.name == "format" else ""
    return result


def call_object(value: Value, call: Call) -> Value:
    """Call an object: a network, a loss, or anything else."""
    data = value.base if isinstance(value, Instance) else as_data(value)
    if scores.compares_with_truth(call.operands) and not names.is_network(call.name):
        return scores.metric(call)
    role = data.estimator.role if data.estimator else None
    if role == "stopper":
        return training.stop_by(call)
    features = max(map(as_data, call.operands), key=rank, default=Data())
    if features.rows and (
        role in ("network", "model") or (role is None and names.is_network(call.name))
    ):
        estimator_of(call.state, value, "network")
        return training.predict(call.state, call.site, value, features)
    if call.name == "Parallel" or data.text == "Parallel":
        return call.arg(0) or Data()
    call.args = [*call.args, Data(marks=marks_of(data))]
    return unknown_call(call)


def unknown_call(call: Call) -> Value:
    """A call that no table knows is taken to work row by row."""
    state = call.state
    operands = [*call.args, *(v for k, v in call.kwargs.items() if k not in _SIZES)]
    is_arithmetic = call.package in _ARRAY_PACKAGES
    if len(operands) > 1 and (
        scores.measures_error(call.site, operands)
        if is_arithmetic
        else scores.compares_with_truth(operands)
    ):
        scored = scores.score(state, call.site, operands)
        if call.is_method and call.name in _ACCUMULATING and isinstance(meter := operands[0], Data):
            meter.marks = scored.marks
        if not is_arithmetic:
            return scored
    if judged := _judged(call):
        return judged
    if (paired := _paired(call, operands)) is not None:
        return paired
    data = derive(operands, led=call.is_method)
    keeps_rows = call.is_method or call.package in _ARRAY_PACKAGES or rank(data) > 1
    if purpose := _asked_for(call):
        data.rows = (
            state.source((call.name, purpose, *map(symbol_of, call.args[:1])), purpose)
            if rank(data) < 3
            else data.rows and data.rows.then(indexing.named_step(state, call.site, 0, purpose))
        )
    elif not (data.rows and keeps_rows) and not only(data.marks, Evaluate, Learn):
        data.rows, data.form = state.unknown().rows, Form.PLAIN
    if call.name in ("RandomState", "default_rng"):
        data.form = Form.NOISE
    data.loops, data.text = state.loops, "Parallel" if call.name == "Parallel" else ""
    return augmented(call, data)


def _judged(call: Call) -> Data | None:
    """`report(model, X_test, y_test)` or `run(X_train, y_train, X_test, y_test)`, out of sight."""
    is_foreign = (
        call.package not in _NEVER_SCORING and not call.is_method and len(call.operands) > 2
    )
    if not is_foreign and not names.is_score(call.name):
        return None
    tables = list(map(as_data, call.operands))
    models = [table for table in tables if table.estimator and table.estimator.fits]
    features = [table for table in tables if rank(table) >= 3]
    if len(features) >= 4 and not models and not any(map(names.purpose, call.targets)):
        return training.fit_and_score(call, features)
    if models and len(features) >= (1 if names.is_score(call.name) else 2):
        return training.evaluate(call, models[0], features[-1 if len(features) >= 4 else 0])
    return None


def augmented(call: Call, data: Data) -> Data:
    if names.is_augmenting(call.name):
        return data.copy(frozenset([Augment(call.site, call.name)]))
    return data


def _asked_for(call: Call) -> str | None:
    """The part of a data set that a call asks for, as in `MNIST(train=False)`."""
    if isinstance(train := call.option(None, "train", "is_train"), bool):
        return names.TRAIN if train else names.TEST
    texts = (text_of(operand) for operand in call.operands if isinstance(operand, Const))
    return next(
        (
            names.purpose(text)
            for text in texts
            if text in ("train", "test", "val", "valid", "validation")
        ),
        None,
    )


def _paired(call: Call, operands: list[Value]) -> Value | None:
    """`X_train, X_test = unknown(X_train, X_test)` keeps the two apart."""
    if len(call.targets) < 2:
        return None
    tables = [data for data in map(as_data, operands) if data.rows and data.rows.firm]
    if len({table.rows for table in tables}) < 2:
        return None
    results: list[Value] = []
    for position, target in enumerate(call.targets):
        purpose = names.purpose(target)
        called = [
            t
            for t in tables
            if t.rows and purpose and t.rows.purposes(call.state.names) == {purpose}
        ]
        match = called[:1] or (
            tables[position : position + 1] if len(tables) == len(call.targets) else []
        )
        results.append(derive(match) if match else call.state.unknown())
    return Items(results)


def _plot(call: Call) -> Value:
    """Plotting predictions beside the truth, or for a part that was split off, judges them."""
    if call.name in _CAPTIONS:
        scores.show(call.state, call.site, call.operands[_CAPTIONS[call.name] :][:1])
    elif predictions := among(all_marks(call.operands), Predict):
        rows = predictions[-1].rows
        split_off = rows.is_divided and len(rows.sources()) == 1 and call.name == "plot"
        if split_off or scores.compares_with_truth(call.operands):
            scores.score(call.state, call.site, call.operands)
    return Data(form=Form.PLOT)


def _positions(call: Call) -> Value:
    given = call.data(0)
    if given.form is Form.LENGTH and given.about and given.about.rows:
        return Data(given.about.rows, form=Form.POSITIONS)
    if given.rows and given.rows.firm:
        return given.with_rows(given.rows)
    return Data(call.state.unknown().rows, form=Form.POSITIONS)


def _labelled(call: Call) -> Value:
    first = call.arg(0, "data")
    features = as_data(first.items[0] if isinstance(first, Items) and first.items else first)
    call.state.rows_of(features)
    data = features.copy()
    data.label = call.data(1, "label")
    return data


def _wrapper(call: Call) -> Value:
    """A `DataLoader`, or a wrapper around a network."""
    wrapped, sampler = call.arg(0, "dataset") or Data(), call.data(None, "sampler")
    if call.name != "DataLoader":
        return wrapped
    data = as_data(wrapped)
    call.state.rows_of(data)
    if sampler.rows and sampler.rows.is_divided and sampler.form is Form.POSITIONS:
        return indexing.get(call.state, data, Key(call.site, [sampler], "iloc"))

    return data.copy()


def _subset(call: Call) -> Value:
    data = call.data(0, "dataset")
    call.state.rows_of(data)
    return indexing.get(call.state, data, Key(call.site, [call.data(1, "indices")], "iloc"))


def _clone(call: Call) -> Value:
    value = call.arg(0) or Data()
    if isinstance(value, Instance):
        return Instance(value.of, dict(value.attributes), estimators.clone(call, value.base))
    if isinstance(value, Items):
        return replace(value, items=list(value.items))
    if isinstance(value, Table):
        return replace(value, entries=dict(value.entries))
    return estimators.clone(call, value) if isinstance(value, Data) else value


def _optimiser(call: Call) -> Value:
    if call.name == "create_study" or call.name[0].isupper():
        call.kwargs = call.kwargs | dict(zip(["f"], call.args, strict=False))
        return estimators.construct(call, "optimiser")
    marks = training.optimise(call, call.arg(0, "fn", "fun", "func"))
    if call.package == "hyperopt":  # It returns the best settings, and keeps the scores apart.
        call.data(None, "trials").marks |= marks
        marks = without(marks, Evaluate)
    return Data(marks=marks)


def _importance(call: Call) -> Value:
    return Data(
        marks=statistics.learn(call, call.data(1, "X"), Learner.STATISTIC, True), form=Form.SUMMARY
    )


def _augmentation(call: Call) -> Value:
    return derive(call.args[:1]).copy(frozenset([Augment(call.site, call.name)]))


_BY_ROLE: dict[str, Callable[[Call], Value]] = {
    "statistic": statistics.statistic,
    "label-statistic": statistics.label_statistic,
    "group-statistic": statistics.reduction,
    "reduction": statistics.reduction,
    "learning-function": statistics.learning_function,
    "transformer-function": statistics.learning_function,
    "encoder": statistics.encoding_function,
    "window": statistics.window,
    "rolling-statistic": statistics.window,
    "shift": statistics.shift,
    "missingness": statistics.missingness,
    "importance": _importance,
    "row-wise": frames.element_wise,
    "element-wise": frames.element_wise,
    "keeps-columns": frames.keeps_columns,
    "column": frames.expression,
    "stack-rows": stacking.stack_rows,
    "stack-columns": stacking.stack_columns,
    "repeat": stacking.repeat,
    "split": splitting.hold_out,
    "splitter-function": splitting.hold_out,
    "parts-split": splitting.into_parts,
    "cut-at": splitting.cut_at,
    "draw": splitting.draw,
    "shuffle": splitting.shuffle,
    "sampler-function": lambda call: splitting.resample(call, call.name, call.operands),
    "augmentation": _augmentation,
    "augmenter": lambda call: Data(marks=frozenset([Augment(call.site, call.name, on_read=True)])),
    "noise": lambda call: Data(marks=only(all_marks(call.args[:2]), Learn), form=Form.NOISE),
    "experiment": training.experiment,
    "blank": lambda call: Data(),
    "positions": _positions,
    "subset": _subset,
    "wrapper": _wrapper,
    "labelled-data": _labelled,
    "clone": _clone,
    "data-model": estimators.data_model,
    "formula-model": estimators.data_model,
    "cross-validation": training.cross_validate,
    "curve": training.cross_validate,
    "boosting": training.boost,
    "boosting-cv": training.boost_across_folds,
    "optimiser": _optimiser,
    "score": scores.metric,
    "loss": scores.metric,
    "score-table": scores.metric,
    "score-plot": lambda call: (
        training.evaluate(call, call.arg(0) or Data(), call.data(1, "X"))
        if as_data(call.arg(0)).estimator
        else scores.metric(call)
    ),
    "extreme-position": scores.extreme_position,
    "ranking": scores.ranking,
    "loader": files.load,
    "sample-loader": files.load_sample,
    "folder-loader": files.load_folder,
    "model-loader": files.load_model,
    "saver": files.save,
}
