"""What fit, predict and show do. Each returns the command's exit code."""

import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from inspect import signature
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

import fastsearch
from fastsearch.cli import picture
from fastsearch.cli.arguments import STOPPED_SHORT, SUCCESS
from fastsearch.cli.summary import report
from fastsearch.data.frames import column_labels
from fastsearch.estimators.effects import deviations
from fastsearch.io.atomic import replacing
from fastsearch.io.dataset import NUMBERS, TEXTS, Dataset, Layout, Request
from fastsearch.io.models import load, save
from fastsearch.io.predictions import write_predictions
from fastsearch.io.reading import read
from fastsearch.runtime.context import stop_requested
from fastsearch.runtime.rules import COMMON, check_all

ROLES = NUMBERS | TEXTS
PER_COLUMN = ("penalty_weights", "feature_groups", "lower_bounds", "upper_bounds")
RECALLED = ("target", "weight", "offset", "strata")  # Flags that a saved model remembers.


def fit(options: Namespace) -> int:
    model, settings = _estimator(options)
    _recall_columns(options, model, model.fit)
    inputs = [options.path, *(options.target or []), *(vars(options).get(flag) for flag in ROLES)]
    _check_output(options.out, inputs)
    _check_output(options.plot, [*inputs, options.out, options.warm_start])
    if options.plot:
        picture.check(options.plot)
    supervised = get_tags(model).target_tags.required
    _check_flags(options, model, supervised)
    # Arrays are quicker, but a table's names are needed where a parameter or a summary uses them.
    parameters = model.get_params()
    by_name = any(isinstance(parameters.get(name), dict) for name in PER_COLUMN)
    named = by_name or options.summary or parameters.get("categorical") is not None
    purpose = {"supervised": supervised, "labels": is_classifier(model), "named": named}
    data = _read(options, model, fitting=True, **purpose)
    clusters = data.extras.pop("clusters", None)
    with _stopping_on_sigterm():
        seconds, short = _fit(model, data, settings)
        model._column_flags = {flag: vars(options)[flag] for flag in RECALLED}
        if options.out:
            save(model, options.out)
        terminated = stop_requested.is_set()
    summary = None
    if options.summary and not short:
        cov_type = options.cov_type or "nonrobust"
        summary = model.summary(data.X, data.y, **data.extras, cov_type=cov_type, clusters=clusters)
    elif options.summary:
        warnings.warn("A fit that stopped short has no standard errors.", stacklevel=1)
    print(report(model, options.json, summary, rows=data.X.shape[0], seconds=seconds), flush=True)
    if options.plot and not terminated:
        picture.save(model, data, summary, options.plot)
    return STOPPED_SHORT if short else SUCCESS


def _check_flags(options: Namespace, model: Any, supervised: bool) -> None:
    name = type(model).__name__
    if is_classifier(model) and len(options.target or []) > 1:
        raise ValueError("A classifier takes one --target.")
    if options.target and not supervised:
        raise ValueError(f"{name} takes no --target; leave that column out with --ignore.")
    if (options.cov_type or options.clusters) and not options.summary:
        raise ValueError("--cov-type and --clusters need --summary.")
    if options.summary and not hasattr(model, "summary"):
        raise ValueError(f"{name} has no standard errors for --summary to print.")
    if options.summary and not model._is_unpenalised():
        fix = "C=inf" if "C" in model.get_params() else "alpha=0"
        raise ValueError(f"--summary needs a fit with no penalty and no bounds: try --set {fix}.")


def predict(options: Namespace) -> int:
    model = _load(options.model)
    if options.times and not hasattr(model, "predict_survival"):
        raise ValueError(f"This {type(model).__name__} gives no survival curves for --times.")
    _recall_columns(options, model, model.predict_survival if options.times else model.predict)
    _check_output(options.out, [options.path, options.model, options.offset, options.strata])
    if options.probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"This {type(model).__name__} gives no probabilities.")
    if options.unseen:
        model.unseen = options.unseen
    data = _read(options, model)
    _forget_names(model, data)
    if options.times:
        chances = model.predict_survival(data.X, list(options.times.values()), **data.extras)
        columns = _named("prediction", model.predict(data.X))
        columns |= _named("survival", chances, options.times)
    else:
        columns = _named("prediction", model.predict(data.X, **data.extras))
    if options.probabilities:
        columns |= _named("probability", model.predict_proba(data.X), model.classes_)
    if options.out:
        with replacing(options.out, "w", encoding="utf-8", newline="") as file:
            write_predictions(file, columns)
    else:
        write_predictions(sys.stdout, columns)
    return SUCCESS


def show(options: Namespace) -> int:
    print(report(_load(options.model), options.json))
    return SUCCESS


def _load(path: Path) -> Any:
    model = load(path)
    if hasattr(model, "steps"):
        raise ValueError(f"{path} holds a Pipeline. Use it from Python, with fastsearch.load.")
    return model


def _estimator(options: Namespace) -> tuple[Any, dict[str, Any]]:
    """The model to fit, and the parameters that hold for this run alone."""
    if not (options.model or options.warm_start):
        raise ValueError("Name the model with --model, or go on from one with --warm-start.")
    model = (
        _load(options.warm_start) if options.warm_start else getattr(fastsearch, options.model)()
    )
    name, chosen = type(model).__name__, dict(options.set or [])
    if options.model not in (None, name):
        raise ValueError(f"--model asks for {options.model}, but {options.warm_start} is a {name}.")
    settings: dict[str, Any] = {} if "verbose" in chosen else {"verbose": sys.stderr.isatty()}
    if options.max_time is not None:
        settings["max_time"] = options.max_time
    if options.warm_start and "warm_start" in model.get_params():
        settings["warm_start"] = True
    model.set_params(**chosen)
    check_all(COMMON | model._rules, vars(model) | settings)  # Before a long read, not after it.
    return model, settings


def _recall_columns(options: Namespace, model: Any, method: Any) -> None:
    """Give the flags that are not set their values in the model's fit, so that the same problem
    goes on. Refuse those for which `method` has no argument."""
    takes = {"target", *(flag for flag in ROLES if ROLES[flag] in signature(method).parameters)}
    for flag in vars(options).keys() & RECALLED:
        if flag not in takes and getattr(options, flag):
            raise ValueError(f"{type(model).__name__}.{method.__name__} takes no --{flag}.")
        if flag in takes and not getattr(options, flag):
            setattr(options, flag, getattr(model, "_column_flags", {}).get(flag))


def _check_output(path: Path | None, inputs: list[Any]) -> None:
    """Refuse now what would fail after a long fit, or would destroy an input."""
    if path is None:
        return
    if any(other and _is_same(Path(other), path) for other in inputs):
        raise ValueError(f"Will not write {path}: the command uses that file for something else.")
    folder = path.resolve().parent
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if not (path.exists() and not path.is_file()) and not os.access(f"{folder}/", os.W_OK):
        raise ValueError(f"Cannot write {path}: {folder} is not a folder that can be written to.")


def _is_same(a: Path, b: Path) -> bool:
    """Where the disk ignores letter case, only the files themselves can tell."""
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _read(options: Namespace, model: Any, **purpose: Any) -> Dataset:
    given = {field.name: getattr(options, field.name, None) for field in fields(Request)}
    flags = {name: value for name, value in given.items() if value is not None}
    return read(Request(**flags | purpose, layout=Layout.of(model)))


def _fit(model: Any, data: Dataset, settings: dict[str, Any]) -> tuple[float, bool]:
    """Fit under the run's `settings`, which the saved model does not keep.

    Returns the seconds, and whether the fit stopped short. Its warning tells that, and not its
    certificate: SGD with tol=None runs to its end but claims no convergence.
    """
    own = {name: getattr(model, name) for name in settings}
    layout = Layout.of(model) or data.layout
    _forget_names(model, data)
    start = perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.set_params(**settings).fit(data.X, data.y, **data.extras)
    seconds = perf_counter() - start
    if hasattr(model, "coef_"):
        model._deviations = deviations(model, data.X, data.extras.get("sample_weight"))
    layout.record(model.set_params(**own))
    notes = [warning.message for warning in caught if warning.category is not ConvergenceWarning]
    for note in notes:
        warnings.warn(note, stacklevel=1)
    return seconds, len(notes) < len(caught)


def _forget_names(model: Any, data: Dataset) -> None:
    """An array has no names to check, and the reader has matched its columns already."""
    if column_labels(data.X) is None:
        vars(model).pop("feature_names_in_", None)


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, lambda *_: stop_requested.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        stop_requested.clear()


def _named(name: str, values: Any, suffixes: Any = None) -> dict[str, Any]:
    if values.ndim == 1:
        return {name: values}
    suffixes = np.arange(values.shape[1]) + 1 if suffixes is None else suffixes
    return {f"{name}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)}
