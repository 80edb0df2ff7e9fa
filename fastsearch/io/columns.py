"""Which columns of a table are the features, the targets, the weights and so on."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastsearch.io.dataset import NUMBERS, TEXTS, Request, folded, listing
from fastsearch.io.sources import Source


class Roles(NamedTuple):
    """Columns by position. The dicts' keys are the arguments that take them, such as `offset`."""

    features: list[int]
    targets: list[int]
    numbers: dict[str, int]
    texts: dict[str, int]
    categorical: set[int]  # The features that --categorical names.


def choose_columns(source: Source, request: Request) -> Roles:
    if request.fitting and request.supervised and not request.target:
        raise source.error("--target must name the column to predict.")
    targets = _find(source, request.target)
    numbers = _arguments(source, request, NUMBERS)
    texts = _arguments(source, request, TEXTS)
    taken = [*targets, *numbers.values(), *texts.values()]
    categorical = set(_find(source, request.categorical))
    features = _features(source, request, [j for j in taken if j not in categorical])
    # Rows may well be clustered by their stratum, or by a feature.
    uses = Counter(features + taken) - Counter(j for name, j in texts.items() if name == "clusters")
    if twice := [source.names[j] for j, count in uses.items() if count > 1]:
        raise source.error(f"Column {listing(twice)} would be used twice.")
    if idle := [source.names[j] for j in categorical.difference(features)]:
        raise ValueError(f"--categorical names {listing(idle)}, which is not a feature.")
    return Roles(features, targets, numbers, texts, categorical)


def _arguments(source: Source, request: Request, flags: dict[str, str]) -> dict[str, int]:
    named = {argument: name for flag, argument in flags.items() if (name := getattr(request, flag))}
    return dict(zip(named, _find(source, list(named.values())), strict=True))


def _features(source: Source, request: Request, taken: list[int]) -> list[int]:
    """The model's columns if it has names for them, and otherwise all that have no other role."""
    if request.layout and request.layout.names is not None:
        features = _find(source, request.layout.names)
        present = set(map(folded, source.names))
        ignored = _find(source, [name for name in request.ignore if folded(name) in present])
        if needed := [source.names[j] for j in set(ignored).intersection(features + taken)]:
            raise ValueError(f"--ignore cannot leave out {listing(needed)}, which the model uses.")
        return features
    others = {*taken, *_find(source, request.ignore)}
    if unnamed := [j + 1 for j, name in enumerate(source.names) if not name]:
        warnings.warn(f"Left out for having no name: column {listing(unnamed)}.", stacklevel=2)
    left = [name for j, name in enumerate(source.names) if name and j not in others]
    if features := _find(source, [name for name in left if name not in source.index]):
        return features
    raise source.error("No column is left to be a feature.")


def _find(source: Source, names: Sequence[str]) -> list[int]:
    """For each name, the column spelled exactly so, or else the one spelled nearly so."""
    if not len(names):
        return []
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
