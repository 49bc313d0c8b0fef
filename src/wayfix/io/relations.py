"""The `.relations` files of the Freiburg SLAM benchmark: `t1 t2 x y z roll pitch yaw`, one pair of scans a line."""

import numpy as np

from wayfix.core.relations import Relations
from wayfix.io.tables.table import read_table
from wayfix.typedefs import FilePath


def read_relations(path: FilePath) -> Relations:
    table = read_table(path, header=None)
    table.require_width(8, 8, "the 8 of a relation: t1 t2 x y z roll pitch yaw")
    first, second, x, y, yaw = (table.numbers(column) for column in (0, 1, 2, 3, 7))
    return Relations(np.column_stack([first, second]), np.column_stack([x, y, yaw]))
