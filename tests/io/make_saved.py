"""Write a small saved file of each estimator that has none in tests/io/saved/format-N.

Run `python -m tests.io.make_saved` after adding an estimator or raising the format's number. The
files stand for those that users hold, so never replace them once a version is released.
"""

import json
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastsearch
from fastsearch.io.models import FORMAT
from tests.product import catalogue

SAVED = Path(__file__).parent / "saved"
DATA = pd.read_csv(SAVED / "data.csv")


def problem(name, version):
    """The sample's X and y. Since format 2, X has a factor."""
    X = DATA[["a", "b", "c"]]
    if version > 1:
        X = X.assign(g=[("u", "v", "w")[i % 3] for i in range(len(X))])
    if name in catalogue.CLASSIFIERS:
        return X, DATA["kind"]
    return X, catalogue.target(name, DATA["y"].to_numpy())


def models():
    yield from ((name, catalogue.make(name)) for name in catalogue.ALL)
    columns = make_column_transformer((OneHotEncoder(), ["g"]), remainder=StandardScaler())
    yield "Pipeline", make_pipeline(columns, fastsearch.Ridge())


if __name__ == "__main__":
    folder = SAVED / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, model in models():
        if not (path := folder / f"{name}.npz").exists():
            X, y = problem(name, FORMAT)
            fastsearch.save(model.fit(X, y), path)
            path.with_suffix(".json").write_text(json.dumps(model.predict(X).tolist()) + "\n")
