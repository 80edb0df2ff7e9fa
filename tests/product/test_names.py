"""The public names: lazy when a program runs, and typed when an editor reads it."""

import subprocess
import sys

import pytest
from sklearn.base import BaseEstimator

import fastsearch
from fastsearch.estimators import ESTIMATORS


@pytest.mark.parametrize(
    "use", ["import fastsearch.cli", "fastsearch.lasso_path([[1.0], [2.0]], [1.0, 3.0])"]
)
def test_the_commands_grammar_and_plain_functions_load_no_heavy_library(use):
    heavy = "{'sklearn', 'numba', 'matplotlib', 'pyarrow'} & set(sys.modules)"
    program = f"import sys, fastsearch; {use}; assert not {heavy}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_estimators_are_the_public_classes_that_fit():
    classes = [name for name in fastsearch.__all__ if isinstance(getattr(fastsearch, name), type)]
    fitting = [name for name in classes if issubclass(getattr(fastsearch, name), BaseEstimator)]
    assert sorted(fitting) == list(ESTIMATORS)
