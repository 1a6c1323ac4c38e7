#!/usr/bin/python3
"""Checks that what the manual and the comments refer to exists."""

import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
from references import Checkout  # noqa: E402


class ThisCheckout(unittest.TestCase):
    checkout = Checkout(Path(__file__).resolve().parents[2])

    def assert_none(self, complaints):
        if complaints:
            self.fail("\n".join(["", *complaints]))

    def test_every_link_and_anchor_resolves(self):
        self.assert_none(self.checkout.broken_links())

    def test_the_index_lists_every_page(self):
        self.assert_none(self.checkout.pages_not_in_index())

    def test_every_path_exists(self):
        self.assert_none(self.checkout.missing_paths())

    def test_every_named_test_exists(self):
        self.assert_none(self.checkout.missing_tests())

    def test_every_name_in_the_guides_to_the_code_exists(self):
        pages = "architecture", "fence", "caches", "fleet-protocol", "formats", "testing"
        self.assert_none([complaint for page in pages for complaint
                          in self.checkout.missing_names(f"docs/internals/{page}.md")])

    def test_every_operation_and_promise_names_a_test(self):
        for page in "docs/internals/coverage.md", "docs/security/promises.md":
            self.assert_none(self.checkout.rows_without_a_test(page))


class FaultyCheckout(unittest.TestCase):
    """Shows that each check can fail, and that it passes what is right."""

    FILES = {
        "docs/README.md": "[a](a.md#the-title) [b](a.md#other) [c](gone.md) [d](https://x.test)\n",
        "docs/a.md": "# The `title`\n\n`tests/a_test.cc`, `tests/gone` and `Real.Gone`\n\n"
                     "| Operation | Test |\n|---|---|\n"
                     "| Read | `Real.Case` |\n| Write | none |\n| Run | `Gone` |\n",
        "docs/unlisted.md": "",
        "tests/a_test.cc": '// See a_test.cc and gone.h.\nTEST(Real, Case) { "docs/old.md"; }\n',
        "scripts/run": "# See docs/a.md and scripts/gone.\n",
    }

    def test_each_fault_is_found(self):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, text in self.FILES.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        checkout = Checkout(root)
        self.assertEqual(checkout.broken_links(),
                         ["docs/README.md: a.md#other", "docs/README.md: gone.md"])
        self.assertEqual(checkout.pages_not_in_index(), ["docs/unlisted.md: not in the index"])
        self.assertEqual(checkout.missing_paths(),
                         ["docs/a.md: tests/gone", "scripts/run: scripts/gone",
                          "tests/a_test.cc: docs/old.md", "tests/a_test.cc: gone.h"])
        self.assertEqual(checkout.missing_tests(), ["docs/a.md: Real.Gone", "docs/a.md: Gone.*"])
        self.assertEqual(checkout.missing_names("docs/a.md"), ["docs/a.md: Gone"])
        self.assertEqual(checkout.rows_without_a_test("docs/a.md"), ["docs/a.md: Write"])
        self.assertEqual(checkout.rows_without_a_test("docs/unlisted.md"),
                         ["docs/unlisted.md: no table has a column of tests"])


if __name__ == "__main__":
    unittest.main()
