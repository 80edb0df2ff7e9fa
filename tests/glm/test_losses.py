"""Each loss against its definition, by finite differences, and at extreme scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import xlogy
from sklearn.metrics import mean_tweedie_deviance

from fastsearch.data.samples import Samples, as_matrix
from fastsearch.losses.cox import Cox, RiskSets
from fastsearch.losses.families import deviance
from fastsearch.runtime.context import Context

M = 23
FAMILIES = [
    *[("tweedie", link, power) for link in ("log", "identity") for power in (-1, 0, 1, 1.5, 2, 3)],
    *[("binomial", link, 0) for link in ("logit", "probit", "cloglog")],
    ("negative_binomial", "log", 0),
]
each_family = pytest.mark.parametrize(("family", "link", "power"), FAMILIES)


def rows(backend, y, weights=None):
    s = np.arange(len(y)) % 4 / 2 if weights is None else weights
    return Samples(as_matrix(np.ones((len(y), 1)), Context(backend)), y, s)


def case(backend, family, link, power):
    r, loss = np.random.default_rng(0), deviance(family, link, power, 2.5)
    y = r.choice([0, 1, 0.3], M) if family == "binomial" else r.poisson(2, M) + 0.1 * (power >= 2)
    return loss, rows(backend, y), r.uniform(0.2, 2, M) - (link != "identity")


@each_family
def test_the_value_is_half_the_deviance(backend, family, link, power):
    loss, samples, z = case(backend, family, link, power)
    y, s, mean = samples.y, samples.weights, loss.mean(z)
    if family == "tweedie":
        expected = mean_tweedie_deviance(y, mean, sample_weight=s, power=power) * s.sum() / 2
    elif family == "binomial":
        expected = s @ (xlogy(y, y / mean) + xlogy(1 - y, (1 - y) / (1 - mean)))
    else:
        saturated, fitted = (stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mu)) for mu in (y, mean))
        expected = s @ (saturated - fitted)
    assert loss.expand(samples, z).value == pytest.approx(expected, rel=1e-12)
    assert_allclose(loss.link(mean), z, atol=1e-12)


@each_family
def test_the_derivatives_by_finite_differences(backend, family, link, power):
    loss, samples, z = case(backend, family, link, power)
    d = np.random.default_rng(1).normal(size=M)
    below, at, above = (loss.expand(samples, z + t * d) for t in (-1e-6, 0, 1e-6))
    assert at.slope @ d == pytest.approx((above.value - below.value) / 2e-6, rel=1e-6)
    if loss.is_convex and (link, power) != ("identity", 1):  # The others use Fisher's expectation.
        assert_allclose(at.curvature * d, (above.slope - below.slope) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial", "negative_binomial"])
def test_the_fenchel_gap_is_the_bregman_divergence(backend, family):
    loss, samples, z = case(backend, family, "auto", 2 * (family == "gamma"))
    at, other = loss.expand(samples, z), loss.expand(samples, z[::-1].copy())
    expected = at.value - other.value - other.slope @ (z - other.scores)
    assert loss.fenchel_gap(at, other.slope) == pytest.approx(expected, rel=1e-10)
    assert loss.fenchel_gap(at, 1e3 * other.slope) == np.inf


@pytest.mark.parametrize(("family", "link", "power"), [f for f in FAMILIES if f[1] != "identity"])
@pytest.mark.parametrize("score", [-700, 700])
def test_scores_of_700_give_no_nan(backend, family, link, power, score):
    loss = deviance(family, link, power, 2.5)
    at = loss.expand(
        rows(backend, np.array([1.0, 0.5]), np.array([0.5, 0.0])), np.full(2, score * 1.0)
    )
    assert at.value >= 0 or not loss.is_convex
    assert np.isfinite([at.value, *at.slope, *at.curvature]).all() or not loss.is_convex
    assert np.isfinite(loss.mean(at.scores)).all()


def test_large_counts_keep_their_digits(backend):
    y, d = np.array([1e12]), 1e-6
    at = deviance("poisson", "log", 1, 1).expand(rows(backend, y, np.ones(1)), np.log(y) + d)
    assert at.value == pytest.approx(1e12 * (d**2 / 2 + d**3 / 6), rel=1e-7)


def partial_likelihood(z, y, s, strata, efron):
    total = 0.0
    for k, t in {(k, t) for k, t, event, w in zip(strata, *y.T, s, strict=True) if event and w}:
        dying = (strata == k) & (y[:, 0] == t) & (y[:, 1] == 1) & (s > 0)
        risk = s * np.exp(z) * (strata == k) * (y[:, 0] >= t)
        shares = efron * np.arange(dying.sum()) / dying.sum()
        total += s[dying].mean() * np.log(risk.sum() - shares * risk[dying].sum()).sum()
        total -= s[dying] @ z[dying]
    return total


@pytest.mark.parametrize("efron", [True, False])
@pytest.mark.parametrize("shift", [0, 700])
def test_cox_against_the_definition(backend, efron, shift):
    r = np.random.default_rng(0)
    y, strata = np.c_[r.integers(0, 6, 50), r.random(50) < 0.7] * 1.0, r.integers(0, 3, 50)
    samples, loss = rows(backend, y), Cox(RiskSets.of(y, strata), efron, 1.0)
    z, d = r.normal(size=(2, 50))
    below, at, above = (loss.expand(samples, z + shift + t * d) for t in (-1e-5, 0, 1e-5))
    assert at.value == pytest.approx(partial_likelihood(z, y, samples.weights, strata, efron))
    assert at.slope @ d == pytest.approx((above.value - below.value) / 2e-5, rel=1e-6)
    both = loss.hessian_product(at, np.c_[d, -d])
    assert_allclose(both, np.outer((above.slope - below.slope) / 2e-5, [1, -1]), atol=1e-6)


def test_concordance_counts_the_pairs(backend):
    r = np.random.default_rng(0)
    time, event, z, strata, s = (r.integers(0, k, 60) for k in (8, 2, 5, 3, 3))
    later = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(s * event, s) * later * (strata == strata[:, None])
    expected = (pairs * (1 + np.sign(z[:, None] - z))).sum() / 2 / pairs.sum()
    sets = RiskSets.of(np.c_[time, event] * 1.0, strata)
    assert sets.concordance(Context(backend).kernels, z * 1.0, s * 1.0) == pytest.approx(expected)
