"""The race's results: kept in results.json, shown in the manual as tables and a chart.

A table replaces what stands between `<!-- race:NAME -->` and `<!-- /race:NAME -->` in the
manual's page or the README, where NAME is a race, summary, machine, sweep or a part of
`benchmarks.optimize`.
"""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from statistics import geometric_mean
from typing import Any

import numpy as np
from cpuinfo import get_cpu_info

from benchmarks.referee import Result
from benchmarks.worker import ROOT
from benchmarks.workload import RACES, Workload
from fastsearch.kernels import select

RESULTS = ROOT / "benchmarks/results.json"
PAGES = [ROOT / "docs/performance.md", ROOT / "README.md"]
CHART = ROOT / "docs/race.svg"
HEADLINE = ("core", "field")  # the races that have a geometric mean and a place in the chart

Row = dict[str, Any]


def row(workload: Workload, ours: Result, peers: list[Result], optimum: Any) -> Row:
    facts = {"description": workload.description, "race": workload.race}
    known = np.asarray(optimum).tolist() if np.isfinite(optimum).all() else None
    return facts | {"ours": ours, "peers": peers, "optimum": known}


@cache
def machine() -> str:
    libraries = f"NumPy {version('numpy')}, SciPy {version('scipy')}"
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    cpu = f"{get_cpu_info().get('brand_raw', 'CPU')}, {os.cpu_count()} cores"
    return f"{cpu}, {system}, {libraries}, with the `{select('auto').level}` kernels"


def recorded() -> dict[str, Row]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def record(name: str, row: Row) -> None:
    """The row goes last."""
    rows = recorded()
    rows.pop(name, None)
    rows[name] = row | {"machine": machine()}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
    RESULTS.write_text(f"{{\n{lines}\n}}\n")


def fastest(row: Row) -> Result | None:
    """The fastest peer that was accurate, or else the first to be abandoned."""
    peers = [peer for peer in row["peers"] if "seconds" in peer and not peer.get("skipped")]
    return min(peers, key=lambda p: (p["status"] != "timed", p["seconds"]), default=None)


def ratio(row: Row) -> float | None:
    peer, ours = fastest(row), row["ours"]
    return peer["seconds"] / ours["seconds"] if peer and ours["status"] == "timed" else None


def seconds(result: Result) -> str:
    if "seconds" not in result:
        return result["status"]
    return f"{'over ' * (result['status'] == 'abandoned')}{result['seconds']:.3g}"


def verdict(row: Row) -> list[str]:
    """The fastest peer, its seconds, ours, and the ratio."""
    peer = fastest(row)
    speedup = ratio(row)
    if peer is None or speedup is None:
        return ["", "", seconds(row["ours"]), ""]
    bound = "over " * (peer["status"] == "abandoned")
    return [peer["name"], seconds(peer), seconds(row["ours"]), f"{bound}{speedup:.1f}"]


def times(results: Iterable[Result]) -> str:
    return "; ".join(
        f"{r['name']} {seconds(r)}" + (f" (tol {r['tol']:g})" if r.get("tol") else "")
        for r in results
    )


def line(name: str, row: Row) -> str:
    """A workload's result for the terminal."""
    raced = [peer for peer in row["peers"] if not peer.get("skipped")]
    return f"{name}: ratio {verdict(row)[-1] or '-'}: {times([row['ours'], *raced])}"


def table(header: Sequence[str], body: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def standings(rows: dict[str, Row]) -> str:
    if not rows:
        return "`make race` has not run these on this machine."
    header = ["workload", "problem", "fastest peer", "its seconds", "ours", "ratio"]
    return table(header, ([name, r["description"], *verdict(r)] for name, r in rows.items()))


def ratios_of(rows: dict[str, Row]) -> dict[str, float]:
    return {name: speedup for name, row in rows.items() if (speedup := ratio(row))}


def summary(race: str, rows: dict[str, Row]) -> str:
    ratios = ratios_of(rows)
    if not ratios:
        return f"- No workload of the {race} race has been timed beside a peer."
    low = min(ratios, key=ratios.__getitem__)
    high = max(ratios, key=ratios.__getitem__)
    losses = [name for name, speedup in ratios.items() if speedup < 1]
    untimed = [name for name in rows if name not in ratios]
    return (
        f"- On the {len(ratios)} workloads of the {race} race, fastsearch is "
        f"{geometric_mean(ratios.values()):.1f} times as fast as the fastest peer of each "
        f"(geometric mean), from {ratios[low]:.1f} on {low} to {ratios[high]:.1f} on {high}. "
        f"It is slower on {', '.join(losses) or 'none'}."
        + f" No ratio was measured on {', '.join(untimed)}."
        * bool(untimed)
    )


def setting(rows: dict[str, Row]) -> str:
    results = [result for r in rows.values() for result in [r["ours"], *r["peers"]]]
    libraries = {
        f"{r['library']} {r['version']}" for r in results if "version" in r and not r.get("skipped")
    }
    machines = {r["machine"] for r in rows.values()}
    return f"Machine: {'; '.join(sorted(machines))}.\n\nVersions: {', '.join(sorted(libraries))}."


def draw(races: dict[str, dict[str, Row]]) -> None:
    """A bar for each workload, with the races side by side."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    longest = max(len(rows) for rows in races.values())
    figure = Figure(figsize=(6 * len(races), 1.2 + 0.27 * longest), layout="constrained")
    for ax, (race, rows) in zip(
        np.ravel(figure.subplots(1, len(races))), races.items(), strict=True
    ):
        ratios = ratios_of(rows)
        colours = ["#2a6fb0" if speedup >= 1 else "#c8553d" for speedup in ratios.values()]
        bars = ax.barh(list(ratios), list(ratios.values()), color=colours)
        labels = [f"{ratios[name]:.1f} x {fastest(rows[name])['library']}" for name in ratios]
        ax.bar_label(bars, labels, padding=4, fontsize=9)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xlabel="the fastest peer's time / ours", xlim=(0, 1.6 * max(ratios.values())))
        ax.set_title(f"The {race} race: geometric mean {geometric_mean(ratios.values()):.1f}")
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


def by_race(names: Sequence[str]) -> dict[str, dict[str, Row]]:
    """The recorded rows of these names, for each race. Only the latest row's machine counts."""
    results = recorded()
    latest = [*results.values()][-1]["machine"]
    rows = {name: results[name] for name in names if results.get(name, {}).get("machine") == latest}
    return {race: {name: r for name, r in rows.items() if r["race"] == race} for race in RACES}


def publish(names: Sequence[str]) -> str:
    """Rewrite the tables from the recorded rows of these names; the summary."""
    races = by_race(names)
    blocks = {race: standings(rows) for race, rows in races.items()}
    blocks["summary"] = "\n".join(summary(race, races[race]) for race in HEADLINE)
    blocks["machine"] = setting({name: r for rows in races.values() for name, r in rows.items()})
    rewrite(blocks)
    return blocks["summary"]


def publish_chart(names: Sequence[str]) -> None:
    races = by_race(names)
    if timed := {race: races[race] for race in HEADLINE if ratios_of(races[race])}:
        draw(timed)
