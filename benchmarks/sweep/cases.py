"""Random fits: a seed and a number decide the estimator, its penalty and the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import datasets

ROWS = (200, 40_000)
DENSE_COLUMNS = (10, 3000)
SPARSE_COLUMNS = (100, 30_000)
WORDS_IN_A_ROW = 60
FACTORS = 8


@dataclass(frozen=True)
class Model:
    """An estimator, and how large a problem scikit-learn's class fits in about a second."""

    name: str
    classifier: bool = False
    penalty: str = ""
    strengths: tuple[float, ...] = ()
    entries: float = 2e6  # of X, times the classes of a problem with more than two
    rows: int = ROWS[1]


MODELS = [
    Model("Lasso", False, "alpha", (1e-4, 1e-3, 1e-2, 0.1)),
    Model("ElasticNet", False, "alpha", (1e-4, 1e-3, 1e-2, 0.1)),
    Model("LassoCV", entries=2e5),
    Model("Ridge", False, "alpha", (0.01, 1.0, 100.0)),
    Model("LinearRegression"),
    Model("LogisticRegression", True, "C", (0.01, 1.0, 100.0)),
    Model("LogisticRegressionCV", True, entries=2e5),
    Model("LinearSVC", True, "C", (0.01, 1.0, 10.0), entries=1e6),
    Model("SGDClassifier", True, "alpha", (1e-5, 1e-4, 1e-2)),
    Model("SGDRegressor", False, "alpha", (1e-5, 1e-4, 1e-2)),
    Model("SVC", True, "C", (0.1, 1.0, 10.0), entries=5e5, rows=5000),
    Model("SVR", False, "C", (0.1, 1.0, 10.0), entries=5e5, rows=5000),
]


def skewed(m: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """Positive, heavy-tailed columns in units that differ tenfold."""
    return np.exp(datasets.correlated_columns(m, n, rng)) * 10 ** rng.uniform(-1, 0, n)


def words(m: int, n: int, rng: np.random.Generator) -> sparse.csr_matrix:
    """Unit rows of log counts, of words with Zipf's frequencies."""
    drawn = (n ** rng.random(m * WORDS_IN_A_ROW)).astype(np.int32) - 1
    X = sparse.csr_matrix((np.ones(drawn.size), drawn, WORDS_IN_A_ROW * np.arange(m + 1)), (m, n))
    X.sum_duplicates()
    X.data = 1 + np.log(X.data)
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X


def indicators(m: int, n: int, rng: np.random.Generator) -> sparse.csr_matrix:
    """The one-hot columns of factors of unequal sizes, whose first levels are the commonest."""
    edges = np.round(np.geomspace(2, n, FACTORS)).astype(int)
    levels = np.diff(edges, prepend=0)
    codes = edges - levels + (levels * rng.random((m, FACTORS)) ** 2).astype(int)
    return sparse.csr_matrix(
        (np.ones(codes.size), codes.ravel(), FACTORS * np.arange(m + 1)), (m, n)
    )


COLUMNS = {
    "independent": lambda m, n, rng: rng.standard_normal((m, n)),
    "chained": lambda m, n, rng: datasets.correlated_columns(m, n, rng, correlation=0.9),
    "factor": lambda m, n, rng: datasets.common_factors(m, n, 1, seed=rng)[0],
    "skewed": skewed,
    "word": words,
    "indicator": indicators,
}
ENTRIES_IN_A_ROW = {"word": WORDS_IN_A_ROW, "indicator": FACTORS}


@dataclass(frozen=True)
class Case:
    name: str
    options: dict[str, float]
    description: str
    X: Any
    y: np.ndarray


def log_uniform(low: int, high: int, rng: np.random.Generator) -> int:
    return round(low * (high / low) ** rng.random())


def targets(X: Any, classes: int, rng: np.random.Generator) -> np.ndarray:
    """A standardised target with noise; or classes of equal size, cut from two such targets."""
    k = max(X.shape[1] // 5, 3)
    y = datasets.standardised(datasets.noisy_signal(X, k, rng))
    if not classes:
        return y
    if classes > 2:
        y = np.arctan2(y, datasets.standardised(datasets.noisy_signal(X, k, rng)))
    return np.argsort(np.argsort(y)) * classes // len(y)


def draw(seed: int, number: int) -> Case:
    rng = np.random.default_rng([seed, number])
    model = MODELS[number % len(MODELS)]
    kind = str(rng.choice(list(COLUMNS)))
    classes = int(rng.choice([2, 2, 5, 20])) if model.classifier else 0
    fits = classes if classes > 2 and model.name != "SVC" else 1
    least = (ROWS[0] * ENTRIES_IN_A_ROW.get(kind, 0) + SPARSE_COLUMNS[0]) * fits
    entries = model.entries if least < model.entries else 2 * least  # Some shape must fit.
    while True:
        m = log_uniform(ROWS[0], model.rows, rng)
        n = log_uniform(*SPARSE_COLUMNS if kind in ENTRIES_IN_A_ROW else DENSE_COLUMNS, rng)
        if (m * ENTRIES_IN_A_ROW.get(kind, n) + n) * fits <= entries:
            break
    X = COLUMNS[kind](m, n, rng)
    y = targets(X, classes, rng)
    options = {model.penalty: float(rng.choice(model.strengths))} if model.penalty else {}
    single = rng.random() < 0.2
    call = f"{model.name}({', '.join(f'{key}={value:g}' for key, value in options.items())})"
    details = ", float32" * single + f", {classes} classes" * bool(classes)
    description = f"`{call}` on {m:,} x {n:,} {kind} columns{details}"
    return Case(model.name, options, description, X.astype(np.float32) if single else X, y)
