"""A class's docstring gains the parameters and attributes that its private bases describe."""

import re
from collections.abc import Container
from inspect import cleandoc

SHARED = "Parameters", "Attributes"
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^\S.*(?:\n .*)*", re.MULTILINE)


def inherit_sections(cls: type, public: Container[str]) -> None:
    """Of two entries for one name, the subclass's stays."""
    if not (_is_ours(cls) and cls.__name__ in public):
        return
    bases = [base for base in cls.__mro__[1:] if _is_ours(base) and base.__name__ not in public]
    own = _sections(cls)
    for name in SHARED:
        entries: dict[str, str] = {}
        for source in cls, *bases:
            for entry in ENTRY.findall(_sections(source).get(name, "")):
                entries.setdefault(entry.split(" : ")[0], entry)
        own[name] = "\n".join(entries.values())
    order = "", *SHARED, *(name for name in own if name and name not in SHARED)
    headed = [
        f"{name}\n{'-' * len(name)}\n" * bool(name) + own[name] for name in order if own[name]
    ]
    cls.__doc__ = "\n\n".join(headed)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("fastsearch.")


def _sections(cls: type) -> dict[str, str]:
    """As written, with the opening prose under the empty name."""
    pieces = ["", *HEADING.split(cleandoc(vars(cls).get("__doc__") or ""))]
    return {name: body.strip("\n") for name, body in zip(pieces[::2], pieces[1::2], strict=True)}
