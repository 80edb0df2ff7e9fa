import pytest

from fastsearch.runtime.context import Context, History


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
