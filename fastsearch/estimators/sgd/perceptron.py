"""Rosenblatt's perceptron."""

from dataclasses import dataclass, field
from typing import Any

from fastsearch.estimators.sgd.docs import document
from fastsearch.estimators.sgd.models import SGDClassifier


@document
@dataclass(kw_only=True, repr=False, eq=False)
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

    loss: Any = field(default="perceptron", init=False)
    learning_rate: Any = field(default="constant", init=False)
    power_t: float = field(default=0.5, init=False)
    epsilon: float = field(default=0.0, init=False)
    average: bool | int = field(default=False, init=False)
    batch_size: int = field(default=1, init=False)

    penalty: str | None = None
    eta0: float = 1.0
    random_state: Any = 0
