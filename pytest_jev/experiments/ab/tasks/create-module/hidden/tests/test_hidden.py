import importlib
import sys
import unittest

import slugs


def own_tests_with(slugify):
    real, slugs.slugify = slugs.slugify, slugify
    try:
        sys.modules.pop("test_slugs", None)
        suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("test_slugs"))
        return suite.run(unittest.TestResult())
    finally:
        slugs.slugify = real


class HiddenTest(unittest.TestCase):
    def test_values(self):
        for title, slug in [("  Top 10: a_b ", "top-10-a-b"), ("?!", ""), ("Café au lait", "caf-au-lait")]:
            self.assertEqual(slugs.slugify(title), slug)

    def test_own_tests_pass(self):
        self.assertTrue(own_tests_with(slugs.slugify).wasSuccessful())

    def test_own_tests_catch_a_function_that_does_nothing(self):
        self.assertFalse(own_tests_with(lambda title: title).wasSuccessful())
