"""The race's results: kept in results.json, shown in the manual as tables and a chart.

A table replaces what stands between `<!-- race:NAME -->` and `<!-- /race:NAME -->` in the
manual's page or the README, where NAME is summary, core, extra, peers, machine, defaults or growth.
"""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from statistics import geometric_mean
from typing import Any

from cpuinfo import get_cpu_info

from benchmarks.referee import Result
from benchmarks.worker import ROOT
from benchmarks.workload import Workload

RESULTS = ROOT / "benchmarks/results.json"
PAGES = [ROOT / "docs/performance.md", ROOT / "README.md"]
CHART = ROOT / "docs/race.svg"
TIE = 1e-3  # seconds: where the target is only to be no slower, a smaller difference is a tie

Row = dict[str, Any]


def row(workload: Workload, ours: Result, peers: list[Result]) -> Row:
    facts = {key: getattr(workload, key) for key in ("description", "target", "core")}
    return facts | {"ours": ours, "peers": peers}


def machine() -> str:
    libraries = f"NumPy {version('numpy')}, SciPy {version('scipy')}"
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return (
        f"{get_cpu_info().get('brand_raw', 'CPU')}, {os.cpu_count()} cores, {system}, {libraries}"
    )


def recorded() -> dict[str, Row]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def record(name: str, row: Row) -> None:
    rows = recorded() | {name: row | {"machine": machine()}}
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n")


def fastest(row: Row) -> Result | None:
    """The fastest peer that was accurate, or else the first to be abandoned."""
    peers = [peer for peer in row["peers"] if "seconds" in peer]
    return min(peers, key=lambda p: (p["status"] != "timed", p["seconds"]), default=None)


def ratio(row: Row) -> float | None:
    peer, ours = fastest(row), row["ours"]
    return peer["seconds"] / ours["seconds"] if peer and ours["status"] == "timed" else None


def seconds(result: Result) -> str:
    if "seconds" not in result:
        return result["status"]
    return f"{'over ' * (result['status'] == 'abandoned')}{result['seconds']:.3g}"


def verdict(row: Row) -> list[str]:
    """The fastest peer, its seconds, ours, the ratio, the target, and whether it is met."""
    peer, speedup, ours, target = fastest(row), ratio(row), row["ours"], row["target"]
    if peer is None or speedup is None:
        return ["", "", seconds(ours), "", f"{target:g}", ""]
    tie = target <= 1 and ours["seconds"] - peer["seconds"] < TIE
    met = "yes" if speedup >= target else "tie" if tie else "no"
    bound = "over " * (peer["status"] == "abandoned")
    return [peer["name"], seconds(peer), seconds(ours), f"{bound}{speedup:.1f}", f"{target:g}", met]


def times(results: Iterable[Result]) -> str:
    return "; ".join(
        f"{r['name']} {seconds(r)}" + (f" (tol {r['tol']:g})" if r.get("tol") else "")
        for r in results
    )


def line(name: str, row: Row) -> str:
    """A workload's result for the terminal."""
    *_, speedup, target, _ = verdict(row)
    return f"{name}: ratio {speedup or '-'}, target {target}: {times([row['ours'], *row['peers']])}"


def table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body])


def standings(rows: dict[str, Row]) -> str:
    header = [
        "workload",
        "problem",
        "fastest peer",
        "its seconds",
        "ours",
        "ratio",
        "target",
        "met",
    ]
    return table(header, ([name, r["description"], *verdict(r)] for name, r in rows.items()))


def summary(ratios: dict[str, float]) -> str:
    if not ratios:
        return "No core workload has been timed beside a peer."
    low, high = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
    return (
        f"Over {len(ratios)} workloads, fastsearch is {geometric_mean(ratios.values()):.1f} times "
        f"as fast as the fastest peer of each (geometric mean), from {ratios[low]:.1f} on {low} "
        f"to {ratios[high]:.1f} on {high}."
    )


def setting(rows: dict[str, Row]) -> str:
    results = [result for r in rows.values() for result in [r["ours"], *r["peers"]]]
    libraries = {f"{r['library']} {r['version']}" for r in results if "version" in r}
    machines = {r["machine"] for r in rows.values()}
    return f"Machine: {'; '.join(sorted(machines))}.\n\nVersions: {', '.join(sorted(libraries))}."


def draw(rows: dict[str, Row], ratios: dict[str, float]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.27 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    colours = ["#2a6fb0" if speedup >= 1 else "#c8553d" for speedup in ratios.values()]
    bars = ax.barh(list(ratios), list(ratios.values()), color=colours)
    labels = [f"{speedup:.1f} x {verdict(rows[name])[0]}" for name, speedup in ratios.items()]
    ax.bar_label(bars, labels, padding=4, fontsize=9)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="the fastest peer's time / ours", xlim=(0, 1.45 * max(ratios.values())))
    ax.set_title(f"Speed at equal accuracy: geometric mean {geometric_mean(ratios.values()):.1f}")
    ax.margins(y=0.01)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "race", "svg.fonttype": "none"}):  # small and reproducible
        figure.savefig(CHART, metadata={"Date": None})


def rewrite(blocks: dict[str, str]) -> None:
    marked = re.compile(rf"(<!-- race:({'|'.join(blocks)}) -->).*?(<!-- /race:\2 -->)", re.DOTALL)
    for page in PAGES:
        text = marked.sub(lambda m: f"{m[1]}\n\n{blocks[m[2]]}\n\n{m[3]}", page.read_text())
        page.write_text(text)


def publish(names: Sequence[str]) -> str:
    """Rewrite the tables and the chart from the recorded rows of these names; the summary."""
    results = recorded()
    rows = {name: results[name] for name in names if name in results}
    core = {name: r for name, r in rows.items() if r["core"]}
    ratios = {name: speedup for name, r in core.items() if (speedup := ratio(r))}
    blocks = {
        "summary": summary(ratios),
        "core": standings(core),
        "extra": standings({name: r for name, r in rows.items() if not r["core"]}),
        "peers": table(["workload", "seconds"], ([n, times(r["peers"])] for n, r in core.items())),
        "machine": setting(rows),
    }
    rewrite(blocks)
    if ratios:
        draw(rows, ratios)
    return blocks["summary"]
