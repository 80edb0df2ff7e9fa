"""A class's docstring gains the parameters and attributes that its private bases describe."""

import re
from inspect import cleandoc

SHARED = "Parameters", "Attributes"
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def inherit_sections(cls: type) -> None:
    own = _sections(cls)
    for name in SHARED:
        parts = [_sections(base).get(name, "") for base in cls.__mro__ if _is_ours(base)]
        own[name] = "\n".join(filter(None, parts))
    order = "", *SHARED, *(name for name in own if name and name not in SHARED)
    headed = [
        f"{name}\n{'-' * len(name)}\n" * bool(name) + own[name] for name in order if own[name]
    ]
    cls._own_doc = cls.__doc__  # type: ignore[attr-defined]
    cls.__doc__ = "\n\n".join(headed)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("fastsearch.")


def _sections(cls: type) -> dict[str, str]:
    """As written, with the opening prose under the empty name."""
    text = vars(cls).get("_own_doc", vars(cls).get("__doc__")) or ""
    pieces = ["", *HEADING.split(cleandoc(text))]
    return {name: body.strip("\n") for name, body in zip(pieces[::2], pieces[1::2], strict=True)}
