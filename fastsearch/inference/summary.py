"""The table of coefficients, with their errors, tests and intervals."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array

if TYPE_CHECKING:
    from fastsearch.inference.optimum import Fitted, Optimum

INTERCEPT = "(Intercept)"
SHOWN_ROWS = 60  # At a prompt or in a notebook. `print` shows them all.
SHOWN_NAMES = 12
LINE_LENGTH = 100


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What an unpenalised model's `summary` method returns. It prints as a table.

    Attributes
    ----------
    names : list of str
        "(Intercept)" first, if the model has one. A factor's reference level has no row.
    coef, std_error, statistic, p_value : ndarray with an entry for each name
        The test is Wald's, two-sided, against 0. All are NaN for an unidentified coefficient.
    unidentified : list of str
        The columns that depend on earlier ones, and those whose estimate is infinite.
    confounded : list of str
        The coefficients that include the effects of the dependent columns, which are left out.
    family : str
    cov_type : str
        "nonrobust", "HC0", "HC1", "HC3" or "clustered".
    n_clusters : int or None
    n_rows : float
        The sum of the weights.
    df_residual : float
        `n_rows` less the rank of the design.
    distribution : str
        Of `statistic`: "z", or "t" with `df_residual` degrees of freedom.
    dispersion, deviance, aic : float

    Examples
    --------
    >>> from fastsearch import LinearRegression
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 2, 4]
    >>> summary = LinearRegression().fit(X, y).summary(X, y)
    >>> summary.names, summary.std_error.round(4)
    (['(Intercept)', 'x0'], array([0.495 , 0.2646]))
    """

    names: list[str]
    coef: Array
    std_error: Array
    confounded: list[str]
    family: str
    cov_type: str
    n_clusters: int | None
    n_rows: float
    df_residual: float
    distribution: str
    dispersion: float
    deviance: float
    aic: float

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_error

    @property
    def p_value(self) -> Array:
        tail = -np.abs(self.statistic)
        return 2 * (stdtr(self.df_residual, tail) if self.distribution == "t" else ndtr(tail))

    @property
    def unidentified(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(np.isnan(self.coef))]

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald's intervals: a lower and an upper end for each name."""
        rules.number(0, 1, "()").check("level", level)
        tail = (1 - level) / 2
        reach = -(stdtrit(self.df_residual, tail) if self.distribution == "t" else ndtri(tail))
        return self.coef[:, None] + np.outer(self.std_error, [-reach, reach])

    def to_pandas(self, level: float = 0.95) -> Any:
        """A data frame indexed by the names, whose `lower` and `upper` are `conf_int(level)`."""
        import pandas as pd

        columns = ["coef", "std_error", "statistic", "p_value", "lower", "upper"]
        return pd.DataFrame(self._values(level), self.names, columns)

    def __str__(self) -> str:
        return self._text(len(self.names))

    def __repr__(self) -> str:
        return self._text(SHOWN_ROWS)

    def _repr_html_(self) -> str:
        header, *body = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            for k, cells in enumerate(self._cells(SHOWN_ROWS))
            for tag in ["td" if k else "th"]
        )
        rows = "".join(f"<tr>{row}</tr>" for row in body)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes(SHOWN_ROWS))
        return f"<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>{notes}"

    def _values(self, level: float) -> Array:
        tests = self.coef, self.std_error, self.statistic, self.p_value
        return np.column_stack([*tests, self.conf_int(level)])

    def _cells(self, shown: int) -> list[list[str]]:
        header = ["", "coef", "std error", self.distribution, "p-value", "2.5%", "97.5%"]
        formats = ".6g", ".6g", ".2f", ".3g", ".6g", ".6g"
        rows = zip(self.names[:shown], self._values(0.95), strict=False)
        return [header, *([name, *map(format, values, formats)] for name, values in rows)]

    def _notes(self, shown: int) -> list[str]:
        errors = f"{self.n_clusters:,} clusters" if self.n_clusters else self.cov_type
        notes = [
            f"Family: {self.family}. Rows: {self.n_rows:,.10g}. Standard errors: {errors}.",
            f"Deviance {self.deviance:.8g} on {self.df_residual:,.10g} degrees of freedom, "
            f"AIC {self.aic:.8g}, dispersion {self.dispersion:.6g}.",
        ]
        if len(self.names) > shown:
            notes.insert(0, f"{len(self.names) - shown:,} more rows: use print() or to_pandas().")
        if self.unidentified:
            notes.append(f"Not identified by these data: {_listed(self.unidentified)}.")
        if self.confounded:
            notes.append(f"Their effects are included in: {_listed(self.confounded)}.")
        return notes

    def _text(self, shown: int) -> str:
        cells = self._cells(shown)
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in cells
        ]
        return "\n".join([*lines, "", *(fill(note, LINE_LENGTH) for note in self._notes(shown))])


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - SHOWN_NAMES:,} more" * (len(names) > SHOWN_NAMES)
    return ", ".join(names[:SHOWN_NAMES]) + more


def tabulate(fitted: "Fitted", optimum: "Optimum", variances: Array, **facts: Any) -> Summary:
    """Put the intercept first, and leave out the coefficients that were not fitted."""
    shown = np.flatnonzero(fitted.free)
    shown = np.append(-1, shown) if fitted.intercept else shown
    names = [*map(str, fitted.names), INTERCEPT]
    unknown = optimum.inverse.unidentified | ~optimum.design.used
    coef, std_error = np.where(unknown, np.nan, [optimum.coef, np.sqrt(variances)])[:, shown]
    confounded = [names[j] for j in shown if optimum.confounded[j] and not unknown[j]]
    return Summary([names[j] for j in shown], coef, std_error, confounded, **facts)
