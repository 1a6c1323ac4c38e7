#!/usr/bin/python3
"""Runs the benchmarks' report on made-up figures, so that no result depends on speed."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path.insert(0, str(CHECKOUT / "scripts/bench.d"))
import report  # noqa: E402


def good_kernel_figures():
    """Every system costs the same, which meets every target."""
    keys = [(row.work, system) for row in report.KERNEL_ROWS for system in (row.ours, row.peer)]
    keys += [(work, system) for work in report.CALLS for system in report.SYSTEMS]
    keys += [(work, system) for _, work, system, _ in report.MEMORY]
    return dict.fromkeys([*keys, ("denial", "capfence"), ("verifier", "cf_file_open")], 1000)


def good_native_figures():
    return {**{(row.work, row.ours): 100 for row in report.NATIVE_ROWS},
            **{(row.work, row.peer): 1000 for row in report.NATIVE_ROWS}}


GOOD_FLEET = {("put_one", "2"): 1e6, ("put_all", "2"): 1e6, ("revoke_one", "2"): 4e6,
              ("revoke_all", "2"): 4e6, ("roll", "2"): 9e6, ("delegate", "2"): 9e6,
              ("idle_etcd_ppm", "2"): 33000}
GOOD_BROKER = {(row.work, system): 1000 for row in report.BROKER_ROWS
               for system in ("direct", row.ours, row.peer)}
GOOD_PLATFORMS = {(row.work, system): 1000 for row in report.TAP_ROWS + report.CONTAINER_ROWS
                  for system in ("nothing", row.ours, row.peer)}
GOOD_HOLDUPS = {("a suspend", "alone"): 4e5, ("list", "took"): 9e8, ("list", "delay"): 5e6}


def tables(markdown):
    """Each table's head, then the title and the target of each of its rows."""
    found = []
    for block in markdown.split("\n\n"):
        rows = [[cell.strip() for cell in line.split("|")[1:-1]]
                for line in block.splitlines() if line.startswith("|")]
        if rows:
            has_targets = rows[0][-1] == "Target"
            found.append([rows[0], *((row[0], row[-1] if has_targets else "") for row in rows[2:])])
    return found


class ReportTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, figures):
        lines = (f"figure\t{key[0]}\t{key[1]}\t{value:.0f}\n" for key, value in figures.items())
        (self.folder / name).write_text("".join(lines))

    def write_peers(self, old_kernel=(), new_kernel=(), native=()):
        self.write("guest-6.1.tsv", good_kernel_figures() | dict(old_kernel))
        self.write("guest-6.12.tsv", good_kernel_figures() | dict(new_kernel))
        runs = [{"name": f"{work}/{system}", "real_time": value}
                for (work, system), value in (good_native_figures() | dict(native)).items()]
        (self.folder / "native.json").write_text(json.dumps({"benchmarks": runs}))

    def run_report(self, *words):
        command = [report.__file__, *words, self.folder]
        return subprocess.run(command, capture_output=True, text=True)

    def assert_passes(self, *words):
        result = self.run_report(*words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def assert_fails(self, culprit, *words):
        result = self.run_report(*words)
        self.assertEqual(result.returncode, 1)
        heading, row = result.stderr.splitlines()
        self.assertEqual(heading, "bench: these miss their targets:")
        self.assertIn(culprit, row)

    def assert_only_the_check_fails(self, culprit, benchmark):
        self.assert_passes(benchmark)
        self.assert_fails(culprit, "--check", benchmark)

    def test_figures_that_meet_their_targets_pass_the_check(self):
        self.write_peers()
        self.assert_passes("--check", "peers")
        for benchmark, figures in ("fleet", GOOD_FLEET), ("holdups", GOOD_HOLDUPS):
            self.write("figures.tsv", figures)
            self.assert_passes("--check", benchmark)

    def test_a_miss_in_any_table_of_peers_fails_the_check(self):
        for culprit, changes in {
            "1-byte send": {"old_kernel": {("send", "capfence"): 1351}},
            "git status": {"new_kernel": {("git_status", "capfence"): 1021}},
            "| pread |": {"new_kernel": {("pread", "untagged"): 1351}},
            "The maps, idle": {"new_kernel": {("map_memory", "idle"): 49 * 1024}},
            "Mint a token": {"native": {("mint", "capfence"): 201}},
        }.items():
            with self.subTest(culprit):
                self.write_peers(**changes)
                self.assert_only_the_check_fails(culprit, "peers")

    def test_a_target_that_was_not_measured_fails_the_check(self):
        self.write_peers()
        (self.folder / "native.json").unlink()
        self.assert_only_the_check_fails("not measured", "peers")

    def test_a_slow_revoke_in_a_fleet_fails_the_check(self):
        for work in "revoke_one", "revoke_all":
            self.write("figures.tsv", GOOD_FLEET | {(work, "2"): 4.1e6})
            self.assert_only_the_check_fails("**4.1 (4.1×)**", "fleet")

    def test_a_slow_broker_fails_the_check(self):
        for culprit, changes in (("First byte, by name", {("first_byte", "name"): 1001}),
                                 ("with a secret", {("request", "secret"): 2501})):
            self.write("figures.tsv", GOOD_BROKER | changes)
            self.assert_only_the_check_fails(culprit, "broker")

    def test_a_slow_packet_or_container_fails_the_check(self):
        for benchmark, culprit, changes in (
                ("taps", "IPv6, to", {("IPv6_to", "capfence"): 1001}),
                ("containers", "Docker, on runc", {("docker_runc", "capfence"): 1151})):
            self.write("figures.tsv", GOOD_PLATFORMS | changes)
            self.assert_only_the_check_fails(culprit, benchmark)

    def test_a_holdup_always_fails_unless_it_is_a_known_gap(self):
        self.write("figures.tsv", GOOD_HOLDUPS | {("list", "delay"): 5.1e6})
        self.assert_fails("| list |", "holdups")
        gap = "destroy every sandbox (a known gap)"
        self.write("figures.tsv", GOOD_HOLDUPS | {(gap, "took"): 3e7, (gap, "delay"): 3e7})
        self.assert_only_the_check_fails(gap, "holdups")

    def test_the_manual_has_the_same_tables_and_targets(self):
        manual = tables((CHECKOUT / "docs/internals/performance.md").read_text())
        self.write_peers()
        self.write("figures.tsv", {(work, str(2 ** power)): value for power in range(1, 7)
                                   for (work, _), value in GOOD_FLEET.items()})
        printed = tables(self.assert_passes("peers") + self.assert_passes("fleet"))
        self.write("figures.tsv", GOOD_BROKER | GOOD_PLATFORMS)
        for benchmark in "broker", "taps", "containers":
            printed += tables(self.assert_passes(benchmark))
        self.assertTrue(printed)
        for table in printed:
            self.assertIn(table, manual)


if __name__ == "__main__":
    unittest.main()
