"""A progress bar that shows how far along a fit is."""

from math import inf, log10
from threading import Lock

MOST_DIGITS = 15  # Float64 proves no more.
FEWEST_DIGITS = 1
DIGITS = "{l_bar}{bar}| {n:.1f}/{total:.1f} digits [{elapsed}{postfix}]"


class Bar:
    """Counts the steps that a fit expects. Otherwise it shows the digits that the error leaves
    right, out of those that `tol` asks for.

    The first unit to be expected stays, so a search counts its folds and not each fold's machines.
    """

    def __init__(self, label: str, tol: float | None) -> None:
        from tqdm.auto import tqdm

        class Quiet(tqdm):
            monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

        self._unit: str | None = None
        self._lock = Lock()  # Folds and machines end on several threads.
        total = None if tol is None else max(_digits(tol), FEWEST_DIGITS)
        self._bar = Quiet(desc=label, total=total, bar_format=total and DIGITS, miniters=0)

    def expect(self, steps: int, unit: str) -> None:
        if unit == self._unit:
            self._bar.total += steps
        elif self._unit is None:
            self._unit = self._bar.unit = unit
            self._bar.bar_format = None
            self._bar.reset(steps)

    def advance(self, steps: int, unit: str) -> None:
        if unit == self._unit:
            with self._lock:
                self._move_to(self._bar.n + steps)

    def report(self, error: float, figures: dict[str, float]) -> None:
        with self._lock:
            self._bar.set_postfix(figures, refresh=False)
            in_digits = self._unit is None and error < inf
            self._move_to(_digits(error) if in_digits else self._bar.n)

    def close(self, finished: bool) -> None:
        """A fit may finish before its last expected step. A bar of digits keeps what was proved."""
        if finished and self._unit:
            self._bar.total = self._bar.n or None
        self._bar.close()

    def _move_to(self, place: float) -> None:
        self._bar.update(min(place, self._bar.total or inf) - self._bar.n)


def _digits(error: float) -> float:
    return min(max(0, -log10(error)), MOST_DIGITS) if error > 0 else MOST_DIGITS
