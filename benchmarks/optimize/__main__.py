"""Race the plain functions, and rewrite their tables in the manual.

`python -m benchmarks.optimize [PART ...]` runs those parts, or all. The first and the last need
FASTSEARCH_DATA, and the first also the packages `piqp` and `osqp`.
"""

import sys
from importlib import import_module

from benchmarks.report import rewrite

PARTS = "quadratic", "constrained", "unconstrained", "regressions"

if __name__ == "__main__":
    chosen = sys.argv[1:] or PARTS
    if not set(chosen) <= set(PARTS):
        sys.exit(f"The parts are {', '.join(PARTS)}.")
    for part in chosen:
        summary, details = import_module(f"benchmarks.optimize.{part}").race()
        print(details, summary, sep="\n\n", end="\n\n", flush=True)
        rewrite({part: summary})
