"""A progress bar that shows how far along a fit is."""

from math import inf, log10

MOST_DIGITS = 15  # Float64 proves no more.
FEWEST_DIGITS = 1
DIGITS = "{l_bar}{bar}| {n:.1f}/{total:.1f} digits [{elapsed}{postfix}]"


class Bar:
    """Counts the steps that a fit expects. Otherwise it shows the digits of the objective that the
    gap proves, out of those that `tol` asks for, and with no `tol` the iterations."""

    def __init__(self, label: str, tol: float | None) -> None:
        from tqdm.auto import tqdm

        class Quiet(tqdm):
            monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

        self._in_digits = tol is not None
        total = None if tol is None else max(_digits(tol), FEWEST_DIGITS)
        layout = DIGITS if self._in_digits else None
        self._bar = Quiet(desc=label, total=total, bar_format=layout, unit="step", miniters=0)

    def expect(self, steps: int, unit: str) -> None:
        self._in_digits = False
        self._bar.bar_format = None
        self._bar.unit = unit
        self._bar.reset(steps)

    def advance(self, steps: int, figures: dict[str, float]) -> None:
        self._bar.set_postfix(figures, refresh=False)
        if not self._in_digits:
            self._move_to(self._bar.n + steps)

    def report(self, objective: float, gap: float) -> None:
        self.advance(1, {"objective": objective, "gap": gap})
        if self._in_digits:
            self._move_to(_digits(gap / abs(objective)) if objective and gap < inf else self._bar.n)

    def close(self, finished: bool) -> None:
        """A fit may finish before its last expected step. A bar of digits keeps what was proved."""
        if finished and not self._in_digits and self._bar.total:
            self._bar.total = self._bar.n or None
        self._bar.close()

    def _move_to(self, place: float) -> None:
        self._bar.update(min(place, self._bar.total or inf) - self._bar.n)


def _digits(share: float) -> float:
    return min(max(-log10(share), 0), MOST_DIGITS) if share > 0 else MOST_DIGITS
