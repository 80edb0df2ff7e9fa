"""Race fastsearch against its peers, and rewrite the tables and the chart of the manual.

Only a full-size race against the peers with seed 0 is recorded; it replaces its own rows.
"""

import argparse
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.families import workloads
from benchmarks.referee import Referee
from benchmarks.worker import Failed, Worker
from benchmarks.workload import Workload


def parse(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.race", description=__doc__, epilog=f"Workloads: {', '.join(names)}."
    )
    parser.add_argument("names", nargs="*", default=["*"], help="workloads, or patterns: 'svc-*'")
    parser.add_argument("--only-ours", action="store_true", help="leave the peers out")
    parser.add_argument("--seed", type=int, default=0, help="of the made data and the shuffles")
    parser.add_argument("--small", action="store_true", help="check the calls on shrunken data")
    parser.add_argument("--report", action="store_true", help="only rewrite tables and chart")
    options = parser.parse_args()
    for pattern in options.names:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no workload matches {pattern!r}")
    options.names = [name for name in names if any(fnmatch(name, p) for p in options.names)]
    return options


def run(module: str, workload: Workload, workers: dict, options: argparse.Namespace) -> report.Row:
    problem = workload.problem(options.seed)
    if options.small:
        problem = problem.shrunken()
    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(module, workload, problem, workers, Path(scratch))
        return report.row(workload, *referee.race(options.only_ours))


def main() -> int:
    known = workloads()
    options = parse(list(known))
    recorded = not (options.only_ours or options.small or options.seed)
    workers: dict[str, Worker] = {}
    failures = 0
    threadpool_limits(1)  # the judges' idle BLAS threads would spin beside the next timing
    try:
        for name in [] if options.report else options.names:
            try:
                row = run(*known[name], workers, options)
            except FileNotFoundError as error:
                print(f"{name}: skipped: {error}")
                continue
            except (Failed, TimeoutError) as error:
                print(f"{name}: no optimum: {str(error) or 'out of time'}", file=sys.stderr)
                failures += 1
                continue
            print(report.line(name, row), flush=True)
            failures += row["ours"]["status"] != "timed"
            if recorded:
                report.record(name, row)
    finally:
        for worker in workers.values():
            worker.kill()
    if recorded:
        print(report.publish(list(known)))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
