"""A vehicle's sensors, from tables as autopilots, receivers and ROS export them."""

from collections import Counter

import numpy as np
import pytest

from wayfix.errors import InputError
from wayfix.io import drive_logs
from wayfix.io.drive_files import read_gps, read_odometer
from wayfix.settings.file import resolve
from wayfix.settings.fuse import FuseSettings

RAW_PLACE = "377209977,-1224723053"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def fixes_of(saved):
    return lambda text: read_gps(saved(text), FuseSettings(), Counter())


def test_px4s_names_for_velocity(fixes_of):
    fixes = fixes_of("t,lat,lon,vel_m_s,vel_n_m_s,vel_e_m_s,vel_d_m_s\n0,48,11,5,3,4,1\n")
    assert fixes.velocity.tolist() == [[4, 3, -1]]


@pytest.mark.parametrize("place", ["lat,lon", "lat [degE7],lon [degE7]"])
@pytest.mark.parametrize("name", ["alt", "hAcc", "vAcc", "velN", "hdop"])
def test_whole_numbers_beside_ten_millionths_of_a_degree_need_their_unit(fixes_of, place, name):
    with pytest.raises(InputError, match=f"column {name}: .*whole numbers"):
        fixes_of(f"t,{place},{name}\n0,{RAW_PLACE},1500\n")


def test_a_receivers_whole_numbers_with_their_units(fixes_of):
    fixes = fixes_of(f"t,lat,lon,alt [mm],epv,speed [cm/s],cog [cdeg]\n0,{RAW_PLACE},31500,1.5,200,9000\n")
    assert (fixes.alt[0], fixes.alt_std[0], *fixes.velocity[0, :2]) == pytest.approx((31.5, 1.5, 2, 0))
    assert fixes_of("t,lat,lon,alt\n0,48,11,1500\n").alt[0] == 1500


@pytest.mark.parametrize(
    ("name", "codes", "kept"),
    [
        ("fix_type", "0 1 2 3 6", [2, 3, 4]),
        ("GPS.FixType", "1.0 3.0", [1]),
        ("fix_quality", "0.0 1.0 6.0 4.00 08", [1, 3]),
        ("gps_quality", "1 6", [0]),
        ("fix", "0.000 1.000", [1]),
        ("status", "-1.0 0.0 1.0", [1, 2]),
    ],
)
def test_each_convention_for_no_fix(fixes_of, name, codes, kept):
    rows = "".join(f"{t},48,11,{code}\n" for t, code in enumerate(codes.split()))
    assert fixes_of(f"t,lat,lon,{name}\n{rows}").t.tolist() == kept


def test_one_column_is_one_sensors(saved, monkeypatch):
    monkeypatch.setattr(drive_logs, "checked", lambda drive, _: drive)

    def opened(**files):
        return drive_logs.open_drive(None, files, resolve(None))[0]

    text = "t,lat,lon,course,speed,yaw_rate\n0,48,11,90,2,0.5\n"
    path, other = saved(text), saved(text, "other.csv")
    for gyro in "imu", "gyro":
        drive = opened(gps=path, odometer=str(path), **{gyro: path})
        assert (drive.imu.gyro[0, 2], drive.odometer.speed[0]) == (0.5, 2)
        assert np.isnan(drive.odometer.turn_rate).all() and np.isnan(drive.gps.velocity).all()
    drive = opened(gps=other, imu=other, odometer=path)
    assert (drive.odometer.turn_rate[0], drive.gps.velocity[0, 0]) == (0.5, 2)
    path = saved("t,speed,yaw_rate,gz\n0,2,0.5,0.25\n")
    drive = opened(imu=path, odometer=path)
    assert (drive.odometer.turn_rate[0], drive.imu.gyro[0, 2]) == (0.5, 0.25)


def test_a_topic_exported_under_a_simulated_clock(saved):
    path = saved(
        "%time,field.header.stamp,field.twist.twist.linear.x\n5100000000,5000000000,1\n5200000000,5100000000,1\n"
    )
    assert read_odometer(path, FuseSettings()).t.tolist() == [5, 5.1]
