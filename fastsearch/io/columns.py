"""Which columns of a table are the features, the targets and the weights."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

from fastsearch.io.dataset import Request, folded, listing
from fastsearch.io.sources import Source


def choose_columns(source: Source, request: Request) -> tuple[list[int], list[int], list[int]]:
    """The positions of the features, of the targets, and of the weights if there are any."""
    if request.fitting and request.supervised and not request.target:
        raise source.error("--target must name the column to predict.")
    targets = _find(source, request.target)
    weight = _find(source, [request.weight] if request.weight else [])
    features = _features(source, request, targets + weight)
    if twice := [source.names[j] for j, k in Counter(features + targets + weight).items() if k > 1]:
        raise source.error(f"Column {listing(twice)} would be used twice.")
    return features, targets, weight


def _features(source: Source, request: Request, taken: list[int]) -> list[int]:
    """The model's columns if it has names for them, and otherwise all that have no other role."""
    if request.layout and request.layout.names is not None:
        return _find(source, request.layout.names)
    taken = taken + _find(source, request.ignore)
    if unnamed := [j + 1 for j, name in enumerate(source.names) if not name]:
        warnings.warn(f"Left out for having no name: column {listing(unnamed)}.", stacklevel=2)
    left = [name for j, name in enumerate(source.names) if name and j not in taken]
    if features := _find(source, left):
        return features
    raise source.error("No column is left to be a feature.")


def _find(source: Source, names: Sequence[str]) -> list[int]:
    """For each name, the column spelled exactly so, or else the one spelled nearly so."""
    exact, loose = defaultdict(list), defaultdict(list)
    for j, name in enumerate(source.names):
        exact[name].append(j)
        loose[folded(name)].append(j)
    found = {name: exact[name] or loose[folded(name)] for name in names}
    if absent := [name for name, at in found.items() if not at]:
        raise source.error(f"No column is named {listing(absent)}.")
    if repeated := [name for name, at in found.items() if len(at) > 1]:
        raise source.error(f"More than one column is named {listing(repeated)}.")
    if near := [name for name in found if not exact[name]]:
        columns = [source.names[found[name][0]] for name in near]
        warnings.warn(f"Column {listing(columns)} is taken for {listing(near)}.", stacklevel=2)
    return [found[name][0] for name in names]
