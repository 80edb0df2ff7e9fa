"""SMO by blocks: solve for the worst violators in cache, then update the rest in one product.

Shrinking is the same idea one level up. The variables that may still move form a subproblem, which
is solved by recursion, so the others are always brought up to date and checked again.
"""

import numpy as np

from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.smo.newton import newton_steps
from fastsearch.solvers.smo.progress import Progress
from fastsearch.solvers.smo.selection import Blocks, movable

REDUCTION = 0.1  # What one round asks of a block's violation.
SHRINK = 0.85  # Shrink when no more than this share of the variables may still move.
STEPS = 30  # Pairwise steps for each variable, after which a block needs Newton's method.


def descend(K: KernelMatrix, dual: Dual, progress: Progress) -> None:
    """Improve `dual` until `progress` is content."""
    blocks = Blocks()
    while len(dual) > blocks.size:
        if progress.finished(survey := progress.survey(dual), K):
            return
        slopes = dual.slopes()
        active = movable(slopes, survey)
        if progress.settings.shrinking and np.count_nonzero(active) < SHRINK * len(dual):
            places = active.nonzero()[0]
            part = dual.take(places, survey.value)
            descend(K, part, progress)
            dual.absorb(part, places, K)
        else:
            places = blocks.choose(slopes)
            part = dual.take(places, survey.value)
            _round(progress.block(K, part), part, blocks.relaxation, survey, progress)
            blocks.learn(part, places, dual.absorb(part, places, K))
            blocks.grow_if_slow(survey.violation, len(dual))
    _descend_whole(K, dual, progress)


def _descend_whole(K: KernelMatrix, dual: Dual, progress: Progress) -> None:
    block = None
    while not progress.finished(survey := progress.survey(dual), K):
        block = progress.block(K, dual) if block is None else block
        _round(block, dual, 1.0, survey, progress)


def _round(block: Array, dual: Dual, relaxation: float, survey: Survey, progress: Progress) -> None:
    goal = max(REDUCTION * survey.violation, progress.tol / 2)
    budget = STEPS * len(dual) + 1000
    if dual.kernels.descend(block, dual.state, dual.epsilon, relaxation, goal, budget) == budget:
        newton_steps(block, dual, progress.history.context)
    progress.rounds += 1
