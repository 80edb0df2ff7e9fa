"""Race fastsearch against its peers, and rewrite the tables and the chart of the manual.

Only a full-size race against the peers with seed 0 is recorded. Each workload replaces its own row
as it ends, so a run that is cut short is still of use.
"""

import argparse
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.families import workloads
from benchmarks.referee import Referee, Result
from benchmarks.worker import Failed, Missing, Worker
from benchmarks.workload import RACES, Workload

CLOSE = 1.25  # times the fastest peer's recorded seconds: such a peer may win the next race


def parse(known: dict[str, tuple[str, Workload]]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.race", description=__doc__, epilog=f"Workloads: {', '.join(known)}."
    )
    add = parser.add_argument
    add(
        "names", nargs="*", default=["*"], help=f"workloads, patterns ('svc-*'), or some of {RACES}"
    )
    add("--only-ours", action="store_true", help="time no peer: compare with the recorded times")
    add("--quick", action="store_true", help="only the recorded leaders, at their tolerances")
    add("--seed", type=int, default=0, help="of the made data and the shuffles")
    add("--small", action="store_true", help="check the calls on shrunken data")
    add("--report", action="store_true", help="only rewrite tables and chart")
    options = parser.parse_args()
    chosen = []
    for pattern in options.names:
        found = [
            name for name, (_, w) in known.items() if fnmatch(name, pattern) or w.race == pattern
        ]
        if not found:
            parser.error(f"no workload matches {pattern!r}")
        chosen += found
    options.names = list(dict.fromkeys(chosen))
    return options


def race_leaders(referee: Referee, kept: report.Row, same_data: bool) -> list[Result]:
    """Time again the peers that were fastest or close, and keep the others' results as skipped."""
    fastest = report.fastest(kept)
    leaders = {
        peer["name"]: peer["tol"]
        for peer in kept["peers"]
        if peer is fastest
        or (peer["status"] == "timed" and peer["seconds"] < CLOSE * fastest["seconds"])
    }
    slack = 1 if same_data else 100  # on other data, a looser tolerance may be enough
    results = referee.race(
        (peer, leaders[peer.name] and leaders[peer.name] * slack)
        for peer in referee.workload.peers
        if peer.name in leaders
    )
    return results + [p | {"skipped": True} for p in kept["peers"] if p["name"] not in leaders]


def run(module: str, workload: Workload, workers: dict, options: argparse.Namespace) -> report.Row:
    problem = workload.problem(options.seed)
    if options.small:
        problem = problem.shrunken()
    kept = report.recorded().get(workload.name, {"peers": [], "optimum": None})
    same_data = not (options.seed or options.small)
    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(module, workload, problem, workers, Path(scratch))
        # A recorded optimum may be ours, and below what the peer that sets it can reach.
        reused = options.only_ours or (options.quick and not workload.peer_sets_optimum)
        if reused and same_data and kept["optimum"] is not None:
            referee.optimum = np.array(kept["optimum"])
        else:
            referee.find_optimum()
        if options.only_ours:
            peers = kept["peers"]
        elif options.quick and report.fastest(kept):
            peers = race_leaders(referee, kept, same_data)
        else:
            peers = referee.race((peer, None) for peer in workload.peers)
        ours = referee.enter(workload.ours, workload.patience)  # last: held to the best objective
        return report.row(workload, ours, peers, referee.optimum)


def main() -> int:
    known = workloads()
    options = parse(known)
    recorded = not (options.only_ours or options.small or options.seed)
    workers: dict[str, Worker] = {}
    failures = 0
    threadpool_limits(1)  # the judges' idle BLAS threads would spin beside the next timing
    try:
        for name in [] if options.report else options.names:
            try:
                row = run(*known[name], workers, options)
            except (FileNotFoundError, Missing) as error:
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
                report.publish(list(known))
    finally:
        for worker in workers.values():
            worker.kill()
    if recorded:
        print(report.publish(list(known)))
        report.publish_chart(list(known))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
