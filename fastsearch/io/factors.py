"""Which of a table's features are factors, by the rules that hold for frames, and their levels."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from fastsearch.data.levels import Census, StrayText
from fastsearch.io.cells import TRUTH, as_text, is_text
from fastsearch.io.dataset import MISSING, are_plain_integers, listing, warn_of_spellings

SAMPLE = 1000  # Cells that decide how a column is read. `check_factor` then judges all of them.
NO_EVIDENCE = pa.array([*map(str.lower, MISSING), *TRUTH.to_pylist()])


def holds_text(cells: Any) -> bool:
    """Whether a column that starts with these cells is other than numbers, with or without some
    stray text."""
    if pa.types.is_dictionary(cells.type):
        return True
    if not is_text(cells) or _are_numbers(cells):
        return False
    text = as_text(cells).drop_null()
    text = text.filter(pc.invert(pc.is_in(pc.ascii_lower(text), NO_EVIDENCE)))[:SAMPLE]
    try:
        return _census(pc.replace_substring(text, "\N{MINUS SIGN}", "-")).is_factor("")
    except StrayText:
        return False
    except ValueError:  # Dates or identifiers.
        return True


def _are_numbers(cells: Any) -> bool:
    try:
        cells[:SAMPLE].cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return cells.null_count < len(cells)


def _census(text: Any) -> Census:
    values, counts = pc.value_counts(text).flatten()
    return Census(
        "text", {None: 0} | dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))
    )


def check_factor(coded: Any, name: str) -> None:
    """Refuse text that nobody declared to be a factor, and that looks like none."""
    remedy = "Leave the column out with --ignore, or take each value as a level with --categorical."
    try:
        _census(coded).is_factor(name)
    except StrayText as error:
        row = pc.index(coded.indices, coded.dictionary.index(error.text)).as_py()
        raise ValueError(
            f"Column {name!r}, row {row + 1} of the data: {listing([error.text])} is not a finite "
            f"number, as most of that column is. {remedy}"
        ) from None
    except ValueError:
        raise ValueError(
            f"Column {name!r} holds dates, or mostly unique text as identifiers do: "
            f"{listing(coded.dictionary[:3].to_pylist())}, ... {remedy}"
        ) from None
    warn_of_spellings(coded.dictionary.to_pylist(), f"level of {name!r}")


def with_levels(coded: Any, fitted: Sequence[Any] | None, ordered: bool) -> Any:
    """The column with its levels spelt as in a fitted model, or as integers if they all are."""
    levels = coded.dictionary.to_pylist()
    if fitted is not None:
        own = {normalize("NFC", str(v).strip()): str(v) for v in fitted if v is not None}
        own |= {v: v for v in fitted if isinstance(v, str)}
        levels = [own.get(level, level) for level in levels]
    elif all(isinstance(level, str) for level in levels) and are_plain_integers(levels):
        levels = list(map(int, levels))  # Which sort as numbers, and match a frame's.
    kind = None if levels else pa.string()
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(levels, kind), ordered=ordered)
