"""Rules for parameters. They load no scikit-learn, so the plain functions can use them too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


@dataclass(frozen=True)
class Rule:
    """What a parameter may be. `a | b` accepts what either does."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        description = f"{self.description} or {other.description}"
        return Rule(description, lambda value: self.accepts(value) or other.accepts(value))

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ParameterError(f"{name} must be {self.description}; got {value!r}.")


def check_all(rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name in rules and not rules[name].accepts(value):
            rules[name].check(name, value)


def number(low: float = -inf, high: float = inf, ends: str = "[)") -> Rule:
    """A real number in an interval; `ends` holds its two brackets."""

    def accepts(value: Any) -> bool:
        if not isinstance(value, (float, int, Real)):  # The abstract class is slow to ask.
            return False
        x = float(value)
        return low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]")

    return Rule(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", accepts)


def integer(low: int, bits: int = 63) -> Rule:
    return Rule(
        f"an integer in [{low}, 2**{bits})",
        lambda v: isinstance(v, (int, Integral)) and low <= int(v) < 2**bits,
    )


def one_of(*names: str) -> Rule:
    return Rule(" or ".join(map(repr, names)), lambda v: isinstance(v, str) and v in names)


def instance(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


NONE = Rule("None", lambda value: value is None)
BOOLEAN = instance("True or False", bool, np.bool_)
CALLABLE = Rule("a function", callable)
ARRAY = Rule("an array", lambda v: hasattr(v, "__len__") and not isinstance(v, str | Mapping))
PER_COLUMN = NONE | ARRAY | instance("a dict", Mapping)
POSITIVE = number(0, ends="()")
NONNEGATIVE = number(0)
FRACTION = number(0, 1, "[]")
SEED = NONE | integer(0, bits=128) | instance("a RandomState", np.random.RandomState)


def seed_of(random_state: Any) -> int:
    """The integer that a `SEED` stands for. None is 0."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    return int(random_state or 0)


# What a parameter of that name may be, unless its estimator or function has a rule of its own.
COMMON = {
    "backend": one_of("auto", "compiled", "numpy"),
    "max_time": NONE | number(0, ends="[]"),
    "verbose": BOOLEAN | integer(0),
    "categorical": NONE | ARRAY | instance("a column's name", str),
    "unseen": one_of("error", "ignore"),
    "n_jobs": NONE | Rule("a nonzero integer", lambda v: isinstance(v, Integral) and v != 0),
    "tol": NONNEGATIVE,
    "max_iter": integer(1),
    "warm_start": BOOLEAN,
    "random_state": SEED,
    "fit_intercept": BOOLEAN,
    "class_weight": NONE | one_of("balanced") | instance("a dict", dict),
    "alpha": NONNEGATIVE,
    "l1_ratio": FRACTION,
    "penalty_weights": PER_COLUMN,
    "standardize": BOOLEAN,
    "positive": BOOLEAN,
    "alphas": integer(1) | ARRAY,
    "eps": POSITIVE,
    "rule": one_of("min", "1se"),
    "copy_X": BOOLEAN,
    "precompute": BOOLEAN | one_of("auto") | ARRAY,
    "selection": one_of("cyclic", "random"),
}
