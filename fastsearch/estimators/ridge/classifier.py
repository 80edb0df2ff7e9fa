"""`RidgeClassifier`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastsearch.estimators.ridge.base import LeastSquaresClassifier
from fastsearch.estimators.ridge.regression import Ridge


@dataclass(repr=False, eq=False)
class RidgeClassifier(LeastSquaresClassifier):
    """Ridge regression on the classes, each coded as 1 against -1 for the rest.

    One factorisation serves all the classes. The other parameters and attributes are `Ridge`'s.

    Parameters
    ----------
    alpha : float or array of shape (n_classes,), default=1.0
        The penalty's strength, which may be 0.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    classes_ : ndarray of shape (n_classes,)
    multilabel_ : bool
        Whether y was a matrix of 0 and 1, with a column for each label.

    Examples
    --------
    >>> from fastsearch import RidgeClassifier
    >>> model = RidgeClassifier(alpha=0.1).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _rules = Ridge._rules

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    class_weight: Any = None
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None
    penalty_weights: Any = None
    standardize: bool = False
    warm_start: bool = False
