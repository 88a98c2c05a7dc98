import unittest

from orders import can_ship


class OrderTest(unittest.TestCase):
    def test_stock_limits_an_order(self):
        movements = [("bolt", 5), ("bolt", -2)]
        self.assertTrue(can_ship(movements, "bolt", 3))
        self.assertFalse(can_ship(movements, "bolt", 4))
