import unittest

from shipping import quote


class ShippingTest(unittest.TestCase):
    def test_kilos(self):
        self.assertEqual(quote(2.5, "kg"), 1200)

    def test_pounds(self):
        self.assertEqual(quote(2, "lb"), 400)
