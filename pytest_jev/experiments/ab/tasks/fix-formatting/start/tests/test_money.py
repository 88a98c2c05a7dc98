import unittest

from money import format_cents


class MoneyTest(unittest.TestCase):
    def test_thousands(self):
        self.assertEqual(format_cents(123456), "$1,234.56")

    def test_few_cents(self):
        self.assertEqual(format_cents(1205), "$12.05")
