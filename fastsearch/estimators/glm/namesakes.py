"""scikit-learn's three generalised linear models, as settings of ours."""

from dataclasses import dataclass

from fastsearch.estimators.base import require_fitted
from fastsearch.estimators.glm.problem import RULES
from fastsearch.estimators.glm.regression import DevianceModel
from fastsearch.estimators.glm.regression import judge as judge
from fastsearch.runtime.rules import one_of


@dataclass(kw_only=True, repr=False, eq=False)
class Namesake(DevianceModel):
    """The weighted mean of half the unit deviance, plus the elastic net's penalty.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength.
    l1_ratio : float, default=0.0
        The share of the penalty that is alpha |w|_1.
    solver : str, default="lbfgs"
        Accepted for scikit-learn's sake. The method is always Newton's.
    """

    _rules = RULES | {
        "solver": one_of(
            "auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"
        ),
        "link": one_of("auto", "identity", "log"),
    }

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "lbfgs"

    @property
    def solver_(self) -> str:
        require_fitted(self)
        return "newton"


class PoissonRegressor(Namesake):
    """`GLM` with the Poisson family, the log link and by default the penalty alpha |w|^2 / 2.

    Examples
    --------
    >>> from fastsearch import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """


class GammaRegressor(Namesake):
    """`GLM` with the gamma family, the log link and by default the penalty alpha |w|^2 / 2.

    Examples
    --------
    >>> from fastsearch import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 9]).predict([[3]]).round(6)
    array([27.])
    """


@dataclass(kw_only=True, repr=False, eq=False)
class TweedieRegressor(Namesake):
    """`GLM` with the Tweedie family and by default the penalty alpha |w|^2 / 2.

    Parameters
    ----------
    power : float, default=0.0
        The variance is mean^power: 0 is gaussian, 1 Poisson, 2 gamma and 3 inverse gaussian.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is the identity for a power up to 0, and otherwise the log.

    Examples
    --------
    >>> from fastsearch import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 3, 9])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    power: float = 0.0
    link: str = "auto"
