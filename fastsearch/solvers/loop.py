"""When an iteration stops, and what its certificate then says."""

from dataclasses import dataclass

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.runtime.context import Context


@dataclass
class Stopping:
    """A solver adds to `steps`, and asks `ended` after judging each point."""

    context: Context
    max_iter: int
    patience: int  # Steps in a row without progress, before rounding error takes the blame.
    steps: int = 0
    idle: int = 0

    def ended(self, certificate: Certificate, done: bool, progressed: bool) -> Certificate | None:
        """The certificate, with the reason if it falls short; or None to go on."""
        if done:
            return certificate
        self.idle = 0 if progressed else self.idle + 1
        return self.explained(certificate) if self.is_spent or self.idle >= self.patience else None

    @property
    def is_spent(self) -> bool:
        return self.steps >= self.max_iter or self.context.expired

    def explained(self, certificate: Certificate) -> Certificate:
        return explain(certificate, self.context.expired, self.steps >= self.max_iter)
