import unittest

from money import format_cents


class HiddenTest(unittest.TestCase):
    def test_values(self):
        for cents, text in [(0, "$0.00"), (700, "$7.00"), (-5, "-$0.05"), (-100050, "-$1,000.50")]:
            self.assertEqual(format_cents(cents), text)
