"""What the cross-validated linear estimators share: their folds, and scikit-learn's routing."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from fastsearch.data.samples import Parts
from fastsearch.estimators.base import Estimator
from fastsearch.estimators.parts import split_input
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import CALLABLE, FRACTION, NONE, Rule
from fastsearch.selection.cross_validation import Choice, Fold, Folds
from fastsearch.selection.path import Regulariser
from fastsearch.solvers.solution import Effort

SCORER_NAME = Rule("a scorer's name", lambda v: isinstance(v, str) and v in get_scorer_names())
SCORING = NONE | CALLABLE | SCORER_NAME


class CrossValidated(Estimator):
    """With metadata routing, the keywords of `fit` go where they are asked for."""

    __metadata_request__fit = {"groups": UNUSED}

    cv: Any
    rule: str

    def get_metadata_routing(self) -> MetadataRouter:
        """The routes of `fit`'s keywords to the splitter and to any scorer."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else check_cv(None)
        router.add(
            splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if (scorer := self._routed_scorer()) is not None:
            mapping = (
                MethodMapping()
                .add(caller="fit", callee="score")
                .add(caller="score", callee="score")
            )
            router.add(scorer=scorer, method_mapping=mapping)
        return router

    def _routed_scorer(self) -> Any:
        scoring = getattr(self, "scoring", None)
        return None if scoring is None else get_scorer(scoring)

    def _route(self, method: str, **given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the splitter, and those for a scorer."""
        given = {name: value for name, value in given.items() if value is not None}
        if get_config()["enable_metadata_routing"] and given:
            routed = process_routing(self, method, **given)
            return routed["splitter"].get("split", {}), routed.get("scorer", {}).get("score", {})
        for name in given.keys() - {"sample_weight", "groups", "offset", "strata"}:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                f"supported if enable_metadata_routing=True; got {name!r}."
            )
        groups, weights = (
            {k: given[k] for k in given.keys() & {name}} for name in ("groups", "sample_weight")
        )
        return groups, weights

    def _split(
        self, X: Any, samples: Parts, keywords: dict[str, Any], cv: Any, labels: Any = None
    ) -> list[Fold]:
        """`labels` turns the samples' y into what the splitter should see."""
        rows, y = split_input(X, samples, cv)
        if "groups" in keywords:  # From Dask, these were computed together with the rows.
            keywords = keywords | {"groups": samples.groups}
        folds = list(check_cv(cv).split(rows, y if labels is None else labels(y), **keywords))
        if not folds:
            raise ValueError("cv gave no folds; a generator of them can be used only once.")
        return folds

    def _choose_alpha(
        self: Any, folds: Folds, regularisers: list[Regulariser], effort: Effort
    ) -> Choice:
        """Score the paths that `alphas` and `eps` ask for, and store the choice by `rule`."""
        grids = [one.alphas(folds.whole, self.alphas, self.eps) for one in regularisers]
        choice = Choice.of(folds.search(regularisers, grids, effort))
        grid = grids[choice.regulariser]
        several = len(grids) > 1 and np.ndim(self.alphas) == 0
        self.alphas_ = np.array(grids) if several else grid
        self.alpha_min_ = grid[choice.least]
        self.alpha_1se_ = grid[choice.within_one_error]
        self.alpha_ = grid[choice.by(self.rule)]
        if "l1_ratio" in vars(self):  # A Lasso has no ratio to report.
            self.l1_ratio_ = regularisers[choice.regulariser].l1_ratio
        return choice


def l1_ratios(model: Any) -> list[float]:
    given = getattr(model, "l1_ratio", 1.0)
    ratios = np.ravel(given).tolist()
    for ratio in ratios or [given]:
        FRACTION.check("l1_ratio", ratio)
    return ratios


def on_rows(keywords: dict[str, Any], rows: Array, m: int) -> dict[str, Any]:
    """A scorer's keywords. Those with an entry for each of the m rows are cut to a fold."""
    return {k: np.asarray(v)[rows] if np.shape(v)[:1] == (m,) else v for k, v in keywords.items()}
