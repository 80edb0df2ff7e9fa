from collections.abc import Callable
from typing import TypeAlias

from fastsearch.kernels import Array

Move: TypeAlias = tuple[float, float, float]

def equilibrate(
    largest_entries: Callable[[Array], Array], diagonal: Array, q: Array, size: int, passes: int
) -> tuple[Array, float]: ...
def measure(
    u: Array,
    z: Array,
    products: Array,
    q: Array,
    limits: Array,
    unit: Array,
    share: float,
    least: float,
    reach: float,
) -> tuple[float, float, float, float, float]: ...

class Iterate:
    u: Array
    z: Array
    shift: Array
    rhs: Array
    allowed: Array
    step: Array
    pairs: int
    mu: float
    dual_residual: float
    primal_residual: float

    def __init__(self, q: Array, limits: Array) -> None: ...
    def pose_start(self, rho: float, firm: float) -> None: ...
    def start(self, products: Array, spread: float, far: float) -> None: ...
    def linearise(
        self, products: Array, rho: float, delta: float, share: float, tol: float
    ) -> None: ...
    def expand(self) -> tuple[float, float]: ...
    def mu_after(self, primal: float, dual: float) -> float: ...
    def pose_corrector(self, mu: float, second_order: float) -> None: ...
    def pose_centring(self, primal: float, dual: float, low: float, high: float) -> None: ...
    def undo_centring(self) -> None: ...
    def advance(self, primal: float, dual: float) -> tuple[Move, Move]: ...
    def active_sides(self) -> Array: ...
