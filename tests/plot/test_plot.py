import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import linregress, t
from sklearn.datasets import load_diabetes, make_blobs, make_moons

import fastsearch
from fastsearch import plot
from tests.product import catalogue

X, Y = load_diabetes(return_X_y=True)
MOONS = make_moons(80, noise=0.25, random_state=0)


@pytest.fixture
def ax():
    """Axes whose figure must render at the end."""
    figure = Figure(dpi=30)
    yield figure.subplots()
    figure.draw_without_rendering()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rules(ax):
    return [line.get_xdata()[0] for line in ax.lines if ":" in line.get_label()]


def test_coefficient_path_names_the_largest_first(ax):
    coefs = [[0, 1], [0, 0], [0, -3]]
    assert plot.coefficient_path([1, 0.1], coefs, names=["$\\a$", "b", "_c"], ax=ax) is ax
    assert legend(ax) == ["_c", "\\$\\a\\$"]
    assert_array_equal(ax.lines[0].get_xydata(), [[1, 0], [0.1, -3]])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {"alphas": 30}),
        ("ElasticNetCV", {"alphas": 30, "l1_ratio": [0.5, 1]}),
        ("ElasticNetCV", {"alphas": [0.01, 0.1, 1], "l1_ratio": [0.5, 1]}),
    ],
)
def test_cross_validation_marks_what_each_rule_chooses(ax, name, settings):
    model = getattr(fastsearch, name)(**settings)
    chosen = [model.set_params(rule=rule).fit(X, Y).alpha_ for rule in ("min", "1se")]
    assert rules(plot.cross_validation(model, ax=ax)) == chosen


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("l1_ratios", [None, [0, 0.5]])
def test_cross_validation_of_logistic_regression(ax, legacy, l1_ratios):
    settings = {"l1_ratios": l1_ratios, "use_legacy_attributes": legacy, "scoring": "neg_log_loss"}
    model = fastsearch.LogisticRegressionCV(Cs=6, cv=3, **settings).fit(*MOONS)
    best, simplest = rules(plot.cross_validation(model, ax=ax))
    assert simplest <= best == np.ravel(model.C_)[0]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GLMCV", {"l1_ratio": [0.5, 1]}),
        ("GLMCV", {"scoring": "r2"}),
        ("CoxRegressionCV", {}),
        ("MultiTaskLassoCV", {}),
        ("RidgeCV", {"store_cv_results": True, "alphas": [0.01, 0.1, 1, 10, 100]}),
    ],
)
def test_cross_validation_marks_the_alpha_of_each_family(ax, name, settings):
    model = catalogue.make(name, **settings).fit(*catalogue.data(name))
    assert rules(plot.cross_validation(model, ax=ax))[0] == model.alpha_


def test_a_glm_path_names_its_columns_and_classes(ax):
    points, labels = make_blobs(45, random_state=0)
    path = fastsearch.glm_path(points, labels, "multinomial", [0.3, 0.1])
    plot.coefficient_path(path, ax=ax)
    k, j = np.unravel_index(np.abs(path.coefs).max(axis=0).argmax(), (3, 2))
    assert legend(ax)[0] == f"x{j}: {k}"
    assert_array_equal(ax.lines[0].get_ydata(), path.coefs[:, k, j])


def test_coefficients_are_ranked_whatever_their_units(ax):
    rows = X[:, :3] * [1, 1e-6, 1e3]
    y = rows @ [2, 1e6, -3e-3]
    plot.coefficients(fastsearch.LinearRegression().fit(rows, y), rows, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x2", "x0", "x1"]
    assert_allclose(ax.lines[1].get_xdata(), X[:, 0].std() * np.array([-3, 2, 1]))


def test_intervals_are_those_of_a_simple_regression(ax):
    x, line = X[:, :1], linregress(X[:, 0], Y)
    model = fastsearch.LinearRegression().fit(x, Y)
    plot.coefficients(model, summary=model.summary(x, Y), level=0.9, ax=ax)
    reach = t.ppf(0.95, len(Y) - 2) * line.stderr
    assert_allclose(
        ax.collections[0].get_segments()[0][:, 0], line.slope + np.array([-reach, reach])
    )


def test_cross_validation_of_an_svm(ax):
    model = fastsearch.SVCCV(Cs=[0.1, 1, 10], gammas=[0.1, 2], cv=3).fit(*MOONS)
    assert rules(plot.cross_validation(model, ax=ax))[0] == model.best_params_["C"]
    assert ax.lines[0].get_ydata().max() == pytest.approx(model.best_score_)
    assert legend(ax)[:3] == ["gamma = 2", "gamma = 0.1", f"best: C = {model.best_params_['C']}"]


def test_convergence_measures_from_the_lowest_of_all(ax):
    plot.convergence({"slow": [9, 5, 3], "fast": [9, 1]}, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), [8, 4, 2])
    assert_array_equal(ax.lines[1].get_ydata(), [8, np.nan])


def test_convergence_of_a_model_shows_its_gap(ax):
    model = fastsearch.LogisticRegression().fit(*MOONS)
    plot.convergence({"newton": model}, against="seconds", ax=ax)
    assert legend(ax) == ["newton", "newton: gap"]
    assert_array_equal(ax.lines[1].get_xdata(), model.history_["seconds"])


@pytest.mark.parametrize(
    ("name", "settings"), [("SVC", {"kernel": "linear"}), ("LinearSVC", {"loss": "hinge"})]
)
def test_boundary_of_a_known_margin(ax, name, settings):
    points, labels = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    model = getattr(fastsearch, name)(C=100, tol=1e-9, **settings).fit(points, labels)
    plot.boundary(model, points, labels, ax=ax)
    for level, contour in zip([-1, 0, 1], ax.collections[1].get_paths(), strict=True):
        assert_allclose(contour.vertices @ [0.5, 0.5] - 2, level, atol=1e-3)
    assert sorted(ax.lines[-1].get_xydata().tolist()) == [[1, 1], [3, 3]]


@pytest.mark.parametrize("name", ["SVC", "SVCCV", "LinearSVC"])
def test_boundary_of_three_classes(ax, name):
    points, labels = make_blobs(45, random_state=0)
    plot.boundary(getattr(fastsearch, name)().fit(points, labels), points, labels, ax=ax)
    assert legend(ax) == ["0", "1", "2", "support vector"]


def test_iterates_lie_on_the_functions_contours(ax):
    path = [[2, 1], [0, 1], [0, 0]]
    plot.iterates(lambda x: x @ x, {"coordinate": path}, ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), path)
    contours = ax.collections[0]
    radii = np.square(contours.get_paths()[8].vertices).sum(axis=1)
    assert_allclose(radii, contours.levels[8], rtol=1e-3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.coefficient_path([1, 2], np.ones((2, 3))), "shape"),
        (lambda: plot.cross_validation(fastsearch.LassoCV()), "not a fitted"),
        (lambda: plot.convergence({"a": [2, 1]}, against="seconds"), "no history"),
        (lambda: plot.boundary(fastsearch.SVC(), X, Y), "two columns"),
        (lambda: plot.iterates(sum, {"a": np.ones((4, 3))}), "two variables"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
