"""What a working set decides alike under every loss."""

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import (
    cholesky_cost,
)


def window(samples: Parts | None, vectors: int) -> int:
    """How many alphas one pass over X serves, if each needs that many vectors of rows."""
    if samples is None:
        return 8 * tuning.WINDOW
    if not isinstance(samples, Samples):
        return tuning.WINDOW
    m, n = samples.shape
    affordable = max(n // tuning.COLUMNS_PER_VECTOR, tuning.WINDOW_ENTRIES // m)
    return min(max(4 * affordable // vectors, 1), tuning.WINDOW)


def can_sweep(penalty: Penalty, X: Matrix, precise: bool) -> bool:
    """Whether a kernel sweeps X's gathered columns under that penalty."""
    if isinstance(penalty, ElasticNetPenalty):
        return X.is_sparse or not precise
    return isinstance(penalty, GroupPenalty) and not (X.is_sparse or precise)


def gram_suits_factors(X: Matrix, k: int) -> bool:
    gram = X.gram_cost(k, X.shape[0]) + cholesky_cost(k)
    return k <= tuning.GRAM_COLUMNS and gram < tuning.PRODUCTS_PER_FACTOR_GRAM * X.product_cost()
