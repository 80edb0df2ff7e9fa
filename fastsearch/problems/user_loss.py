"""A loss written by the user, compiled by Numba into a C function that the sample loop calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from math import inf, nan
from types import FunctionType
from typing import Any

from fastsearch.runtime.rules import CALLABLE

Function = Callable[[float, float], float]


@dataclass(frozen=True)
class Loss:
    """A loss of your own, for `SGDRegressor` and `SGDClassifier`.

    Numba compiles both functions at the first fit, and freezes the global and enclosed variables
    that they read; make a new `Loss` after changing one. `backend="numpy"` runs them as they are.
    A function that raises or returns NaN stops the fit.

    Parameters
    ----------
    value : function of (y, prediction)
        The loss of one sample. A classifier passes y = -1.0 or 1.0.
    derivative : function of (y, prediction)
        Its derivative with respect to the prediction, or a subgradient at a kink.

    Examples
    --------
    >>> from math import exp
    >>> from fastsearch import Loss
    >>> poisson = Loss(lambda y, p: exp(p) - y * p, lambda y, p: exp(p) - y)
    """

    value: Function
    derivative: Function

    def __post_init__(self) -> None:
        CALLABLE.check("value", self.value)
        CALLABLE.check("derivative", self.derivative)

    def __deepcopy__(self, memo: Any) -> "Loss":
        return self  # So clones of an estimator share the compiled code.

    def __reduce__(self) -> tuple[Any, ...]:
        return Loss, (self.value, self.derivative)

    def _interpreted(self, y: float, p: float) -> tuple[float, float]:
        """The value and the derivative, with a failure turned into NaN as in `_compiled`."""
        try:
            return float(self.value(y, p)), float(self.derivative(y, p))
        except OverflowError:
            return inf, inf
        except Exception:
            return nan, nan

    @cached_property
    def _compiled(self) -> Any:
        from numba import cfunc, float64, types

        value, derivative = _jit(self.value, "value"), _jit(self.derivative, "derivative")

        # An exception cannot leave a C function, so NaN carries the news to the loop.
        @cfunc(float64(float64, float64, types.CPointer(float64)))
        def both(y: float, p: float, slope: Any) -> float:
            try:
                slope[0] = derivative(y, p)
                return value(y, p)
            except Exception:
                slope[0] = nan
                return nan

        return both

    def _explain(self, y: float, p: float) -> None:
        """Raise the reason why the loop met a non-finite number here, unless it was overflow."""
        for role, function in (("value", self.value), ("derivative", self.derivative)):
            call = f"The Loss's {role} {_describe(function)}, at y={y!r} and prediction={p!r},"
            try:
                result = float(function(y, p))
            except OverflowError:
                return
            except Exception as error:
                error.add_note(f"{call} raised this and stopped the fit.")
                raise
            if result != result:
                raise ValueError(f"{call} returned NaN. The loss must be finite there.")
            if abs(result) == inf:
                return


def _jit(function: Any, role: str) -> Any:
    from numba import njit

    try:
        plain = getattr(function, "py_func", function)
        inner = getattr(plain, "func", plain)  # That of a functools.partial.
        leading = getattr(plain, "args", ())
        call = signature(inner).bind(*leading, 0.0, 0.0, **getattr(plain, "keywords", {}))
        call.apply_defaults()
        # Numba wants every argument.
        trailing = (*call.args, *call.kwargs.values())[len(leading) + 2 :]
        full = njit(boundscheck=True)(_positional(inner))

        def of_two(y: float, p: float) -> float:
            return full(*(leading + (y, p) + trailing))  # noqa: RUF005 (Numba unpacks one tuple.)

        return njit("float64(float64, float64)")(of_two)
    except Exception as error:
        raise TypeError(
            f"Numba cannot compile the Loss's {role} {_describe(function)}. It must take the two "
            "numbers (y, prediction) and return one, using only math, NumPy and functions marked "
            f"with numba.njit; backend='numpy' runs any function, slowly. Numba says: {error}"
        ) from error


def _positional(function: Any) -> Any:
    """Numba 0.61 hands a keyword-only parameter the wrong argument, so make them all positional."""
    code = getattr(function, "__code__", None)
    if code is None or not code.co_kwonlyargcount:
        return function
    count = code.co_argcount + code.co_kwonlyargcount
    code = code.replace(co_argcount=count, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, closure=function.__closure__)


def _describe(function: Any) -> str:
    code = getattr(function, "__code__", None)
    if code is None:
        return repr(function)
    return f"{code.co_name} ({code.co_filename}, line {code.co_firstlineno})"
