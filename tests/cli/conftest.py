import json
from types import SimpleNamespace

import numpy as np
import pytest

from fastsearch.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder. `line` is split at spaces, and `more` is not."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            code = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        facts = json.loads(out, parse_constant=pytest.fail) if out.startswith("{") else None
        return SimpleNamespace(code=code, out=out, err=err, facts=facts)

    return run


@pytest.fixture
def table(tmp_path):
    """data.csv, with the features a and b, a real target y and a text target kind."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X @ [2, -1] + 3 + 0.1 * rng.normal(size=60)
    kind = np.where(X[:, 0] + rng.normal(size=60) > 0, "yes", "no")
    rows = [f"{a},{b},{t},{k}" for (a, b), t, k in zip(X, y, kind, strict=True)]
    (tmp_path / "data.csv").write_text("\n".join(["a,b,y,kind", *rows]) + "\n")
    return SimpleNamespace(X=X, y=y, kind=kind)
