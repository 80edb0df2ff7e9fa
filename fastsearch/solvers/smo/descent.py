"""SMO by blocks: solve for the worst violators in cache, then update the rest in one product.

Shrinking is the same idea one level up. The variables that may still move form a subproblem, which
is solved by recursion, so the others are always brought up to date and checked again.
"""

import numpy as np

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


def _round(
    K: KernelMatrix, block: Block, dual: Dual, survey: Survey, relaxation: float, progress: Progress
) -> None:
    goal = max(REDUCTION * survey.violation, progress.goal(survey, dual) / 2)
    budget = STEPS * len(dual) + LEAST_STEPS
    steps = solve_block(K, block, dual, survey, goal, budget, relaxation)
    if steps >= budget:
        newton_steps(K, dual)
    progress.steps += steps
    progress.rounds += 1


def solve_block(
    K: KernelMatrix,
    block: Block,
    dual: Dual,
    survey: Survey,
    goal: float,
    budget: int,
    relaxation: float = 1.0,
) -> int:
    """Take steps until the violation is `goal`, and return their number.

    A long solve goes on among the variables that still move, if their block is cheap to make.
    """
    m = len(dual)
    if block.points is None or m <= LEAST_SHRUNK:
        return dual.descend(block, survey, goal, budget, relaxation)
    stint = max(m, LEAST_STEPS)
    steps = dual.descend(block, survey, goal, min(stint, budget), relaxation)
    going = steps == stint
    while going and steps < budget and not K.context.expired:
        survey = dual.survey()
        places = movable(dual.slopes(survey), survey).nonzero()[0]
        if survey.violation > goal and len(places) < SHRINK_BLOCK * m:
            part = dual.take(places, survey.value)
            steps += solve_block(K, K.block(part.ids, True), part, survey, goal, budget - steps)
            dual.absorb(part, places, K)
        taken = dual.descend(block, survey, goal, stint)
        steps += taken
        going = taken == stint
    return steps
