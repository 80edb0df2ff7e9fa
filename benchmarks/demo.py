"""A short tour: certified fits on real data, then large made problems beside scikit-learn."""

from time import perf_counter

import numpy as np
from sklearn import datasets, linear_model, svm

import fastsearch
from benchmarks.datasets import made, rings


def show(title: str, model, X, y) -> None:
    start = perf_counter()
    model.fit(X, y)
    seconds = perf_counter() - start
    print(f"{title}: score {model.score(X, y):.3f} in {seconds * 1e3:.1f} ms, {model.backend_}")
    print(f"    {model.certificate_}")


def beside(title: str, ours, theirs, X, y) -> None:
    """Both at their default tolerance, judged by the same certificate."""
    print(title)
    seconds = []
    for library, model in (("fastsearch", ours), ("scikit-learn", theirs)):
        start = perf_counter()
        model.fit(X, y)
        seconds.append(perf_counter() - start)
        proof = fastsearch.certify(model, X, y)
        print(
            f"    {library:<13}{seconds[-1]:6.2f} s, objective {proof.primal:.8g}, "
            f"relative gap {proof.gap / proof.primal:.0e}"
        )
    print(f"    {seconds[1] / seconds[0]:.1f} times as fast")


def main() -> None:
    diabetes = datasets.load_diabetes(return_X_y=True)
    pixels, digit = datasets.load_digits(return_X_y=True)
    show("Lasso on diabetes", fastsearch.Lasso(0.1), *diabetes)
    show("LassoCV on diabetes", fastsearch.LassoCV(rule="1se"), *diabetes)
    show("SGDRegressor on diabetes", fastsearch.SGDRegressor(random_state=0), *diabetes)
    show("ElasticNet on digits", fastsearch.ElasticNet(0.01), pixels, digit)
    show("LogisticRegression on digits", fastsearch.LogisticRegression(), pixels, digit)
    show("SVC on digits", fastsearch.SVC(), pixels, digit)
    print()

    X, y = made(1000, 10_000, 100)
    alpha = np.abs(X.T @ (y - y.mean())).max() / len(y) / 50
    theirs = linear_model.Lasso(alpha, max_iter=10_000)
    beside("Lasso, 1,000 x 10,000", fastsearch.Lasso(alpha), theirs, X, y)
    ours, theirs = fastsearch.LogisticRegression(), linear_model.LogisticRegression()
    beside("Logistic, 200,000 x 200", ours, theirs, *made(200_000, 200, 50, classes=True))
    beside("SVC, 10,000 x 50", fastsearch.SVC(C=10), svm.SVC(C=10), *rings(10_000, 50))


if __name__ == "__main__":
    main()
