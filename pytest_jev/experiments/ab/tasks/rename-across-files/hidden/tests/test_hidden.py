import unittest

import labels
import orders
import stock

MOVEMENTS = [("nut", 9), ("bolt", 1), ("nut", -2)]


class HiddenTest(unittest.TestCase):
    def test_new_name(self):
        self.assertEqual(stock.units_in_stock(MOVEMENTS, "nut"), 7)
        self.assertEqual(labels.shelf_label(MOVEMENTS, "nut"), "nut: 7 left")

    def test_old_name_is_gone(self):
        for module in (labels, orders, stock):
            self.assertFalse(hasattr(module, "calc"))
