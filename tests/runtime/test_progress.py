import numpy as np
import pytest

import fastsearch as fs
from fastsearch.runtime.context import Context, History
from tests.product.catalogue import ALL, data, make


def last_line(capsys):
    return capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize(
    ("gap", "shown"),
    [(2e-3, "3.0/6.0"), (0.0, "6.0/6.0"), (50.0, "0.0/6.0"), (float("nan"), "0.0/6.0")],
)
def test_one_fit_shows_the_digits_that_its_gap_proves(gap, shown, capsys):
    with Context(verbose=1, tol=1e-6) as context:
        History(context).record(2.0, gap)
    assert f"{shown} digits" in last_line(capsys)


def test_a_search_that_runs_out_of_time_shows_how_far_it_came(capsys):
    with Context(verbose=1, tol=1e-6, max_time=0) as context:
        context.expect(20, "alpha")
        context.advance(5)
    assert "5/20" in (line := last_line(capsys))
    assert "alpha" in line


@pytest.mark.parametrize("name", ALL)
def test_every_estimator_ends_with_a_full_bar_of_a_known_unit(name, capsys):
    make(name, verbose=1).fit(*data(name))
    line = last_line(capsys)
    assert "100%" in line and "nan" not in line
    assert any(unit in line for unit in ("digits", "alpha", "fold", "epoch"))


@pytest.mark.parametrize(
    ("model", "count", "unit"),
    [
        (fs.LassoCV(alphas=7, cv=3), 21, "alpha"),
        (fs.LogisticRegressionCV(Cs=2, l1_ratios=[0, 1], cv=3), 12, "alpha"),
        (fs.RidgeCV(cv=3), 3, "fold"),
        (fs.SVCCV(gammas=[0.1, 1], cv=3), 6, "fold"),
        (fs.SVC(), 6, "machine"),
        (fs.LinearSVC(), 4, "machine"),
        (fs.LinearSVC(penalty="l1"), 4, "machine"),
    ],
    ids=str,
)
def test_a_fit_of_many_parts_counts_them(model, count, unit, capsys):
    model.set_params(verbose=1).fit(data("Lasso")[0], np.arange(60) % 4)
    assert f" {count}/{count} " in (line := last_line(capsys))
    assert unit in line


def test_a_quadratic_program_shows_the_digits_of_its_error(capsys):
    fs.solve_qp(np.eye(2), [1, -1], bounds=[(0, 2)] * 2, tol=1e-6, verbose=1)
    assert "6.0/6.0 digits" in last_line(capsys)
