import unittest

from shipping import quote
from weights import to_grams


class HiddenTest(unittest.TestCase):
    def test_the_cause_is_fixed(self):
        self.assertAlmostEqual(to_grams(1, "lb"), 453.6, delta=0.1)
        self.assertAlmostEqual(to_grams(1, "oz"), 28.35, delta=0.01)

    def test_heavy_parcel(self):
        self.assertEqual(quote(50, "lb"), 9200)
