from pathlib import Path
from typing import Literal

from wayfix.cli.common import DEFAULTS, Common, Numbers, numbers
from wayfix.errors import InputError


def fuse(
    log: Path | None = None,
    /,
    *,
    gps: Path | None = None,
    imu: Path | None = None,
    odometer: Path | None = None,
    gyro: Path | None = None,
    accel: Path | None = None,
    magnetometer: Path | None = None,
    positions: Path | None = None,
    smooth: bool = False,
    reference: Path | None = None,
    antenna: Numbers = None,
    imu_mount: Numbers = None,
    column: tuple[str, ...] = (),
    gyro_unit: Literal["rad/s", "deg/s"] | None = None,
    accel_unit: Literal["m/s2", "g"] | None = None,
    speed_unit: Literal["m/s", "km/h", "mph", "knots"] | None = None,
    gps_topic: str | None = None,
    imu_topic: str | None = None,
    odometer_topic: str | None = None,
    magnetometer_topic: str | None = None,
    tiles: bool = False,
    common: Common = DEFAULTS,
) -> None:
    """Fuse GPS, IMU and more into a track in 3D.

    Parameters
    ----------
    log
        A ROS 1 or ROS 2 bag, a PX4 .ulg file, or a folder that the Sensor Logger app exported.
    gps
        NMEA, GPX, RTKLIB's .pos, or a CSV file of t, lat and lon. Without GPS, the track is local.
    imu
        A CSV file of t, gx, gy, gz, ax, ay and az.
    odometer
        A CSV file of t and speed, and turn_rate if the wheels give one.
    gyro
        A CSV file of t, x, y and z, where the gyro has a file of its own.
    accel
        The same of the accelerometer, with gravity in it.
    magnetometer
        The same of a magnetometer, along the IMU's axes and in any unit.
    positions
        In place of GPS, as from motion capture, UWB or SLAM: a CSV file of t, x, y and z, or a TUM file.
    smooth
        Use the whole log for every row.
    reference
        A track to score against: any file that --gps takes, or a TUM trajectory in east and north.
    antenna
        X,Y or X,Y,Z: how far the GPS antenna is ahead of the base, to its left and above it.
    imu_mount
        X,Y,Z,ROLL,PITCH,YAW of the IMU on the base. Without it or tf, its axes are learned.
    column
        QUANTITY=NAME, such as speed=v_wheel, for a column with an unusual name. May be repeated.
    gyro_unit
        The gyro's unit, if it is not rad/s and the header does not say.
    accel_unit
        The accelerometer's unit, if it is not m/s² and the header does not say.
    speed_unit
        The odometer's unit, if it is not m/s and the header does not say.
    gps_topic
        The NavSatFix topic, or '' for none.
    imu_topic
        The Imu topic, or '' for none.
    odometer_topic
        The Odometry topic, or '' for none.
    magnetometer_topic
        The MagneticField topic, or '' for none.
    tiles
        Add a street map to the report. Opening it then shows OpenFreeMap's servers where the track lies.
    """
    from wayfix.jobs.fuse import fuse

    changes = {
        "antenna": numbers(antenna, "--antenna", "X,Y,Z" if antenna and antenna.count(",") > 1 else "X,Y"),
        "imu_mount": numbers(imu_mount, "--imu-mount", "X,Y,Z,ROLL,PITCH,YAW"),
        **{"gyro_unit": gyro_unit, "accel_unit": accel_unit, "speed_unit": speed_unit, "tiles": tiles or None},
        **{"gps_topic": gps_topic, "imu_topic": imu_topic, "odometer_topic": odometer_topic},
        "magnetometer_topic": magnetometer_topic,
    }
    for pair in column:
        quantity, equals, name = (part.strip() for part in pair.partition("="))
        if not (equals and name):
            raise InputError(f"--column takes QUANTITY=NAME, such as speed=v_wheel, not {pair!r}")
        changes[f"columns.{quantity}"] = name
    files = {"gps": gps, "imu": imu, "odometer": odometer, "reference": reference}
    files |= {"gyro": gyro, "accel": accel, "magnetometer": magnetometer, "positions": positions}
    changes = {f"fuse.{name}": value for name, value in changes.items()}
    common.run("fuse", fuse, log, **files, smooth=smooth or None, changes=changes)
