"""`GLMCV`."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import StratifiedKFold

from fastsearch.data.samples import Samples
from fastsearch.estimators.base import names_of
from fastsearch.estimators.glm.regression import (
    DevianceModel,
    FamilyOptions,
    family_of,
    problem_of,
    read_rows,
)
from fastsearch.estimators.glm.regression import judge as judge
from fastsearch.estimators.glm.search import AlphaSearch
from fastsearch.estimators.options import PenaltyOptions
from fastsearch.problems.glm import is_least_squares, less_offset
from fastsearch.runtime.arrays import Array
from fastsearch.selection.cross_validation import Folds
from fastsearch.selection.deviance import DevianceFolds, explained_deviance
from fastsearch.selection.least_squares import SquaredErrorFolds

FOLDS = 5


@dataclass(repr=False, eq=False)
class GLMCV(FamilyOptions, PenaltyOptions, AlphaSearch, DevianceModel):
    """`GLM` with alpha and l1_ratio chosen by cross-validation.

    For counts and proportions, a number of folds is drawn with a fixed seed, and shares out the
    rows where y is 0 evenly.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import GLMCV
    >>> r = np.random.default_rng(0)
    >>> X = r.normal(size=(300, 10))
    >>> model = GLMCV("poisson", rule="1se").fit(X, r.poisson(np.exp(X[:, 0])))
    >>> np.flatnonzero(model.coef_)
    array([0])
    """

    family: str = "gaussian"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose alpha and fit. `groups` goes to a splitter that needs it."""
        with self._fitting() as context:
            given = {"sample_weight": sample_weight, "groups": groups} | params
            for_split, for_score = self._route("fit", **given)
            samples = read_rows(
                self, X, y, sample_weight, offset, context, reset=True, groups=groups
            )
            family = family_of(self)
            cv, labels = self.cv, None
            if family.no_optimum and isinstance(samples, Samples):
                cv, labels = balanced_splitter(self.cv, samples.y > 0)
            splits = self._split(X, samples, for_split, cv, labels)
            folds: Folds
            if is_least_squares(family):
                folds = SquaredErrorFolds(
                    samples.transform(less_offset), splits, self.fit_intercept
                )
            else:
                folds = DevianceFolds(samples, splits, family, self.fit_intercept, names_of(self))
            scored_by = samples, family.mean, partial(explained_deviance, family), for_score
            final = partial(problem_of, self, samples)
            proof, self.intercept_ = self._search(folds, final, *scored_by)
            self.has_offset_ = samples.has_offset
        self._conclude(proof)
        return self


def balanced_splitter(cv: Any, kinds: Array) -> tuple[Any, Any]:
    """For a number of folds, a splitter that shares out both kinds of row, and what it must see."""
    count = FOLDS if cv is None else cv
    if isinstance(count, Integral) and np.bincount(kinds, minlength=2).min() >= count:
        # Unshuffled, on rows sorted by a column, each fold would relate y to it in its own way.
        return StratifiedKFold(count, shuffle=True, random_state=0), lambda y: kinds
    return cv, None
