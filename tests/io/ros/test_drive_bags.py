"""Mounts, topics and wheels of a vehicle's bag."""

from collections import Counter

import numpy as np
import pytest

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se3 import in_space
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.drive_log import read_drive_bag, wheels_of
from wayfix.io.ros.messages import StampedTransform
from wayfix.io.ros.writer import BagWriter
from wayfix.settings.file import resolve


def antenna_of(folder, edges, frame, base=None):
    """Each of the `edges` puts its child a metre ahead of its parent."""
    with BagWriter(folder / "bag") as bag:
        bag.transforms([StampedTransform(0, *edge, in_space((1, 0, 0))) for edge in edges], static=True)
        status = bag.message("sensor_msgs/msg/NavSatStatus", status=0, service=1)
        fields = {"header": bag.header(1, frame), "status": status, "latitude": 48, "longitude": 11, "altitude": 0}
        fields |= {"position_covariance": np.zeros(9), "position_covariance_type": 0}
        bag.write("/fix", 1, bag.message("sensor_msgs/msg/NavSatFix", **fields))
    settings = resolve(None, {"log.base_frame": base})
    return read_drive_bag(Bag(folder / "bag"), {"gps": "/fix"}, settings, Counter()).antenna


@pytest.mark.parametrize("prefix", ["", "rover/", "rover_"])
def test_mounts_are_on_the_sensors_own_base(tmp_path, prefix):
    own = [("odom", "base_footprint"), ("base_footprint", "base_link"), ("base_link", "gps")]
    edges = [("map", f"{prefix}odom"), *((prefix + parent, prefix + child) for parent, child in own)]
    edges += [("map", "a/odom"), ("a/odom", "a/base_link")]
    assert antenna_of(tmp_path, edges, f"{prefix}gps") == (1, 0, 0)


def test_a_named_base_is_used_or_refused(tmp_path_factory):
    edges = [("axle", "base_link"), ("base_link", "gps")]
    assert antenna_of(tmp_path_factory.mktemp("named"), edges, "gps", "/axle") == (2, 0, 0)
    with pytest.raises(InputError, match="did you mean axle"):
        antenna_of(tmp_path_factory.mktemp("mistyped"), edges, "gps", "axel")


@pytest.mark.parametrize(
    ("xs", "speeds"),
    [
        ([2, 2.1, 2.2, 0, 0.1], [1, 1, 1]),
        ([2, 2.1, 2.1, 0, 0], [1, 0, 0]),
        ([0, 3, 6, 9], [30, 30, 30]),
        ([0, 0, 1, 1, 2, 2], [0, 10, 0, 10, 0]),  # published more often than it is updated
        ([50, 0], []),
    ],
)
def test_a_reset_of_odometry_is_no_speed(xs, speeds):
    odometry = Trajectory(np.arange(len(xs)) / 10, np.outer(xs, [1.0, 0, 0]))
    assert wheels_of(odometry, "odometry").speed == pytest.approx(speeds)
