"""Mehrotra's predictor and corrector, with Gondzio's centring and proximal regularisation.

Each step solves Newton's equations for the program plus rho |x - x_k|^2 / 2, with the multipliers
held likewise by delta. That leaves the solution where it is, and lets any order factor the system.
The figures were tuned on Maros and Meszaros' programs, their linear parts and rescaled copies.
"""

from fastsearch.solvers.qp.program import Equilibrated, Errors

START_WEIGHT = 1e4  # Of an equality in the least-squares start, against 1 for an inequality.
START_RHO = 1e-6
START_SPREAD = 1e4  # A limit further off than this many times the start's size is no guide to x.
START_FAR = 10  # A slack this many times the usual gets a smaller multiplier, to stay central.

FIRST_PROXIMAL = 1e-10
LEAST_PROXIMAL = 1e-20
MOST_PROXIMAL = 1e-4
PROXIMAL_FACTOR = 10
NEGLIGIBLE = 0.01  # The share of a residual that a proximal term or a solve's error may leave.

REFINEMENTS = 3
TO_BOUNDARY = 0.99, 0.9999  # The share of the way that a step goes: early, and near the end.
SHORT_STEP = 0.1  # The predictor's second-order term means little beyond a step this short.
GOOD_STEP = 0.7  # No centring can add much to this.


class InteriorPoint:
    def __init__(self, program: Equilibrated, tol: float) -> None:
        self.program = program
        self.tol = tol
        self.rho = self.delta = FIRST_PROXIMAL
        self.iterate = iterate = program.kernels.Iterate(program.q, program.limits)
        self.u = iterate.u
        self.z = iterate.z[: program.n]
        iterate.pose_start(START_RHO, START_WEIGHT)
        program.system.factor(iterate.shift)
        program.system.solve(iterate.rhs, iterate.allowed, 0, iterate.step)
        program.system.products(iterate.step, program.products)
        iterate.start(program.products, START_SPREAD, START_FAR)
        # A centring costs a solve, and is worth more of them where factoring is the greater cost.
        self.centrings = min(int(program.system.solves_per_factor**0.5), 3)

    def step(self, errors: Errors) -> tuple[float, float]:
        """From the point that was measured last. Gives the new sizes of x and the multipliers."""
        iterate, system = self.iterate, self.program.system
        iterate.linearise(self.program.products, self.rho, self.delta, NEGLIGIBLE, self.tol)
        system.factor(iterate.shift)
        sigma = self._predict() if iterate.mu > 0 else 0.0
        misfits = system.solve(iterate.rhs, iterate.allowed, REFINEMENTS, iterate.step)
        primal, dual = self._centre(sigma * iterate.mu, *iterate.expand())
        share = min(max(1 - sigma, TO_BOUNDARY[0]), TO_BOUNDARY[1])
        x, w = iterate.advance(min(share * primal, 1), min(share * dual, 1))
        # Rounding errors of about eps / delta fall on the variables' equations, and the converse.
        self.rho = self._adapt(self.rho, misfits[1], x, iterate.dual_residual, errors.dual, errors)
        self.delta = self._adapt(
            self.delta, misfits[0], w, iterate.primal_residual, errors.primal, errors
        )
        return x[2], w[2]

    def _predict(self) -> float:
        """Pose the corrector's system. Gives sigma, the share of mu that it aims at."""
        iterate = self.iterate
        self.program.system.solve(iterate.rhs, iterate.allowed, 0, iterate.step)
        primal, dual = iterate.expand()
        sigma = min(iterate.mu_after(min(primal, 1), min(dual, 1)) / iterate.mu, 1) ** 3
        iterate.pose_corrector(sigma * iterate.mu, min(min(primal, dual) / SHORT_STEP, 1))
        return sigma

    def _centre(self, mu: float, primal: float, dual: float) -> tuple[float, float]:
        """Lengthen the steps, by drawing the products that would block them towards mu."""
        iterate = self.iterate
        for _ in range(self.centrings + (min(primal, dual) < 3 * SHORT_STEP)):
            if min(primal, dual) > GOOD_STEP:
                break
            before = iterate.step.copy()
            hoped = (min(1.5 * length + SHORT_STEP, 1) for length in (primal, dual))
            iterate.pose_centring(*hoped, mu / 10, 10 * mu)
            self.program.system.solve(iterate.rhs, iterate.allowed, REFINEMENTS, iterate.step)
            longer = iterate.expand()
            if not min(longer[0], 1) + min(longer[1], 1) > min(primal, 1) + min(dual, 1):
                iterate.undo_centring()
                iterate.step[:] = before
                iterate.expand()
                break
            primal, dual = longer
        return primal, dual

    def _adapt(
        self,
        weight: float,
        misfit: float,
        move: tuple[float, float, float],
        residual: float,
        error: float,
        errors: Errors,
    ) -> float:
        """Raise a proximal weight where the solve failed; lower it where it holds progress back."""
        if misfit > 1:
            return min(weight * PROXIMAL_FACTOR, MOST_PROXIMAL)
        lags = error > NEGLIGIBLE * max(self.tol, errors.worst)
        holds_residual = lags and weight * move[0] > NEGLIGIBLE * residual
        holds_gap = weight * move[1] > NEGLIGIBLE * errors.absolute_gap
        if holds_residual or holds_gap:
            return max(weight / PROXIMAL_FACTOR, LEAST_PROXIMAL)
        return weight
