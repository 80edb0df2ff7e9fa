"""The weight of the rows that have both of two levels, for all pairs of chosen levels."""

import numpy as np

from fastsearch.data.bundles import Bundles
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.threads import MAX_CALL_WORK

PAIR_COST = 2  # A pair of codes takes about as long as reading this many dense entries.
SPARES = 4  # Columns for the levels that are not chosen: one for each partner in the kernel's loop.


def cross_table(
    lines: Bundles, weights: Array, place: Array, height: int, width: int, context: Context
) -> Array:
    """H for X's slots in those places, where -1 is none. It has `width` columns and more.

    A factor's levels are all below `width`, as the bundled ones must be, or none. Two levels below
    `width` share their count between H[a, b] and H[b, a].
    """
    joint = np.arange(lines.joint, dtype=np.int32)
    own = place[lines.single_slots]
    rows = np.concatenate([height + joint, own])
    columns = np.concatenate([width + joint, np.where(own < width, own, -1)])
    H = _counted(lines, weights, rows, columns, (height + len(joint), width + len(joint)), context)
    if lines.joint:
        slots = lines.joined_slots[place[lines.joined_slots] >= 0]
        M, at = lines.members[: lines.joint][:, slots], place[slots]
        totals = H[height + joint, width + joint]
        H[height + joint, width + joint] = 0
        H[:, at] += H[:, width : width + len(joint)] @ M
        H[at, :width] += M.T @ H[height:, :width]
        H[np.ix_(at, at)] += np.tril(M.T @ (M.toarray() * totals[:, None]))
    return H[:height]


def _counted(
    lines: Bundles,
    weights: Array,
    rows: Array,
    columns: Array,
    shape: tuple[int, int],
    context: Context,
) -> Array:
    """Each line meets itself and the earlier ones that have columns, in order of their sizes: a
    large factor then writes to a short stretch of each of its rows."""
    counts = np.add.reduceat(rows >= 0, lines.starts[:-1])
    is_partner = np.maximum.reduceat(columns, lines.starts[:-1]) >= 0
    order = np.lexsort([counts, ~is_partner])
    order = order[counts[order] > 0]
    depths = np.minimum(np.arange(1, len(order) + 1), np.count_nonzero(is_partner))
    spares = shape[1] + np.arange(len(counts)) % SPARES
    columns = np.where(columns < 0, spares.repeat(np.diff(lines.starts)), columns).astype(np.int32)
    H = np.zeros((shape[0], shape[1] + SPARES))
    weights = np.ascontiguousarray(weights, np.float64)
    team, work = context.team, PAIR_COST * len(weights) * int(depths.sum())
    # Each line has its own rows of H, so the threads share one H and are dealt the lines.
    hands = min(len(team.split(len(order), work)), team.size)
    turn = np.arange(len(order))[::-1] % (2 * hands)
    owner = np.minimum(turn, 2 * hands - 1 - turn)

    def fill(job: tuple[int, slice]) -> None:
        own = owner == job[0]
        terms = weights, order[own], depths[own], order, rows, columns
        context.kernels.factors.add_pairs(*lines.rows(job[1]), *terms, H)

    step = max(MAX_CALL_WORK * hands * len(weights) // max(work, 1), 1)
    for first in range(0, len(weights) if work else 0, step):
        team.map(
            fill, [(hand, slice(first, min(first + step, len(weights)))) for hand in range(hands)]
        )
    return H
