"""The columns of a sensor's table, found by their usual names."""

from collections.abc import Collection
from itertools import product

import numpy as np

from wayfix.core.units import UNITS
from wayfix.errors import InputError
from wayfix.io.tables.dates import DAY
from wayfix.io.tables.layout import key_of
from wayfix.io.tables.table import EPOCH_SIZE, Table, read_table
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array, FilePath

GPS_EPOCH, WEEK = 315_964_800, 7 * DAY
_SLOWEST_FIXES = 20
"""Fixes that are further apart than this, in no stated unit, are as likely to be counted in milliseconds."""
_MILLIS = "millis millisecond milliseconds unix_time_millis utc_time_millis epoch_millis epoch_ms"


def _axis_names(axis: str, stems: str) -> str:
    return " ".join(f"{stem}{axis} {axis}{stem}" for stem in stems.split())


_USUAL = {
    "t": "t header.stamp timestamp time stamp datetime time_utc utc_time utc iso_time unix_time epoch gps_time ts "
    f"seconds seconds_elapsed elapsed_time elapsed sec secs header.stamp.sec header.stamp.secs date {_MILLIS}",
    "millis": _MILLIS,
    "nanoseconds": "nanosec nsec nsecs header.stamp.nanosec header.stamp.nsecs",
    "lat": "lat latitude",
    "lon": "lon longitude lng long",
    "lat_side": "lat_dir lat_direction lat_hemisphere latitude_dir latitude_direction lat_ref lat_ns ns",
    "lon_side": "lon_dir lon_direction lon_hemisphere longitude_dir longitude_direction lon_ref lon_ew long_dir ew",
    "alt": "alt altitude height elevation ele altitude_msl alt_msl h_msl",
    "std": "std sigma position_std pos_std horizontal_std std_xy sigma_xy h_std",
    "radius": "accuracy horizontal_accuracy h_acc h_accuracy eph hpe",
    "variance": "position_covariance0 variance",
    "east_std": "sde std_e std_east",
    "north_std": "sdn std_n std_north",
    "alt_std": "alt_std sdu std_u std_up vertical_accuracy v_acc v_accuracy epv",
    "hdop": "hdop",
    "status": "fix_quality quality gps_qual fix_type fix valid fix_status status.status status",
    "ve": "ve vel_e v_east vel_east velocity_east east_velocity",
    "vn": "vn vel_n v_north vel_north velocity_north north_velocity",
    "vu": "vu vel_u v_up vel_up velocity_up up_velocity",
    "vd": "vd vel_d v_down vel_down velocity_down down_velocity",
    "velocity_std": "velocity_std speed_std speed_accuracy s_acc sdvn",
    "ground_speed": "ground_speed sog speed_over_ground speed",
    "course": "course bearing cog course_over_ground",
    "speed": "speed wheel_speed vehicle_speed twist.twist.linear.x twist.linear.x linear.x linear_velocity v velocity "
    "vel vx vel_x forward_speed forward_velocity odometer_speed odo_speed",
    "turn_rate": "turn_rate yaw_rate twist.twist.angular.z twist.angular.z angular.z angular_velocity omega w wz vyaw",
    **{f"a{i}": _axis_names(i, "a acc accel accl acceleration accelerometer linear_acceleration f") for i in "xyz"},
    **{
        f"g{i}": _axis_names(i, "g gyro gyr gyroscope angular_velocity angular_rate ang_vel w omega rotation_rate")
        for i in "xyz"
    },
    **{f"m{i}": _axis_names(i, "m mag magnetometer magnetic_field b") for i in "xyz"},
    **{
        i: f"{i} t{i} p{i} pos_{i} position_{i} pose.position.{i} pose.pose.position.{i} {side}"
        for i, side in zip("xyz", ("east", "north", "up"), strict=True)
    },
}
_USUAL["gz"] += " yaw_rate turn_rate"
_OWN_AXES = {"gyro": "g", "accel": "a", "magnetometer": "m"}
"""In a file that holds only one such sensor, its axes may be called x, y and z."""
_YIELDS_TO = {"turn_rate": {"imu": "gz", "gyro": "gz"}, "ground_speed": {"odometer": "speed"}}
"""Optional quantities that share names with what another sensor needs. One column must not count as two readings."""


class SensorColumns:
    """A sensor's table, by the names of quantities. `sharing` are the sensors that are read from the same file."""

    def __init__(self, path: FilePath, sensor: str, options: FuseSettings, sharing: Collection[str] = ()) -> None:
        self.table: Table = read_table(path)
        self.sensor, self.named = sensor, {str(quantity): name for quantity, name in options.columns.items()}
        self._sharing = sharing
        self.scaled = False
        """Whether the table is a receiver's raw output, whose whole numbers count fractions of a unit."""

    def find(self, quantity: str) -> str | None:
        name, rivals = self._column_of(self.sensor, quantity), _YIELDS_TO.get(quantity, {})
        taken = (self._column_of(sensor, needed) for sensor, needed in rivals.items() if sensor in self._sharing)
        return None if name in taken else name

    def called(self, names: str, sensor: str | None = None) -> str | None:
        """The column with the first of these `names`, which may follow the sensor's own."""
        sensor = sensor or self.sensor
        prefixes = ["", "field", sensor, *(["odom"] if sensor == "odometer" else [])]
        return self.table.find(*(prefix + name for name, prefix in product(names.split(), prefixes)))

    def _column_of(self, sensor: str, quantity: str) -> str | None:
        if quantity in self.named:
            return self.table.require(self.named[quantity])
        own = [axis for axis in "xyz" if quantity == _OWN_AXES.get(sensor, "-") + axis]
        return self.called(" ".join([_USUAL[quantity], *own]), sensor)

    def require(self, quantity: str) -> str:
        if name := self.find(quantity):
            return name
        raise InputError(
            f"{self.table.path}: no column named {' or '.join(_USUAL[quantity].split()[:3:2])}; the header has "
            f"{', '.join(self.table.names):.300}; name it with --column {quantity}=NAME"
        )

    def numbers(self, quantity: str, unit: str | None = None, given_unit: str | None = None) -> Array:
        """NaN where a cell is empty, or the whole column absent."""
        if not (name := self.find(quantity)):
            return np.full(len(self.table), np.nan)
        if unit and given_unit not in (None, unit):
            return self.table.numbers(name, np.nan) * UNITS[unit][str(given_unit)]
        values = self.table.numbers(name, np.nan, unit)
        if self.scaled and not self.table.unit(name) and are_whole(values) and np.nan_to_num(values).any():
            remedy = f"put their unit after the name, as in {name} [{unit}]" if unit else "write them as decimals"
            raise InputError(
                f"{self.table.path}, column {name}: beside places in ten-millionths of a degree, its whole numbers "
                f"may be hundredths or thousandths; {remedy}"
            )
        return values

    def axes(self, kind: str, unit: str | None = None, given_unit: str | None = None) -> Array:
        """Such as gx, gy and gz, shape (n, 3)."""
        return np.column_stack([self.numbers(kind + axis, unit, given_unit) for axis in "xyz"])

    def keep_rows(self, reported: Array) -> Array:
        """Leave out the rows in which only other sensors report. Returns `reported`."""
        if not reported.any():
            raise InputError(f"{self.table.path}: the columns of the {self.sensor} are empty")
        if not reported.all():
            self.table = self.table.where(reported)
        return reported

    def times(self) -> Array:
        table, own = self.table, self.named.get(f"{self.sensor}_t")
        if "t" in self.named and not table.find(self.named["t"]):
            del self.named["t"]  # it may be another file's
        if not own and table.names[0].startswith("%") and table.find("gpst", "utc", "jst") in table.names[:2]:
            return _rtklib_times(table)
        name = table.require(own) if own else self.require("t")
        unit = "ms" if key_of(name) in map(key_of, _MILLIS.split()) else None
        t = table.times(name, unit=unit)
        if (fraction := self.find("nanoseconds")) and (t == np.floor(t)).all():
            return t + table.numbers(fraction) / 1e9
        day = table.find("date", "utc_date")
        if day and day != name and t[0] < 2 * DAY and ":" in table.text(name)[0]:
            return t % DAY + table.times(day)
        if unit or t[0] >= EPOCH_SIZE or len(t) < 2:
            return t
        if not own and "t" not in self.named and (millis := self.find("millis")):
            exact = table.times(millis, np.nan, "ms")
            if (exact >= EPOCH_SIZE).all():
                return exact
        return self._in_seconds(name, t)

    def _in_seconds(self, name: str, t: Array) -> Array:
        """Bare numbers are seconds, unless they step as a clock's digits do, or lie too far apart for that."""
        steps = np.diff(t)
        usual = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
        for scale in (1, 100, 1000):
            if steps.max() > 40 * scale and (clock := _from_clock_digits(t / scale, usual / scale)) is not None:
                return clock
        slow = self.sensor in ("gps", "positions") and usual >= _SLOWEST_FIXES
        if slow and not np.array_equal(t, self.table.times(name, unit="ms")):  # so no unit is stated
            raise InputError(
                f"{self.table.path}, column {name}: its times are {usual:g} apart, which may be milliseconds; "
                f"put their unit after the column's name, as in {name} [ms] or {name} [s]"
            )
        return t


def are_whole(values: Array) -> bool:
    return not np.nan_to_num(values % 1).any()


def _from_clock_digits(digits: Array, usual_step: float) -> Array | None:
    """Seconds from hhmmss.sss, as NMEA writes the time of day; None unless each new minute begins as such."""
    hours, minutes, seconds = digits // 10_000, digits // 100 % 100, digits % 100
    if digits.min() < 0 or hours.max() > 23 or minutes.max() > 59 or seconds.max() >= 60:
        return None
    t, turns = np.unwrap(3600 * hours + 60 * minutes + seconds, period=DAY), np.diff(minutes) != 0
    return t if turns.any() and 0 < np.median(np.diff(t)[turns]) < 2 * usual_step else None


def _rtklib_times(table: Table) -> Array:
    """A date and a time of day, or a week and its seconds. They stay in the file's own time system."""
    if table.names[0] != "%":  # separated by commas, with date and time in one cell
        return table.times(0)
    if "/" in table.text(0)[0]:
        return table.times(0) + table.times(1) % DAY
    return GPS_EPOCH + WEEK * table.numbers(0) + table.numbers(1)
