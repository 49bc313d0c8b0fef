"""Settings: fusing GPS, IMU and odometer."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from wayfix.settings.localize import Spread
from wayfix.settings.section import Offset, Section

Quantity = Literal[
    "t", "gps_t", "imu_t", "gyro_t", "accel_t", "odometer_t", "magnetometer_t", "positions_t",
    "lat", "lon", "alt", "std", "alt_std", "hdop", "status", "ve", "vn", "vu", "velocity_std", "course",
    "x", "y", "z", "ax", "ay", "az", "gx", "gy", "gz", "mx", "my", "mz", "speed", "turn_rate",
]  # fmt: skip


class FuseSettings(Section):
    """Fusing GPS, IMU and odometer. Biases, scales, the GPS's delay and each sensor's noise are learned on the way."""

    RETIRED: ClassVar[Mapping[str, object]] = {"gyro_drift_std": 2e-5}

    smooth: bool = False
    """Use the whole log for every row."""
    rate: float = Field(12.5, ge=1, le=1000)
    """Rows a second, while an IMU or odometer gives readings [Hz]."""
    origin: tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]] | None = None
    """The latitude and longitude at which east and north are zero; the first fix if not set [°, °]."""
    antenna: Annotated[tuple[Offset, ...], Field(min_length=2, max_length=3)] | None = None
    """How far the GPS antenna is ahead of the base, to its left and, if given, above it, in place of tf [m]."""
    imu_mount: tuple[Offset, Offset, Offset, Offset, Offset, Offset] | None = None
    """The IMU's x, y, z, roll, pitch and yaw on the base, in place of tf; with neither it is learned [m, rad]."""
    carried: bool = False
    """The craft is a boat or a plane, so its yaw allows for a current or wind before a turn has shown one."""
    gps_std: float = Field(1.5, gt=0, le=1000)
    """Error along each axis of a fix that reports no accuracy, or whose HDOP is 1 [m]."""
    position_std: float = Field(0.1, gt=0, le=1000)
    """The same of a position in a local frame [m]."""
    gps_delay: float = Field(0.05, ge=-5, le=5)
    """A first guess of how long after the fact a fix is stamped [s]."""
    gps_delay_std: Spread = 0.1
    """How far off that guess may be; with 0, it stands [s]."""
    gps_clock_offset: float = 0.0
    """Added to the GPS's times, where it keeps another clock than the other sensors [s]."""
    patience: float = Field(10.0, ge=0)
    """The longest that a run of fixes is rejected before the filter gives in to them [s]."""
    gyro_bias_std: Spread = 0.05
    """How large the gyro's bias may be [rad/s]."""
    wheel_scale_std: Spread = 0.03
    """How far from 1 the true over the reported speed may be."""
    gps_topic: str | None = None
    """The NavSatFix topic; "" for none. If not set, it is found."""
    imu_topic: str | None = None
    """The Imu topic; "" for none. If not set, it is found."""
    odometer_topic: str | None = None
    """The Odometry topic; "" for none. If not set, it is found."""
    magnetometer_topic: str | None = None
    """The MagneticField topic; "" for none. If not set, it is found."""
    columns: dict[Quantity, str] = Field(default_factory=dict)
    """The name of the column that holds a quantity, where that is not a usual one."""
    gyro_unit: Literal["rad/s", "deg/s"] = "rad/s"
    """The gyro's unit, if not the SI one or the one that its column's header states."""
    accel_unit: Literal["m/s2", "g"] = "m/s2"
    """The accelerometer's unit, if not the SI one or the one that its column's header states."""
    speed_unit: Literal["m/s", "km/h", "mph", "knots"] = "m/s"
    """The odometer's unit, if not the SI one or the one that its column's header states."""
    tiles: bool = False
    """Add a street map to the report. Opening it then shows OpenFreeMap's servers where the track lies."""
