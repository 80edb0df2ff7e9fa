"""`GLM`, its namesakes, Cox's model and their searches: answers, refusals and missing optima."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from sklearn.model_selection import KFold

import fastsearch as fs
from fastsearch import GLM, GLMCV, CoxRegression, CoxRegressionCV, certify
from fastsearch.solvers import plan
from tests.glm.problems import FAMILIES, kkt_residual, made
from tests.glm.test_losses import partial_likelihood


@pytest.mark.parametrize("family", FAMILIES)
def test_an_unpenalised_fit_has_all_its_digits_at_the_defaults(backend, family):
    X, y = made(family)
    model = GLM(family, backend=backend).fit(X, y)
    assert kkt_residual(family, X, y, model.coef_, model.intercept_, 0) < 1e-9
    assert certify(model, X, y).converged


def test_logistic_regression_on_flchain_is_rs(shared_data):
    """glm(death ~ age + kappa + lambda + mgus, binomial, flchain)"""
    table = pd.read_parquet(shared_data / "flchain.parquet")
    model = fs.LogisticRegression(C=np.inf).fit(
        table[["age", "kappa", "lambda", "mgus"]], table.death
    )
    assert model.intercept_[0] == pytest.approx(-10.393182, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"fit_intercept": False}),
        *[("TweedieRegressor", {"power": power}) for power in (0, 1.5, 3)],
        ("TweedieRegressor", {"power": 0, "link": "log"}),
    ],
)
def test_the_namesakes_give_scikit_learns_models(name, options):
    (X, y), s = made("gamma"), np.arange(120) % 3
    ours = getattr(fs, name)(alpha=0.1, tol=1e-12, **options).fit(X, y, s)
    theirs = getattr(linear_model, name)(
        alpha=0.1, tol=1e-12, solver="newton-cholesky", **options
    ).fit(X, y, s)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.score(X, y, s) == pytest.approx(theirs.score(X, y, s), rel=1e-5)
    assert certify(theirs, X, y, s).converged
    convex = options.get("power", 1) != 3 and "link" not in options
    assert np.isnan(ours.certificate_.gap) != convex
    assert ("not convex" in ours.certificate_.message) != convex


@pytest.mark.parametrize("name", ["MultiTaskLasso", "MultiTaskElasticNet", "MultiTaskLassoCV"])
@pytest.mark.parametrize("shape", [(120, 12), (30, 150)])
def test_the_multi_task_models_are_scikit_learns(backend, name, shape):
    X, y = made("gaussian", *shape)
    Y, options = (
        np.c_[y, X[:, 4] - y, X[:, 5] + 3],
        {"alphas": 3, "eps": 0.1, "cv": 2} if "CV" in name else {"alpha": 0.2},
    )
    ours = getattr(fs, name)(tol=1e-12, backend=backend, **options).fit(X, Y)
    theirs = getattr(linear_model, name)(tol=1e-12, max_iter=10**5, **options).fit(X, Y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
    assert certify(theirs, X, Y).converged


@pytest.mark.parametrize("l1_ratio", [1.0, 0.7])
@pytest.mark.parametrize("targets", [2, 5])
def test_several_targets_on_more_columns_than_rows(backend, l1_ratio, targets):
    X, y = made("gaussian", 21, 400)
    Y, s = y[:, None] + X[:, :targets] * X[:, 9:10], 1.0 + np.arange(21) % 3
    ours = fs.MultiTaskElasticNet(0.02, l1_ratio=l1_ratio, tol=1e-8, backend=backend).fit(X, Y, s)
    theirs = linear_model.MultiTaskElasticNet(0.02, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**6)
    theirs.fit(X.repeat(s.astype(int), axis=0), Y.repeat(s.astype(int), axis=0))
    assert ours.plan_.route == plan.GROUP_NEWTON
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


def test_a_lasso_path_with_several_targets_is_the_multi_task_path():
    X, y = made("gaussian")
    Y = np.c_[y, X[:, 4] - y]
    ours, theirs = (m.lasso_path(X, Y, alphas=5, tol=1e-12) for m in (fs, linear_model))
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-6)


def test_proportions_with_trials_as_weights_are_the_repeated_rows():
    X, successes, trials = np.array([[0.0], [1], [2]]), np.array([1, 2, 5]), np.array([4, 5, 6])
    for link in "logit", "probit", "cloglog":
        grouped = GLM("binomial", link=link).fit(X, successes / trials, trials)
        outcomes = np.concatenate(
            [np.arange(n) < k for k, n in zip(successes, trials, strict=True)]
        )
        assert_allclose(
            grouped.coef_, GLM("binomial", link=link).fit(X.repeat(trials, 0), outcomes).coef_
        )


@pytest.mark.parametrize("family", ["poisson", "gaussian", "gamma"])
def test_a_saturated_model_converges(family):
    y = [3.0, 7, 1e6]
    assert_allclose(GLM(family).fit(np.eye(3)[:, 1:], y).predict(np.eye(3)[:, 1:]), y, rtol=1e-9)


def test_bounds_alone_are_met_exactly(backend):
    X, y = made("poisson")
    bounds = {"lower_bounds": -0.1, "upper_bounds": np.r_[0.3, np.full(11, np.inf)]}
    model = GLM("poisson", backend=backend, tol=1e-12, **bounds).fit(X, y)
    assert (model.coef_[0], model.coef_[1]) == (0.3, -0.1)
    assert kkt_residual("poisson", X, y, model.coef_, model.intercept_, 0, **bounds) < 1e-6
    assert certify(model, X, y).converged
    model.coef_[0] = 0.31
    assert not certify(model, X, y).converged


def test_an_offset_is_needed_wherever_it_was_fitted(tmp_path):
    X, y = made("poisson")
    offset = X[:, 0] + 3
    fs.save(GLM("poisson", 0.01).fit(X, y, offset=offset), tmp_path / "model.npz")
    model = fs.load(tmp_path / "model.npz")
    for call in (
        lambda **k: model.predict(X, **k),
        lambda **k: model.score(X, y, **k),
        lambda **k: certify(model, X, y, **k),
    ):
        with pytest.raises(ValueError, match="offset"):
            call()
        call(offset=offset)
    lazy = [da.from_array(a, 50) for a in (X, y, offset)]
    remote = GLM("poisson", 0.01).fit(*lazy[:2], offset=lazy[2])
    assert_allclose(remote.predict(lazy[0], lazy[2]).compute(), model.predict(X, offset), rtol=1e-2)
    assert remote.score(*lazy[:2], offset=lazy[2]) == pytest.approx(
        model.score(X, y, offset=offset), rel=1e-4
    )


X3, Y3 = [[0.0], [1], [2]], [1.0, 2, 4]


@pytest.mark.parametrize(
    ("model", "y", "options", "cause"),
    [
        (GLM("poisson"), [1, -1, 2], {}, "y is -1 at row 1"),
        (GLM("gamma"), [1, 2, 0], {}, "> 0; y is 0 at row 2"),
        (GLM("binomial"), [0, 2, 1], {}, "between 0 and 1"),
        (GLM("poisson"), [0, 0, 0], {}, "no optimum"),
        (GLM("poisson"), Y3, {"offset": [0, 1]}, "offset has shape"),
        (GLM("poisson", link="probit"), Y3, {}, "takes the links"),
        (GLM("tweedie", power=0.5), Y3, {}, "between 0 and 1"),
        (GLM(lower_bounds=1, upper_bounds=0), Y3, {}, "lower bound 1.0 and the upper bound 0.0"),
        (GLM(lower_bounds=np.inf), Y3, {}, "lower bound inf"),
        (GLMCV("poisson", cv=3), [0, 0, 1], {}, "training rows of fold 2"),
        (GLM(lower_bounds=0, feature_groups=[0]), Y3, {}, "cannot be combined"),
        (CoxRegression(), [[1, 0], [2, 0], [3, 0]], {}, "no events"),
        (CoxRegression(), [[1, 1], [0, 2], [1, 3]], {}, "first column is the time"),
        (CoxRegression(), [[1, 1], [-2, 1], [3, 0]], {}, "negative at row 1"),
        (CoxRegression(), Y3, {}, "two columns"),
        (CoxRegression(), [[1, 1], [2, 1], [3, 0]], {"strata": ["a", None, "b"]}, "row 1"),
    ],
)
def test_bad_input_is_named(model, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X3, y, **options)


@pytest.mark.parametrize("family", ["poisson", "tweedie", "negative_binomial", "binomial", "cox"])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.01, 0), (0.01, 1)])
def test_a_missing_optimum_names_its_column(backend, family, alpha, l1_ratio):
    X, y = made(family, n=3)
    zeros = (y[:, 1] if family == "cox" else y) == 0
    frame = pd.DataFrame(X, columns=list("abc")).assign(rare=zeros & (np.arange(120) < 30))
    options = {"penalty_weights": [1, 0, 1, 0], "backend": backend}
    model = (
        CoxRegression(alpha, l1_ratio, **options)
        if family == "cox"
        else GLM(family, alpha, l1_ratio, **options)
    )
    with pytest.warns(ConvergenceWarning, match=r"no optimum exists.*\['rare'\]"):
        model.fit(frame, y)
    assert not certify(model, frame, y).converged


def test_glmcv_scores_each_fold_as_separate_fits_do():
    (X, y), alphas, cv = made("poisson"), [0.3, 0.03, 0.003], KFold(3)
    offset = X[:, 4] / 3
    search = GLMCV("poisson", alphas=alphas, cv=cv, tol=1e-10).fit(X, y, offset=offset)
    expected = np.empty((3, 3))
    for (k, (train, test)), (a, alpha) in (
        (f, g) for f in enumerate(cv.split(X)) for g in enumerate(alphas)
    ):
        fit = GLM("poisson", alpha, 1.0, tol=1e-10).fit(X[train], y[train], offset=offset[train])
        expected[a, k] = mean_poisson_deviance(y[test], fit.predict(X[test], offset[test]))
    assert_allclose(search.deviance_path_, expected, rtol=1e-6)
    assert search.alpha_ == alphas[expected.mean(axis=1).argmin()] <= search.alpha_1se_
    assert certify(search, X, y, offset=offset).converged
    search.set_params(scoring="neg_mean_poisson_deviance").fit(X, y, offset=offset)
    assert_allclose(search.scores_, -expected, rtol=1e-6)


def test_a_binomial_search_takes_a_classifiers_scorer():
    X, y = made("binomial")
    folds = [(np.arange(80), np.arange(80, 120))]
    search = GLMCV("binomial", alphas=[0.1, 0.02], cv=folds, scoring="roc_auc").fit(X, y)
    fit = GLM("binomial", 0.02, 1.0).fit(X[:80], y[:80])
    assert search.scores_[1] == pytest.approx(roc_auc_score(y[80:], fit.predict(X[80:])))


def test_cox_search_is_the_cross_validated_partial_likelihood():
    (X, y), strata = made("cox"), np.arange(120) % 2
    train, test = np.arange(90), np.arange(90, 120)
    search = CoxRegressionCV(alphas=[0.2, 0.05], cv=[(train, test)], tol=1e-10).fit(
        X, y, strata=strata
    )
    z = CoxRegression(0.05, 1.0, tol=1e-10).fit(X[train], y[train], strata=strata[train]).predict(X)
    whole, part = (
        partial_likelihood(z, y, s, strata, True)
        for s in (np.ones(120), 1.0 * (np.arange(120) < 90))
    )
    assert search.deviance_path_[1] == pytest.approx(2 * (whole - part) / 30, rel=1e-6)


def test_survival_curves_are_breslows_in_each_stratum(tmp_path):
    X, y = made("cox", n=3)
    y[0, 0], strata, times = 0, np.array(["u", "v"])[np.arange(120) % 2], np.array([-1, 0, 0.5, 99])
    fs.save(CoxRegression().fit(X + 50, y, strata=strata), tmp_path / "model.npz")
    model = fs.load(tmp_path / "model.npz")
    risk, same = np.exp(X @ model.coef_), strata == strata[:, None]
    jumps = y[:, 1] / ((same * (y[:, 0] >= y[:, :1])) @ risk)
    expected = np.exp(-risk[:, None] * ((same * jumps) @ (y[:, :1] <= times)))
    assert_allclose(model.predict_survival(X + 50, times, strata), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="needs them"):
        model.score(X, y)
    with pytest.raises(ValueError, match="'w' was not in the fit"):
        model.predict_survival(X, times, "w")


def test_cox_gives_0_to_what_its_strata_hide_and_to_a_reference_level():
    (X, y), strata = made("cox", n=3), np.arange(120) % 3
    frame = pd.DataFrame({"x": X[:, 0], "site": strata * 0.7, "g": np.where(X[:, 1] > 0, "u", "v")})
    model = CoxRegression().fit(frame, y, strata=strata)
    plain = CoxRegression().fit(np.c_[X[:, 0], X[:, 1] <= 0], y, strata=strata)
    assert_array_equal(model.coef_[1:3], 0)
    assert_allclose(model.coef_[[0, 3]], plain.coef_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_logistic_search_takes_its_grid_from_the_data(l1_ratio):
    X, y = made("binomial")
    best, sparse = (
        fs.LogisticRegressionCV(
            Cs="auto", l1_ratios=[l1_ratio], rule=rule, scoring="neg_log_loss"
        ).fit(X, y)
        for rule in ("min", "1se")
    )
    top = abs(X.T @ (y - y.mean())).max() / (l1_ratio or 1e-3)
    assert best.Cs_[0] == pytest.approx(1 / top)
    scores = best.scores_[1][..., 0]
    at = scores.mean(axis=0).argmax()
    near = scores.mean(axis=0) >= scores[:, at].mean() - scores[:, at].std(ddof=1) / 5**0.5
    assert (best.C_[0], sparse.C_[0]) == (best.Cs_[at], best.Cs_[near.argmax()])


@pytest.mark.parametrize("family", ["cox", "binomial"])
def test_rows_sorted_by_a_column_do_not_mislead_the_search(shared_data, family):
    table = pd.read_parquet(shared_data / "flchain.parquet")[::4]  # They come in order of age.
    X = table[["age", "kappa", "lambda"]]
    if family == "cox":
        search = CoxRegressionCV(alphas=8).fit(X, table[["futime", "death"]])
    else:
        search = GLMCV(family, alphas=8).fit(X, table.death)
    assert search.alpha_ < search.alphas_[0] / 30 and search.coef_[1:].any()


def test_an_automatic_grid_goes_on_past_a_column_of_large_units():
    X, y = made("binomial")
    X[:, 5] *= 1e4
    search = fs.LogisticRegressionCV(Cs="auto", l1_ratios=[1], scoring="neg_log_loss").fit(X, y)
    assert len(search.Cs_) == search.scores_[1].shape[1] and search.coef_[0, 0] > 0
    assert GLMCV("binomial", alphas=20).fit(X, y).coef_[0] > 0


@pytest.mark.parametrize("bounds", [{"lower_bounds": {"x": 0}}, {"upper_bounds": 0}])
def test_bounds_hide_no_missing_optimum(bounds):
    X, y = made("poisson")
    frame = pd.DataFrame({"x": X[:, 0], "g": np.where((y == 0) & (X[:, 1] > 0), "b", "a")})
    with pytest.warns(ConvergenceWarning, match=r"no optimum exists.*g\[b\]"):
        GLM("poisson", **bounds).fit(frame, y)
    assert GLM("poisson", lower_bounds=-5, upper_bounds=5).fit(frame, y).certificate_.converged


def test_a_column_that_orders_the_times_is_named():
    X, y = made("cox", n=3)
    with pytest.warns(ConvergenceWarning, match=r"monotone.*3\]"):
        CoxRegression().fit(np.c_[X, -y[:, 0]], y)


def test_every_route_standardises_least_squares_alike():
    X, y = made("gaussian")
    options = {"alpha": 0.1, "standardize": True, "fit_intercept": False, "tol": 1e-14}
    expected = fs.ElasticNet(l1_ratio=0, **options).fit(X + 5, y).coef_
    assert_allclose(GLM(**options).fit(X + 5, y).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["cox", "binomial"])
def test_a_scorer_may_ask_for_the_models_own_score(family):
    (X, y), train, test = made(family), np.arange(80), np.arange(80, 120)
    options = {
        "alphas": [0.1, 0.02],
        "cv": [(train, test)],
        "scoring": lambda m, X, y: m.score(X, y),
    }
    search = CoxRegressionCV(**options) if family == "cox" else GLMCV(family, **options)
    fit = CoxRegression(0.02, 1.0) if family == "cox" else GLM(family, 0.02, 1.0)
    expected = fit.fit(X[train], y[train]).score(X[test], y[test])
    assert search.fit(X, y).scores_[1] == pytest.approx(expected, rel=1e-3)
    if family == "binomial":
        right = np.mean((fit.predict(X[test]) > 0.5) == y[test])
        assert search.set_params(scoring="accuracy").fit(X, y).scores_[1] == right


def test_cox_takes_records_of_an_event_and_a_time():
    X, y = made("cox")
    records = np.rec.fromarrays([y[:, 1] > 0, y[:, 0]], names="dead,days")
    assert CoxRegression().fit(X, records).score(X, records) == CoxRegression().fit(X, y).score(
        X, y
    )


@pytest.mark.parametrize("seed", range(6))
def test_an_identity_link_converges_only_where_every_mean_is_positive(seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(200, 4))
    model = GLM("poisson", link="identity").fit(X, y := r.poisson(10 + X[:, 0]))
    assert abs((1 - y / model.predict(X)) @ X).max() < 1e-6
    with pytest.warns(ConvergenceWarning, match="means reach 0"):
        model.fit(X, r.poisson(np.exp(X[:, 0])))


@pytest.mark.parametrize("family", ["poisson", "binomial", "tweedie", "cox"])
def test_a_search_takes_raw_units_and_a_timestamp(family):
    X, y = made(family, 400, 4)
    search = CoxRegressionCV() if family == "cox" else GLMCV(family)
    search.set_params(alphas=20, cv=3)
    assert search.fit(X * [1e6, 1, 1, 1], y).coef_[1] < 0
    assert search.fit(np.c_[X, 1.7e12 + 3e10 * X[::-1, 0]], y).coef_[1] < 0


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bound_holds_one_of_two_near_equal_columns(family, seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(300, 3))
    y = (X @ [0.5, -0.3, 0.4] + r.logistic(size=300) > 0).astype(float)
    twins = np.hstack([X, X + 1e-7 * r.normal(size=X.shape)])
    proof = GLM(family, lower_bounds=0).fit(twins, y).certificate_
    alone = GLM(family, lower_bounds=0).fit(X, y).certificate_
    assert proof.converged and proof.dual <= alone.primal
    assert proof.primal == pytest.approx(alone.primal, rel=1e-6)


def test_a_wide_group_lasso_on_columns_of_very_unequal_sizes():
    r = np.random.default_rng(1)
    X = r.normal(size=(30, 200)) * (r.random((30, 200)) < 0.03) * 10 ** r.uniform(-4, 6, 200)
    y = r.normal(size=30)
    model = GLM(alpha=1e-3, l1_ratio=1, feature_groups=np.arange(200) // 2, max_iter=10).fit(X, y)
    pulls = np.linalg.norm((X.T @ (y - model.predict(X)) / 30).reshape(-1, 2), axis=1)
    assert pulls.max() <= 1e-3 * 2**0.5 * (1 + 1e-4)


def test_a_namesake_takes_an_l1_ratio():
    r = np.random.default_rng(0)
    X = r.normal(size=(200, 5))
    y = r.poisson(np.exp(X[:, 0]))
    model = fs.PoissonRegressor(alpha=0.3, l1_ratio=1, tol=1e-12).fit(X, y)
    pulls = X.T @ (y - model.predict(X)) / 200
    assert pulls[0] == pytest.approx(0.3, rel=1e-4) and not model.coef_[1:].any()
