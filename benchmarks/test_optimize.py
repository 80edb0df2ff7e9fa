"""The plain functions, each beside its peer: SciPy's matching method, or the plain sample loop."""

import pytest

from benchmarks.optimize.unconstrained import matches


@pytest.mark.parametrize("side", ["ours", "peer"])
@pytest.mark.parametrize("match", matches(), ids=lambda match: match.name)
def test_plain_function(benchmark, match, side):
    benchmark.group = match.name
    solve = getattr(match, side)
    answer = benchmark.pedantic(solve, rounds=3, warmup_rounds=1)
    assert side == "peer" or match.error(answer) < 1e-6
