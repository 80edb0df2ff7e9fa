"""Every public name's docstring covers its parameters, and has an example that runs."""

import doctest
import inspect
import re

import pytest
from matplotlib import pyplot

import fastsearch
from fastsearch import plot
from fastsearch.estimators import ESTIMATORS

PUBLIC = {name: getattr(fastsearch, name) for name in fastsearch.__all__}
PUBLIC |= {f"plot.{name}": getattr(plot, name) for name in plot.__all__}


def with_cited(name, seen):
    """The name's docstring, and those of the public names that it cites in backticks."""
    seen.add(name)
    text = PUBLIC[name].__doc__
    cited = [other for other in re.findall(r"`(\w+)`", text) if other in PUBLIC]
    return text + "".join(with_cited(other, seen) for other in cited if other not in seen)


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_is_described(name):
    prose = re.sub(r"(?m)^\s*(>>>|\.\.\.).*", "", with_cited(name, set()))
    words = set(re.findall(r"\w+", prose + (plot.__doc__ if name.startswith("plot.") else "")))
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    named = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    assert [
        parameter for parameter in named if parameter not in words and parameter[0] != "_"
    ] == []
    assert name not in ESTIMATORS or "certificate_" in words


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    pyplot.close("all")
    assert results.attempted, "There is no example."
    assert not results.failed
