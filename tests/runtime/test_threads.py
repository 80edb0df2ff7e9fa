import pytest

from fastsearch.runtime.context import Context
from fastsearch.runtime.threads import MAX_CALL_WORK


def test_split_covers_the_range_in_bounded_pieces():
    pieces = Context(n_jobs=3).team.split(1001, 10 * MAX_CALL_WORK, multiple=8)
    assert [i for piece in pieces for i in range(1001)[piece]] == list(range(1001))
    assert len(pieces) == 12 and all(piece.start % 8 == 0 for piece in pieces)


def test_nested_calls_keep_their_order():
    with Context(n_jobs=2) as context:
        team = context.team
        sums = team.map(lambda k: team.total(lambda i: (i * k, 1), range(5)), range(4))
    assert sums == [(0, 5), (10, 5), (20, 5), (30, 5)]


def test_a_tasks_error_reaches_the_caller_and_the_team_goes_on():
    with Context(n_jobs=2) as context:
        with pytest.raises(ZeroDivisionError):
            context.team.map(lambda k: 1 / (k - 7), range(100))
        assert context.team.map(abs, [-1, -2]) == [1, 2]
