"""Finds the links, paths and names in a checkout's manual and comments that lead nowhere."""

import fnmatch
import os
import re
from pathlib import Path

TOP_FOLDERS = (".ci", "bpf", "cmake", "docs", "examples", "include", "packaging", "scripts",
               "tests", "userspace")
# These look like paths of ours, but belong to the kernel or to an example.
FOREIGN = {"include/uapi", "lsm_hook_defs.h", "linux/vhost.h", "docs/out", "app.cc"}

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.M | re.S)
CODE_SPAN = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
C_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//.*|/\*[\s\S]*?\*/)')
HASH_COMMENT = re.compile(r"(?:^|\s)#\s(.*)", re.M)
PAGE_PATH = re.compile(r"\bdocs/[\w/-]+\.md\b")
PATH_LIKE = re.compile(r"(?<![\w./<$*~-])[\w.][\w./*-]*[\w*/]")
TEST_DEFINITION = re.compile(r"^(?:TEST|TEST_F|TEST_P|RC_GTEST_PROP)\(\s*(\w+),\s*(\w+)", re.M)
TEST_CASE = re.compile(r"[A-Z]\w+\.[A-Z*][\w*]*")
NAME_IN_CODE = re.compile(r"[A-Z]\w+(?:::\w+)?|[a-z]+_\w+")
TEST_SUITE = re.compile(r"(?:[A-Z][a-z0-9]+)+")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub derives them from headings."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.M)}


def cells_under(page, *heads):
    """Yields (the first cell, the cell in such a column) for each row of the page's tables."""
    for table in re.findall(r"(?:^\|.*\n)+", prose(page), re.M):
        head, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
                          for line in table.splitlines())
        for column in (head.index(name) for name in heads if name in head):
            yield from ((row[0], "".join(row[column:column + 1])) for row in rows)


def comments(source):
    text = source.read_text(errors="replace")
    is_c = source.suffix in (".c", ".cc", ".h", ".pml")
    return "\n".join((C_STRING_OR_COMMENT if is_c else HASH_COMMENT).findall(text))


class Checkout:
    """Each public method returns a list of complaints."""

    def __init__(self, root):
        self.root = root
        paths = [*root.glob("*.md"), *root.glob("CMakeLists.txt"),
                 *(path for top in TOP_FOLDERS for path in (root / top).rglob("*"))]
        self.files = sorted(path for path in paths if path.is_file() and path.suffix != ".pyc")
        self.pages = [path for path in self.files if path.suffix == ".md"]
        self.tests = {f"{suite}.{case}" for path in self.files if path.suffix == ".cc"
                      for suite, case in TEST_DEFINITION.findall(path.read_text())}

    def broken_links(self):
        return [self._complaint(page, link) for page in self.pages
                for link in LINK.findall(CODE_SPAN.sub("code", prose(page)))
                if "://" not in link and not self._resolves(page, link)]

    def pages_not_in_index(self):
        index = self.root / "docs/README.md"
        links = LINK.findall(prose(index))
        listed = {index, *(index.parent / link.partition("#")[0] for link in links)}
        return [self._complaint(page, "not in the index") for page in self.pages
                if page.is_relative_to(index.parent) and page not in listed]

    def missing_paths(self):
        complaints = []
        for source in self.files:
            if source.is_relative_to(self.root / "tests/docs"):
                continue  # Its paths are wrong on purpose.
            is_page = source.suffix == ".md"
            text = " ".join(CODE_SPAN.findall(prose(source))) if is_page else comments(source)
            paths = {*PATH_LIKE.findall(text),
                     *PAGE_PATH.findall(source.read_text(errors="replace"))}
            complaints += [self._complaint(source, path) for path in sorted(paths - FOREIGN)
                           if self._is_missing(path)]
        return complaints

    def missing_tests(self):
        complaints = []
        for page in self.pages:
            names = [name for name in CODE_SPAN.findall(prose(page)) if TEST_CASE.fullmatch(name)]
            names += [f"{name}.*" for _, cell in cells_under(page, "Test", "Tests")
                      for name in CODE_SPAN.findall(cell) if TEST_SUITE.fullmatch(name)]
            complaints += [self._complaint(page, name) for name in names
                           if not fnmatch.filter(self.tests, name)]
        return complaints

    def missing_names(self, page_name):
        """Each function, type or field that the page names must be in some file of code."""
        code = [set(re.findall(r"\w+", path.read_text(errors="replace"))) for path in self.files
                if path.suffix != ".md" and not path.is_relative_to(self.root / "tests/docs")]
        page = self.root / page_name
        return [self._complaint(page, name) for name in CODE_SPAN.findall(prose(page))
                if NAME_IN_CODE.fullmatch(name)
                and not any(words.issuperset(name.split("::")) for words in code)]

    def rows_without_a_test(self, name):
        """Each row of a table with a column of tests must name a case or a suite there."""
        page = self.root / name
        rows = list(cells_under(page, "Test", "Tests"))
        if not rows:
            return [self._complaint(page, "no table has a column of tests")]
        return [self._complaint(page, title) for title, cell in rows
                if not any(TEST_CASE.fullmatch(name) or TEST_SUITE.fullmatch(name)
                           for name in CODE_SPAN.findall(cell))]

    def _complaint(self, source, what):
        return f"{source.relative_to(self.root)}: {what}"

    def _resolves(self, page, link):
        path, _, anchor = link.partition("#")
        target = Path(os.path.normpath(page.parent / path)) if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    def _is_missing(self, path):
        """A C or C++ file may be named by the end of its path, and anything else from the top."""
        if path.endswith((".cc", ".h")):
            return not fnmatch.filter(map(str, self.files), f"*/{path}")
        top, slash, _ = path.partition("/")
        return bool(slash) and top in TOP_FOLDERS and not any(self.root.glob(path))
