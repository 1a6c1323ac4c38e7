#!/usr/bin/python3
"""Runs clang-tidy on FILEs: tidy.py BUILD_DIR FILE...

Most of its time goes to the same library headers in every file. So the files of a folder are first
checked as one unit, and only if that fails one by one, which is what is reported. A name that two
of them both keep private therefore costs time, and nothing else.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# Earlier versions also analyse every system header, which takes several times as long.
TIDY = ["clang-tidy-22", "--quiet"]
MOST_IN_A_UNIT = 32
NAMESPACES = ("test", "audit", "broker", "cli", "fleet")


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    """What decides how each file reads: its definitions, include paths and language."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags[Path(entry["file"])] = [
            word for word in words if word.startswith(("-D", "-I", "-isystem", "-std", "-W"))]
    return flags


def is_test(file: Path) -> bool:
    return file.name.endswith("_test.cc") or file.parent.name == "fuzz"


def unit_of(files: list[Path]) -> str:
    """No other file calls what a test defines, so it can have a namespace to itself."""
    lines = [line.split("//")[0] for file in files if is_test(file)
             for line in file.read_text().splitlines() if line.startswith("#include")]
    lines += [f"namespace capfence::{name} {{}}" for name in NAMESPACES]
    inner = " ".join(f"namespace {name} {{ using namespace ::capfence::{name}; }}"
                     for name in NAMESPACES)
    for number, file in enumerate(files):
        include = f'#include "{file}"'
        lines += [f"namespace unit{number} {{",
                  f"namespace capfence {{ using namespace ::capfence; {inner} }}",
                  include, "}"] if is_test(file) else [include]
    return "".join(f"{line}  // NOLINT\n" for line in lines)


def passes_as_one(files: list[Path], flags: dict[Path, list[str]]) -> bool:
    if len(files) == 1 or not all(file in flags for file in files):
        return False
    # The compiler checks each file for shadowing. Here they would shadow each other.
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        unit.write(unit_of(files))
        unit.flush()
        command = [*TIDY, f"--config-file={CHECKOUT}/.clang-tidy",
                   "--header-filter=/(userspace|tests|packaging)/", unit.name, "--",
                   *dict.fromkeys(flag for file in files for flag in flags[file]), "-Wno-shadow"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0 and os.environ.get("CAPFENCE_LINT_VERBOSE"):
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def passes_alone(file: Path, build: Path) -> bool:
    result = subprocess.run([*TIDY, "-p", str(build), str(file)], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def folder_of(file: Path) -> tuple[str, ...]:
    """Each folder of unit tests is a program, whose headers may clash with another's."""
    depth = 3 if is_test(file) and file.is_relative_to(CHECKOUT / "tests/unit") else 2
    return file.parts[:len(CHECKOUT.parts) + depth]


def batches_of(files: list[Path]) -> list[list[Path]]:
    folders: dict[tuple[tuple[str, ...], bool], list[Path]] = {}
    for file in sorted(files):
        folders.setdefault((folder_of(file), is_test(file)), []).append(file)
    batches = [members[start:start + MOST_IN_A_UNIT] for members in folders.values()
               for start in range(0, len(members), MOST_IN_A_UNIT)]
    return sorted(batches, key=len, reverse=True)


def main(build: Path, files: list[Path]) -> bool:
    flags = flags_by_file(build)
    batches = batches_of(files)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = pool.map(lambda batch: passes_as_one(batch, flags), batches)
        failed = [batch for batch, clean in zip(batches, passed) if not clean]
        for batch in failed:
            if len(batch) > 1:
                print(f"checking {len(batch)} files one by one, from {batch[0]} on", flush=True)
        suspects = [file for batch in failed for file in batch]
        return all(list(pool.map(lambda file: passes_alone(file, build), suspects)))


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]), [Path(name).resolve() for name in sys.argv[2:]]) else 1)
