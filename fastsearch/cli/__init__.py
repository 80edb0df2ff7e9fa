"""The `fastsearch` command: fit, predict and show, for fits that nobody watches."""

import os
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any

from fastsearch.cli.arguments import BAD_INPUT, BROKEN_PIPE, INTERRUPTED, parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Labels must print whatever the locale.
    # Arrow's own allocator reserves a gigabyte, which a scheduler's cap on memory would count.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        from fastsearch.cli import commands  # Late, so that --help is quick.

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # Those are for programmers.
            warnings.showwarning = _note
            return getattr(commands, options.command)(options)
    except BrokenPipeError:  # The reader has enough, as `head` does. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        print(f"fastsearch: error: {str(error) or type(error).__name__}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("fastsearch: interrupted", file=sys.stderr)
        return INTERRUPTED


def _note(message: Any, *origin: Any, **more: Any) -> None:
    print(f"fastsearch: note: {message}", file=sys.stderr)
