"""What `Team.helping` asks of a loop. The reference kernels make every pass on one thread."""


class Loop:
    def summon(self) -> None:
        """From now until `dismiss`, calls of `help` stay."""

    def help(self, number: int) -> None:
        """Take parts of the passes that another thread makes. No result depends on that."""

    def dismiss(self) -> None:
        """End the calls of `help`."""
