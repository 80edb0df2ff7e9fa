"""What an editor must flag. `make lint` checks this file, and fails on an ignore that is unused."""

from typing import assert_type

import fastsearch as fs


def misspelt() -> None:
    fs.Lassoo()  # type: ignore[attr-defined]
    fs.Lasso(alpah=1)  # type: ignore[call-arg]
    fs.Lasso(l1_ratio=1)  # type: ignore[call-arg]
    fs.GLM(alpah=1)  # type: ignore[call-arg]
    fs.RidgeClassifier(alpah=1)  # type: ignore[call-arg]
    fs.LogisticRegression(c=1)  # type: ignore[call-arg]
    fs.OneClassSVM(C=1)  # type: ignore[call-arg]
    assert_type(fs.SVC(C=2).fit([[0], [1]], [0, 1]).C, float)
