"""Race `solve_qp` on the programs in the folder `maros`, and on a dense portfolio.

The peers are the packages `piqp` and `osqp`. Each side's time includes its set-up, from matrices in
the form that it wants.
"""

import os
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import osqp
import piqp
from scipy import sparse

from benchmarks.optimize.designs import covariance
from benchmarks.optimize.maros import Program
from benchmarks.optimize.timing import Tables, best_times, geometric_mean
from benchmarks.report import table
from fastsearch import solve_qp
from fastsearch.optimize.inputs import Function
from fastsearch.runtime.arrays import Array

ACCURACY = 1e-6
SECONDS = 10
TINY = 20
SMALL = 1000
ASSETS = 2000

Answer = tuple[Array, bool]  # x, and whether the solver claims success.


def ours(program: Program) -> Function:
    arguments = program.arguments()

    def run() -> Answer:
        result = solve_qp(**arguments, max_time=SECONDS)
        return result.x, result.success

    return run


def with_piqp(program: Program, **settings: Any) -> Function:
    n, dense = len(program.q), not sparse.issparse(program.P)
    lower, upper = program.lower[n:], program.upper[n:]
    equal = lower == upper
    form = np.asfortranarray if dense else sparse.csc_matrix
    A = program.A if dense else program.A.tocsr()
    data = form(program.P), program.q, form(A[equal]), lower[equal], form(A[~equal])
    data += lower[~equal], upper[~equal], program.lower[:n], program.upper[:n]

    def run() -> Answer:
        solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
        for name, value in settings.items():
            setattr(solver.settings, name, value)
        solver.setup(*data)
        solved = solver.solve() == piqp.PIQP_SOLVED
        return solver.result.x, solved

    return run


def with_osqp(program: Program, eps: float) -> Function:
    A = sparse.csc_matrix(sparse.vstack([sparse.eye_array(len(program.q)), program.A]))
    P = sparse.csc_matrix(np.triu(program.P))

    def run() -> Answer:
        solver = osqp.OSQP()
        settings = {"eps_abs": eps, "eps_rel": eps, "polishing": True, "verbose": False}
        solver.setup(P, program.q, A, program.lower, program.upper, **settings)
        result = solver.solve(raise_error=False)
        return result.x, result.info.status == "solved"

    return run


def accurate(program: Program, points: list[Array], floor: float = 1.0) -> list[bool]:
    """Whether each is feasible, with an objective as low as the best feasible one's."""
    values = [program.objective(x) if program.violation(x) <= ACCURACY else np.inf for x in points]
    return [value - min(values) <= ACCURACY * max(abs(min(values)), floor) for value in values]


def maros_tables(paths: list[Path]) -> Tables:
    rows, records = [], []
    for path in paths:
        program = Program.read(path)
        seconds, answers = best_times(ours(program), with_piqp(program))
        right = np.array(accurate(program, [x for x, _ in answers]))
        solved = right & (np.array(seconds) <= SECONDS)
        false = ~right & [claim for _, claim in answers]
        records.append([len(program.q), seconds[1] / seconds[0], *solved, *false])
        cells = [
            f"{1e3 * t:.2f}" + " (failed)" * (not ok) for t, ok in zip(seconds, solved, strict=True)
        ]
        rows.append([path.stem, len(program.q), program.A.shape[0], *cells])
    figures = np.array(records)
    summary = []
    for label, part in [
        (f"up to {TINY} variables", figures[figures[:, 0] <= TINY]),
        (f"up to {SMALL:,} variables", figures[figures[:, 0] <= SMALL]),
        ("all", figures),
    ]:
        both = part[part[:, 2:4].all(axis=1), 1]
        summary.append(
            [label, len(part), *part[:, 2:].sum(axis=0).astype(int), geometric_mean(both)]
        )
    header = ["programs", "count", "solved", "by PIQP", "false successes", "PIQP's", "ratio"]
    details = table(["program", "variables", "rows", "ms", "PIQP's ms"], rows)
    return Tables(table(header, summary), details)


def portfolio_table() -> str:
    """Long only, with a budget and a cap on weights. A peer gets its loosest accurate setting."""
    P = covariance(ASSETS)
    q = -0.05 * np.random.default_rng(1).normal(0.05, 0.03, ASSETS)
    lower, upper = np.append(np.zeros(ASSETS), 1), np.append(np.full(ASSETS, 0.02), 1)
    program = Program(P, q, 0.0, np.ones((1, ASSETS)), lower, upper)
    (own,), ((best, _),) = best_times(ours(program))
    rows = [["fastsearch", "default", f"{own:.2f}", ""]]
    peers = {
        "PIQP": lambda eps: with_piqp(program, eps_abs=eps, eps_duality_gap_abs=eps),
        "OSQP": partial(with_osqp, program),
    }
    for name, at in peers.items():
        for eps in (1e-4, 1e-6, 1e-8, 1e-10):
            (seconds,), ((x, _),) = best_times(at(eps))
            if all(accurate(program, [best, x], floor=0)):
                rows.append(
                    [
                        f"{name} {version(name)}",
                        f"{eps:g}",
                        f"{seconds:.2f}",
                        f"{seconds / own:.1f}",
                    ]
                )
                break
    return table([f"a portfolio of {ASSETS:,} assets", "tolerance", "seconds", "ratio"], rows)


def race() -> Tables:
    maros = maros_tables(sorted(Path(os.environ["FASTSEARCH_DATA"], "maros").glob("*.mat")))
    return maros._replace(summary=f"{maros.summary}\n\n{portfolio_table()}")
