"""NIST's 11 linear least-squares problems, and how many digits each library gets right.

`python -m benchmarks.nist` prints the table of docs/least-squares.md.
"""

import os
import re
from pathlib import Path

import numpy as np
from sklearn import linear_model

import fastsearch

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{k}" for k in range(1, 6)]


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y and the certified coefficients, which start with the intercept if there is one."""
    text = Path(folder, "nist", "linear", f"{name}.dat").read_text()
    certified = dict(re.findall(r"^\s+B(\d+)\s+(\S+)\s+\S+\s*$", text, re.MULTILINE))
    table = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    X, degree = table[:, 1:], max(map(int, certified))
    if X.shape[1] == 1:
        X = X ** np.arange(1, degree + 1)
    return X, table[:, 0], np.array(list(certified.values()), float)


def digits(model, X: np.ndarray, y: np.ndarray, certified: np.ndarray) -> float:
    """The correct digits of the worst coefficient, of the 15 that NIST gives."""
    model.set_params(fit_intercept=len(certified) > X.shape[1]).fit(X, y)
    found = np.append(model.intercept_, model.coef_)[-len(certified) :]
    return float(-np.log10(np.clip(abs(found / certified - 1).max(), 1e-15, 1))) + 0.0


def main() -> None:
    models = {
        "fastsearch": fastsearch.LinearRegression(),
        "scikit-learn": linear_model.LinearRegression(),
        "scikit-learn, `tol=0`": linear_model.LinearRegression(tol=0),
    }
    print("| problem |", " | ".join(models), "|\n|---|" + "---:|" * len(models))
    for name in NAMES:
        problem = read(Path(os.environ["FASTSEARCH_DATA"]), name)
        print(f"| {name} |", *(f"{digits(model, *problem):.1f} |" for model in models.values()))


if __name__ == "__main__":
    main()
