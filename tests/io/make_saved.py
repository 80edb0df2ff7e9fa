"""Write a small saved file of each estimator that has none in tests/io/saved/format-N.

Run `python tests/io/make_saved.py` after adding an estimator or raising the format's number. The
files stand for those that users hold, so never replace them once a version is released.
"""

import json
from pathlib import Path

import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import RepeatedKFold

import fastsearch
from fastsearch.estimators import ESTIMATORS
from fastsearch.io.models import FORMAT

SAVED = Path(__file__).parent / "saved"
SETTINGS = {
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1},
    "LassoCV": {"cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)},
    "LogisticRegressionCV": {"alphas": 10},  # The default, since Cs is set.
    "SGDRegressor": {"average": True},
}
SMALL = {"alphas": 5, "Cs": [0.1, 1.0], "gammas": [0.1, 1.0], "cv": 3, "random_state": 0}


def fit(name, data):
    model = getattr(fastsearch, name)()
    small = {key: SMALL[key] for key in model.get_params() if key in SMALL}
    model.set_params(**small | SETTINGS.get(name, {}))
    return model.fit(data[["a", "b", "c"]], data["kind" if is_classifier(model) else "y"])


if __name__ == "__main__":
    data, folder = pd.read_csv(SAVED / "data.csv"), SAVED / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name in ESTIMATORS:
        if not (path := folder / f"{name}.npz").exists():
            model = fit(name, data)
            fastsearch.save(model, path)
            predictions = model.predict(data[["a", "b", "c"]]).tolist()
            path.with_suffix(".json").write_text(json.dumps(predictions) + "\n")
