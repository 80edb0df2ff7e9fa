"""SMO by blocks: solve for the worst violators in cache, then update the rest in one product.

Shrinking is the same idea one level up. The variables that may still move form a subproblem, which
is solved by recursion, so the others are always brought up to date and checked again.
"""

import numpy as np

from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import Block, KernelMatrix
from fastsearch.solvers.smo.newton import newton_steps
from fastsearch.solvers.smo.progress import Progress
from fastsearch.solvers.smo.selection import Blocks, movable

REDUCTION = 0.1  # What one round asks of a block's violation.
SHRINK = 0.85  # Shrink when no more than this share of the variables may still move.
SHRINK_BLOCK = 0.6  # The same within a block, whose kernel values are then computed again.
STEPS = 30  # Pairwise steps for each variable, after which a block needs Newton's method.
LEAST_STEPS = 1000  # Fewer take less time than the call.
CALL_WORK = 1 << 26  # Steps times variables: about a tenth of a second.
LEAST_SHRUNK = 256  # In a smaller block, a step's time hardly depends on the order.


def descend(K: KernelMatrix, dual: Dual, progress: Progress) -> None:
    """Improve `dual` until `progress` is content."""
    blocks = Blocks(K, len(dual))
    whole = None
    focused = False
    while not progress.finished(survey := progress.survey(dual), dual, K):
        slopes = dual.slopes(survey)
        active = movable(slopes, survey)
        fits = len(dual) <= blocks.size
        share = SHRINK if not fits else SHRINK_BLOCK if len(dual) > LEAST_SHRUNK else 0
        if progress.settings.shrinking and np.count_nonzero(active) < share * len(dual):
            places = active.nonzero()[0]
            part = dual.take(places, survey.value)
            whole = None
            focused = False
            descend(K, part, progress)
            dual.absorb(part, places, K)
        elif fits:
            whole = whole or K.block(dual.ids, blocks.lazy)
            _round(K, whole, dual, survey, 1.0, progress)
        else:
            if not focused:
                K.focus(dual.ids)
            focused = True
            places = blocks.choose(slopes)
            part = dual.take(places, survey.value)
            _round(K, K.block(part.ids, blocks.lazy), part, survey, blocks.relaxation, progress)
            moved = part.beta != part.first_beta
            K.keep(part.ids[moved], part.free[moved])
            blocks.learn(part, places, dual.absorb(part, places, K))
            blocks.grow_if_slow(survey.violation, len(dual))
        if isinstance(K, CachedMatrix) and K.quantum:
            progress.drift.correct(dual, K, survey.violation, progress.goal(survey, dual))


def step_budget(m: int) -> int:
    return min(STEPS * m + LEAST_STEPS, CALL_WORK // m)


def _round(
    K: KernelMatrix, block: Block, dual: Dual, survey: Survey, relaxation: float, progress: Progress
) -> None:
    goal = max(REDUCTION * survey.violation, progress.goal(survey, dual) / 2)
    budget = step_budget(len(dual))
    steps = dual.descend(block, survey, goal, budget, relaxation)
    if steps >= budget:
        newton_steps(K, dual)
    progress.steps += steps
    progress.rounds += 1
