"""The command's grammar, and its exit codes."""

import ast
import re
from argparse import ArgumentParser, ArgumentTypeError
from math import inf
from pathlib import Path
from typing import Any

import fastsearch
from fastsearch.estimators import ESTIMATORS

SUCCESS, BAD_INPUT, STOPPED_SHORT, INTERRUPTED, BROKEN_PIPE = 0, 2, 3, 130, 141


def _short(name: str) -> str:
    """LogisticRegressionCV is logistic-cv, and SGDRegressor is sgd-regressor."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]|CV$)", "-", name).lower()
    return re.sub(r"(?<!linear)-regression", "", words)


MODELS = {_short(name): name for name in ESTIMATORS}
NPY = "With .npy data, each COLUMN is another .npy file."
WORDS = {"true": True, "false": False, "none": None, "inf": inf}


def parser() -> ArgumentParser:
    root = ArgumentParser(
        "fastsearch",
        description="Fit models with certified solvers.",
        epilog=f"Exit codes: {SUCCESS} done; {BAD_INPUT} bad input; "
        f"{STOPPED_SHORT} the fit stopped short, and its best model is saved.",
    )
    root.add_argument("--version", action="version", version=fastsearch.__version__)
    commands = root.add_subparsers(dest="command", required=True)
    _fit(commands.add_parser("fit", help="fit a model to a data file", epilog=root.epilog))
    _predict(commands.add_parser("predict", help="apply a saved model to a data file"))
    _show(commands.add_parser("show", help="describe a saved model"))
    return root


def _fit(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--model", type=_model, metavar="NAME", help=", ".join(MODELS))
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="what to predict; for Cox, time then event",
    )
    add("--weight", metavar="COLUMN", help="sample weights")
    add("--categorical", action="append", metavar="COLUMN", help="a factor, whatever it holds")
    add("--set", action="append", type=_setting, metavar="NAME=VALUE", help="a model parameter")
    add("--out", type=Path, metavar="FILE", help="where to save the model")
    add("--max-time", type=float, metavar="SECONDS", help="then stop, and keep the best model")
    add("--warm-start", type=Path, metavar="MODEL", help="go on from this saved model")
    add("--plot", type=Path, metavar="FILE", help="save a picture: .png, .svg or .pdf")
    add("--json", action="store_true", help="print the summary as JSON")
    add = command.add_argument_group("inference").add_argument
    add("--summary", action="store_true", help="add standard errors, tests and intervals")
    add("--cov-type", choices=["nonrobust", "HC0", "HC1", "HC3"], help="default: nonrobust")
    add("--clusters", metavar="COLUMN", help="groups of rows whose errors may be correlated")
    _data(command)


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    add("--out", type=Path, metavar="FILE", help="the CSV to write (default: standard output)")
    add("--probabilities", action="store_true", help="add each class's probability")
    add("--times", type=_times, metavar="T1,T2", help="for Cox: the chance of outlasting each")
    add("--unseen", choices=["error", "ignore"], help="for a level that the fit did not see")
    _data(command)


def _show(command: ArgumentParser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    command.add_argument("--json", action="store_true", help="print the summary as JSON")


def _data(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading the data", NPY).add_argument
    add("path", type=Path, metavar="DATA", help=".csv, .tsv, .parquet, .npy, or else svmlight")
    add("--format", choices=["csv", "parquet", "npy", "svmlight"], help="overrides the file's name")
    add("--offset", metavar="COLUMN", help="a known part of each score, such as log exposure")
    add("--strata", metavar="COLUMN", help="groups of rows, each with its own baseline hazard")
    add("--ignore", action="append", metavar="COLUMN", help="a column that is not a feature")
    add("--sep", type=_character, metavar="CHARACTER", help=r"the separator; \t is a tab")
    add("--skip", type=_count, metavar="LINES", help="how many lines stand above the header")
    add("--no-header", action="store_true", help="the columns are named 1, 2, ...")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--first-index", type=int, choices=[0, 1], help="of an svmlight file's features")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of lines")
    return int(text)


def _times(text: str) -> dict[str, float]:
    try:
        return {time.strip(): float(time) for time in text.split(",")}
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not numbers between commas") from None


def _character(text: str) -> str:
    if len(character := text.replace(r"\t", "\t")) != 1 or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one character that can separate cells")
    return character


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not an encoding that Python knows") from None
    return name


def _model(text: str) -> str:
    """The estimator's class name, given that or its short name."""
    if text in MODELS.values() or text.lower() in MODELS:
        return MODELS.get(text.lower(), text)
    raise ArgumentTypeError(f"{text!r} is none of {', '.join(MODELS)}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name, _value(ast.parse(value, mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        if value.replace("-", "").isalnum():  # A word such as newton-cg or 1se.
            return name, value
        raise ArgumentTypeError(f"cannot read the value in {text!r}: {error}") from None


def _value(node: ast.expr | None) -> Any:
    """A Python literal, in which a bare word is text and InverseTime may be called."""
    match node:
        case ast.Name(word):
            return WORDS.get(word.lower(), word)
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(ast.Name("InverseTime"), values, keywords):
            named = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return fastsearch.InverseTime(*map(_value, values), **named)
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("it is not a number, a word, a list, a dict or InverseTime(...)")
