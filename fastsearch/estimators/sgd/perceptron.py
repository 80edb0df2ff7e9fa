"""Rosenblatt's perceptron."""

from typing import Any

from fastsearch.estimators.sgd.docs import document
from fastsearch.estimators.sgd.models import SGDClassifier


@document
class Perceptron(SGDClassifier):
    """The perceptron: a wrongly classified row x with the label y = -1 or 1 adds eta0 y x to w.

    It is `SGDClassifier(loss="perceptron", learning_rate="constant")`, on the raw columns and with
    no penalty by default. If a hyperplane separates the classes, it finds one in finitely many
    steps. The objective, mean(max(-y p, 0)), counts how wrong the wrong predictions p are.

    Parameters
    ----------
    eta0 : float, default=1.0
        The length of a step.
    {parameters}

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (1, n_features), or (n_classes, n_features) for more than two classes
    intercept_ : array of shape (1,) or (n_classes,)
    {attributes}

    Examples
    --------
    >>> from fastsearch import Perceptron
    >>> Perceptron().fit([[0, 1], [1, 2], [2, 0], [3, 1]], [0, 0, 1, 1]).predict([[3, 0]])
    array([1])
    """

    loss = "perceptron"
    learning_rate = "constant"
    epsilon = 0.0
    average = False
    batch_size = 1

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
