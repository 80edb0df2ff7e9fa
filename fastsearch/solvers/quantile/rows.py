"""Portnoy and Koenker's preprocessing: set aside the rows whose residual's sign is sure.

A fit to a sample of the rows shows which lie near the final plane. Those above that band are merged
into one row, and those below into another. Merging can only lower the loss, so the small problem's
dual bounds the whole one; and where no merged row has changed sides, the two losses are equal.

Only the sample and the band leave the parts, so this also runs on Dask.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.data.selected import Selected, select, stacked
from fastsearch.linalg import jittered_cholesky
from fastsearch.problems.quantile import QuantileProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.quantile.columns import Answer, Merged, solve_columns

SAMPLE_SHARE = 0.1
BAND_ERRORS = 6  # The band's width in standard errors of the sample's fit: three on either side.
BAND_ROWS_PER_COLUMN = 4  # Beyond those, for where the normal approximation is poor.
FEWEST_ROWS = 4000  # Up to this many, two programs cost more in calls than they save in rows.
WIDEST_BAND = 0.4  # A larger share of the rows saves too little.
SKETCH = 15  # Random directions that estimate a row's standard error, to about a fifth.
ROUGH = 1e-3  # The relative gap of the sample's fit, which is far inside its statistical error.
MERGING_ERROR = 1e-12  # A relative gap that rounding explains, with no row on the wrong side.


@dataclass(frozen=True)
class Band:
    """The rows within `width` standard errors of the plane `pilot`, or that lie on its other side
    at any of the `later` solutions."""

    pilot: Array
    sketch: Array  # A row times this matrix has about the length of its standard error.
    width: float
    later: tuple[Array, ...] = ()

    def distances(self, problem: QuantileProblem, part: Samples) -> Array:
        """Each row's residual at the pilot, in standard errors."""
        errors = part.X.matvec(self.sketch[:-1] * problem.scale[:, None], problem.center)
        errors += self.sketch[-1]
        lengths = np.sqrt(np.einsum("ij,ij->i", errors, errors))
        return problem.residuals(part, self.pilot) / np.where(lengths > 0, lengths, 1)


def solve(problem: QuantileProblem, parts: Parts, history: History) -> tuple[Answer, float]:
    """The exact answer, and its objective."""
    answer = _solve(problem, parts, 0.0, history)
    return answer, history.rows[-1][0]


def _solve(problem: QuantileProblem, parts: Parts, rough: float, history: History | None) -> Answer:
    share = _band_share(problem)
    theta = problem.start()
    steps = 0
    band = None
    if problem.rows > FEWEST_ROWS and share <= WIDEST_BAND:
        sample = stacked(parts.total(_sample), parts.context)
        smaller = replace(problem, weight=float(sample.weights.sum()), rows=sample.shape[0])
        theta, _, steps = _solve(smaller, sample, ROUGH, None)
        band = Band(theta, _sketch(smaller, sample), 0.0)
        distances = np.abs(band.distances(problem, sample))
    while True:
        if band is not None:
            band = replace(band, width=np.quantile(distances, share)) if share < 1 else None
        rows, merged = _reduced(problem, parts, band)
        theta, dual, taken = solve_columns(problem, rows, merged, theta, rough)
        steps += taken
        if history is None:  # The fit to a sample only steers.
            return Answer(theta, dual, steps)
        loss, crossed = parts.total(_assess, problem, theta, band and band.pilot)
        primal = loss + problem.penalty(problem.coefficients(theta)[0])
        history.record(primal, max(primal - dual, 0))
        exact = primal - dual <= MERGING_ERROR * primal + problem.rounding(theta)
        if band is None or exact or parts.context.expired:
            return Answer(theta, dual, steps)
        if crossed <= rows.shape[0] and not band.later:
            band = replace(band, later=(theta,))
        else:  # The plane moved far, or again: the band was too narrow.
            share *= 2
            theta = band.pilot


def _band_share(problem: QuantileProblem) -> float:
    """The share of the rows between which the final plane should lie. In units of probability, the
    variance of a fit to m rows and k columns is about k quantile (1 - quantile) / m."""
    k = np.count_nonzero(problem.scale) + 1
    variance = k * problem.quantile * (1 - problem.quantile) * (1 / SAMPLE_SHARE - 1) / problem.rows
    return BAND_ERRORS * variance**0.5 + BAND_ROWS_PER_COLUMN * k / (SAMPLE_SHARE * problem.rows)


def _sample(part: Samples) -> list[Selected]:
    rows = np.flatnonzero(part.weights)
    count = int(np.ceil(SAMPLE_SHARE * len(rows)))
    return select(part, np.sort(np.random.default_rng(0).choice(rows, count, replace=False)))


def _sketch(problem: QuantileProblem, sample: Samples) -> Array:
    """One more row's worth on the diagonal leaves a column that the sample lacks very uncertain."""
    columns = np.flatnonzero(problem.scale)
    weights = sample.weights / problem.weight
    G = sample.X.bordered_gram(weights, columns, problem.center, problem.scale, 1.0)
    factor = jittered_cholesky(G + np.eye(len(G)) / problem.rows, sample.context)
    sketch = np.zeros((len(problem.scale) + 1, SKETCH))
    if factor is not None:
        noise = np.random.default_rng(0).standard_normal((len(G), SKETCH))
        sketch[np.append(columns, -1)] = factor.inverse_root() @ noise
    return sketch


def _reduced(problem: QuantileProblem, parts: Parts, band: Band | None) -> tuple[Samples, Merged]:
    """The band's rows and the merged ones, with weights that sum to 1."""
    n = len(problem.scale)
    merged = Merged(np.empty((0, n + 1)), np.empty(0), np.empty(0))
    if band is not None:
        selected, sums, targets, weights = parts.total(_split, problem, band)
        rows = stacked(selected, parts.context)
        means = np.vstack([sums * problem.scale[:, None], weights * problem.fit_intercept]).T
        used = weights > 0
        weights = weights[used]
        merged = Merged(
            means[used] / weights[:, None], targets[used] / weights, weights / problem.weight
        )
    elif isinstance(parts, Samples) and problem.rows == parts.shape[0]:
        rows = parts
    else:
        rows = stacked(parts.total(_weighted), parts.context)
    return Samples(rows.X, rows.y, rows.weights / problem.weight), merged


def _weighted(part: Samples) -> list[Selected]:
    return select(part, np.flatnonzero(part.weights))


def _split(
    part: Samples, problem: QuantileProblem, band: Band
) -> tuple[list[Selected], Array, Array, Array]:
    """The band's rows; and for those above and those below, the sums of x, y and the weights."""
    distances = band.distances(problem, part)
    inside = np.abs(distances) <= band.width
    for theta in band.later:
        inside |= (problem.residuals(part, theta) > 0) != (distances > 0)
    sides = [part.weights * (~inside & side) for side in (distances > 0, distances < 0)]
    sums = np.column_stack([part.X.rmatvec(weights, problem.center) for weights in sides])
    targets = np.array([(weights * part.y).sum() for weights in sides])
    selected = select(part, np.flatnonzero(inside & (part.weights > 0)))
    return selected, sums, targets, np.sum(sides, axis=1)


def _assess(
    part: Samples, problem: QuantileProblem, theta: Array, pilot: Array | None
) -> tuple[float, int]:
    """The rows' share of the loss, and how many have changed sides since the pilot."""
    residuals = problem.residuals(part, theta)
    crossed = 0
    if pilot is not None:
        crossed = int(np.count_nonzero((problem.residuals(part, pilot) > 0) != (residuals > 0)))
    return problem.mean_loss(residuals, part.weights), crossed
