"""scikit-learn classes: validate, call one solver, store the result."""

import ast
from importlib.resources import files


def _public_classes() -> list[str]:
    """Read from the list of public names, since importing the classes takes a second."""
    stub = ast.parse(files("fastsearch").joinpath("__init__.pyi").read_text())
    return [
        alias.name
        for node in stub.body
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("estimators.")
        for alias in node.names
        if alias.name[0].isupper()
    ]


# The command, `save` and `load` take every one of these.
ESTIMATORS = tuple(sorted(_public_classes()))
