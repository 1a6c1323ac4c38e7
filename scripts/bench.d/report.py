#!/usr/bin/python3
"""Turns the figures of a `scripts/bench` run into Markdown tables, and checks their targets."""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path

Figures = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Row:
    """One ratio, of `work` under capfence's system to the same under its peer."""

    title: str
    work: str
    ours: str
    peer: str
    beside: str
    target: float | None


def against_landlock(title: str, work: str, target: float | None) -> Row:
    return Row(title, work, "capfence", "landlock", "Landlock and seccomp", target)


def at_scale(title: str, system: str, peer: str, beside: str) -> list[Row]:
    return [Row(f"{call} {title}", work, system, peer, beside, 1.1)
            for call, work in (("Cold open", "open_cold"), ("Cold connect", "connect_cold"))]


KERNEL_ROWS = [
    against_landlock("Open and close, one directory", "open", 1.0),
    against_landlock("Open and close, alternating", "open_alternating", 1.15),
    against_landlock("1-byte pread", "pread", 1.35),
    against_landlock("UDP connect", "connect", 1.35),
    against_landlock("1-byte send", "send", 1.35),
    against_landlock("git status, 5,000 files", "git_status", 1.02),
    against_landlock("A C build", "c_build", 1.02),
    against_landlock("Cold open and close", "open_cold", None),
    against_landlock("Cold connect", "connect_cold", None),
    *at_scale("at depth 64", "deep", "shallow", "depth 1"),
    *at_scale("among 4,000 sandboxes", "crowded", "capfence", "10 sandboxes"),
    *at_scale("with 1,000 grants", "wide", "capfence", "10 grants"),
    Row("capfence run -- true", "launch", "capfence", "bubblewrap", "bubblewrap", 1.0),
]

NATIVE_ROWS = [
    Row("Mint a token", "mint", "capfence", "macaroons", "libmacaroons", 0.2),
    Row("Verify a token", "verify", "capfence", "macaroons", "libmacaroons", 0.2),
    Row("Delegate across epochs, p99", "remint_p99", "capfence", "same_epoch", "one epoch", 1.1),
    Row("Delegate, p50", "delegate_p50", "capfence", "echo", "an echo and an SQLite commit", 2.5),
    Row("Delegate among 100,000", "delegate_among", "large", "small", "among 100", 1.5),
    Row("Revoke a leaf among 100,000", "revoke_among", "large", "small", "among 100", 1.5),
    Row("Apply over 4,000 sandboxes", "apply", "large", "small", "over 400", 12),
    Row("Revoke a subtree of 10,000", "revoke_subtree", "large", "small", "of 1,000", 12),
]

BROKER_ROWS = [
    *(Row(f"{title}, {way}", work, system, "tinyproxy", "tinyproxy", 1.0)
      for title, work in (("First byte", "first_byte"), ("64 MiB", "download"))
      for way, system in (("by name", "name"), ("by CONNECT", "proxy"))),
    Row("A request with a secret", "request", "secret", "direct", "a direct one", 2.5),
]

TAP_ROWS = [
    Row(f"{family}, {way} the guest", f"{family}_{way}", "capfence", "nftables", "nftables", 1.0)
    for family in ("IPv4", "IPv6") for way in ("from", "to")
]

CONTAINER_ROWS = [
    Row(f"{title}, on {runtime}", f"{engine}_{runtime}", "capfence", "bare", runtime, target)
    for title, engine, target in (("podman", "podman", 1.15), ("Docker", "docker", 1.15),
                                  ("containerd", "ctr", 1.15), ("No engine", "none", None))
    for runtime in ("crun", "runc")
]

CALLS = {"open": "Open and close", "open_alternating": "Alternating", "pread": "pread",
         "connect": "connect", "send": "send"}
SYSTEMS = {"nothing": "Nothing attached", "untagged": "capfence, an untagged task",
           "seccomp": "capfence's seccomp filter alone", "landlock": "Landlock and that filter",
           "apparmor": "AppArmor", "supervisor": "A seccomp supervisor", "capfence": "capfence"}
MEMORY = [("The daemon, with 4,000 sandboxes", "daemon_memory", "crowded", 64),
          ("The maps, with 4,000 sandboxes", "map_memory", "crowded", 128),
          ("The maps, idle", "map_memory", "idle", 48)]
MOST_ADDED_TO_UNTAGGED = 350
MOST_FLEET_REVOKE_RATIO = 4
MOST_HOLDUP = 5_000_000
KNOWN_GAP = "(a known gap)"


def read_figures(path: Path) -> Figures:
    lines = (line.split("\t") for line in path.read_text().splitlines())
    return {(line[1], line[2]): float(line[3]) for line in lines if line[0] == "figure"}


def read_native(path: Path) -> Figures:
    """A figure is a benchmark or a counter that is named WORK/SYSTEM."""
    figures: Figures = {}
    for run in json.loads(path.read_text())["benchmarks"]:
        if run.get("error_occurred"):
            sys.exit(f"bench: {run['name']}: {run['error_message']}")
        for name, value in {**run, run["name"]: run["real_time"]}.items():
            work, _, system = name.partition("/")
            if system:
                figures[work, system] = value
    return figures


def ratio(row: Row, figures: Figures) -> float:
    return figures[row.work, row.ours] / figures[row.work, row.peer]


def mark(text: str, value: float, target: float | None) -> str:
    """A figure that misses its target is bold, and nothing else in a report is."""
    return f"**{text}**" if target is not None and value > target else text


def missed_rows(report: str) -> list[str]:
    return [line for line in report.splitlines() if "**" in line]


def ratio_cell(row: Row, figures: Figures) -> str:
    value = ratio(row, figures)
    return mark(f"{value:.3f}", value, row.target)


def target_cell(row: Row) -> str:
    return "" if row.target is None else f"≤ {row.target:g}"


def table(title: str, heads: list[str], rows: list[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def kernel_tables(kernels: dict[str, Figures]) -> str:
    newest, figures = [*kernels.items()][-1]
    text = table(
        "Instructions, as a ratio", ["Work", "Beside", *kernels, "Target"],
        [[row.title, row.beside, *(ratio_cell(row, one) for one in kernels.values()),
          target_cell(row)] for row in KERNEL_ROWS])
    text += table(
        "Instructions added to an untagged task", ["Work", *kernels, "Target"],
        [[title, *(added_cell(work, one) for one in kernels.values()),
          f"≤ {MOST_ADDED_TO_UNTAGGED}"] for work, title in CALLS.items() if "_" not in work])
    text += table(
        f"Instructions for each call, on {newest}", ["Under", *CALLS.values()],
        [[title, *(f"{figures[work, system]:,.0f}" for work in CALLS)]
         for system, title in SYSTEMS.items()])
    text += table(
        f"Memory in MiB, on {newest}", ["Of", "Takes", "Target"],
        [[title, mark(f"{figures[work, system] / 1024:.1f}", figures[work, system] / 1024, most),
          f"≤ {most}"] for title, work, system, most in MEMORY])
    return text + table(
        "A denial, from the call to the log", ["", *kernels],
        [["Instructions", *(f"{one['denial', 'capfence']:,.0f}" for one in kernels.values())],
         ["Recorded each second, at one instruction a nanosecond",
          *(f"{1e9 / one['denial', 'capfence']:,.0f}" for one in kernels.values())]])


def added_cell(work: str, figures: Figures) -> str:
    added = figures[work, "untagged"] - figures[work, "nothing"]
    return mark(f"{added:,.0f}", added, MOST_ADDED_TO_UNTAGGED)


def native_table(figures: Figures) -> str:
    return table(
        "Time in user space", ["Work", "µs", "Beside", "µs", "Ratio", "Target"],
        [[row.title, f"{figures[row.work, row.ours] / 1000:,.2f}", row.beside,
          f"{figures[row.work, row.peer] / 1000:,.2f}", ratio_cell(row, figures), target_cell(row)]
         for row in NATIVE_ROWS])


def verifier_table(kernels: dict[str, Figures]) -> str:
    counts = [{name: count for (work, name), count in figures.items() if work == "verifier"}
              for figures in kernels.values()]
    # Programs that are made from one macro cost the same.
    programs: dict[tuple[float, ...], list[str]] = {}
    for name in sorted(set().union(*counts)):
        programs.setdefault(tuple(one.get(name, 0) for one in counts), []).append(f"`{name}`")
    return table(
        "Instructions that the verifier goes through", ["Program", *kernels],
        [[", ".join(names), *(f"{count:,.0f}" if count else "" for count in key)]
         for key, names in sorted(programs.items(), reverse=True)])


def chart(bars: list[tuple[Row, float]]) -> str:
    """A bar for each ratio, from 1 on a logarithmic axis, and a tick for its target."""
    left, unit, step, top = 620, 60, 22, 40
    height = top + step * len(bars) + 30

    def place(value: float) -> float:
        return round(left + unit * math.log2(value), 1)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 {height}" '
             'font-family="sans-serif" font-size="13">',
             '<rect width="100%" height="100%" fill="white"/>',
             '<text x="10" y="22" font-weight="bold">Cost as a ratio to the peer. '
             'Lower is better, and a black tick is the target.</text>']
    for value in (0.125, 0.25, 0.5, 1, 2, 4, 8, 16):
        parts.append(f'<path d="M{place(value)} {top}V{height - 25}" stroke="#ddd"/>'
                     f'<text x="{place(value)}" y="{height - 10}" text-anchor="middle">'
                     f'{value:g}</text>')
    for index, (row, value) in enumerate(bars):
        y = top + step * index
        colour = "#888" if row.target is None else "#2a7ab0" if value <= row.target else "#d1603d"
        parts.append(f'<text x="10" y="{y + 14}">{row.title}, beside {row.beside}</text>'
                     f'<path d="M{left} {y + 10}H{place(value)}" stroke="{colour}" '
                     f'stroke-width="14"/><text x="910" y="{y + 14}" text-anchor="end">'
                     f'{value:.2f}</text>')
        if row.target is not None:
            parts.append(f'<path d="M{place(row.target)} {y}v20" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])


def peers_report(folder: Path) -> str:
    kernels = {path.stem.removeprefix("guest-"): read_figures(path)
               for path in sorted(folder.glob("guest-*.tsv"), key=lambda path: len(path.name))}
    bars = [(row, ratio(row, [*kernels.values()][-1])) for row in KERNEL_ROWS]
    text = kernel_tables(kernels)
    if (folder / "native.json").exists():
        native = read_native(folder / "native.json")
        bars += [(row, ratio(row, native)) for row in NATIVE_ROWS]
        text += native_table(native)
    else:
        text += "Time in user space was **not measured**.\n"
    (folder / "peers.md").write_text(text)
    (folder / "peers.svg").write_text(chart(bars))
    (folder / "verifier.md").write_text(verifier_table(kernels))
    return text


def broker_report(folder: Path) -> str:
    figures = read_figures(folder / "figures.tsv")
    return table(
        "Thousands of instructions",
        ["Work", "Direct", "capfence", "Beside", "Takes", "Ratio", "Target"],
        [[row.title, *(f"{figures[row.work, one] / 1000:,.0f}" for one in ("direct", row.ours)),
          row.beside, f"{figures[row.work, row.peer] / 1000:,.0f}", ratio_cell(row, figures),
          target_cell(row)] for row in BROKER_ROWS])


def taps_report(folder: Path) -> str:
    figures = read_figures(folder / "figures.tsv")
    return table(
        "Instructions for each packet",
        ["Packet", "No filter", "capfence", "nftables", "Ratio", "Target"],
        [[row.title, *(f"{figures[row.work, one]:,.0f}" for one in ("nothing", row.ours, row.peer)),
          ratio_cell(row, figures), target_cell(row)] for row in TAP_ROWS])


def containers_report(folder: Path) -> str:
    figures = read_figures(folder / "figures.tsv")
    return table(
        "Millions of instructions", ["Under", "The bare runtime", "capfence", "Ratio", "Target"],
        [[row.title, *(f"{figures[row.work, one] / 1e6:,.0f}" for one in (row.peer, row.ours)),
          ratio_cell(row, figures), target_cell(row)] for row in CONTAINER_ROWS])


def fleet_report(folder: Path) -> str:
    figures = read_figures(folder / "figures.tsv")

    def milliseconds(work: str, hosts: str) -> str:
        return f"{figures[work, hosts] / 1e6:.1f}"

    def beside_put(work: str, hosts: str, target: float | None = None) -> str:
        times = figures[work, hosts] / figures["put_all", hosts]
        return mark(f"{milliseconds(work, hosts)} ({times:.1f}×)", times, target)

    return table(
        "Milliseconds, and the ratio to a put that all watch",
        ["Hosts", "Put, one watch", "Put, all watch", "Revoke, one holder", "Revoke, all hold",
         "Roll", "Delegate", "Idle etcd, % of a core"],
        [[hosts, milliseconds("put_one", hosts), milliseconds("put_all", hosts),
          beside_put("revoke_one", hosts, MOST_FLEET_REVOKE_RATIO),
          beside_put("revoke_all", hosts, MOST_FLEET_REVOKE_RATIO),
          beside_put("roll", hosts), beside_put("delegate", hosts),
          f"{figures['idle_etcd_ppm', hosts] / 1e4:.1f}"]
         for work, hosts in figures if work == "put_all"])


def holdups_report(folder: Path) -> str:
    figures = read_figures(folder / "figures.tsv")
    alone = figures["a suspend", "alone"] / 1e6
    return table(
        f"Millions of instructions. A suspend alone takes {alone:.1f}",
        ["Request", "Takes", "Delays a suspend by", "Target"],
        [[request, f"{figures[request, 'took'] / 1e6:,.1f}",
          mark(f"{delay / 1e6:.1f}", delay, MOST_HOLDUP), f"≤ {MOST_HOLDUP / 1e6:g}"]
         for (request, name), delay in figures.items() if name == "delay"])


def main() -> None:
    reports = {"peers": peers_report, "broker": broker_report, "fleet": fleet_report,
               "holdups": holdups_report, "taps": taps_report, "containers": containers_report}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a target is missed")
    parser.add_argument("benchmark", choices=reports)
    parser.add_argument("folder", type=Path, help="where the run left its figures")
    options = parser.parse_args()

    text = reports[options.benchmark](options.folder)
    print(text, end="", flush=True)
    missed = missed_rows(text)
    if not options.check:
        # Hold-ups are counted in instructions, so that bound holds on a machine of any speed.
        missed = [row for row in missed if options.benchmark == "holdups" and KNOWN_GAP not in row]
    if missed:
        sys.exit("\n".join(["bench: these miss their targets:", *missed]))


if __name__ == "__main__":
    main()
