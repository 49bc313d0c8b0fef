"""Files as receivers, autopilots and phones write them."""

import struct
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pynmea2
import pytest
from navigation.drives import flight

import wayfix
from wayfix.core.units import GRAVITY
from wayfix.io.drive_files import read_gps
from wayfix.io.tables.table import read_table, write_table
from wayfix.settings.fuse import FuseSettings

EPOCH = 1_700_000_000


@pytest.fixture(scope="module")
def craft():
    return flight(seconds=60)


@pytest.fixture
def fixes_of(tmp_path):
    def call(content):
        if isinstance(content, dict):
            write_table(tmp_path / "gps", content)
        else:
            (tmp_path / "gps").write_text(content)
        return read_gps(tmp_path / "gps", FuseSettings(), Counter())

    return call


def assert_follows(result, craft, start=0.0):
    """From half a minute on, to within half the fixes' error."""
    rows = result["t"] > start + 30
    ours = np.column_stack([*craft.frame.to_local(result["lat"], result["lon"]), result["alt"] - 400])
    truth = craft.path[np.rint(100 * (result["t"] - start)).astype(int)]
    assert np.sqrt(np.mean((ours - truth)[rows] ** 2)) < 0.5 and result.summary["trusted"]
    assert {"imu", "magnetometer"} <= set(result.summary["sensors"]) and not result.summary["warnings"]


def test_rtklibs_solution_keeps_its_date_errors_and_velocity(data):
    ours, plain = (read_gps(data / "rtk-drive" / name, FuseSettings(), Counter()) for name in ("gps.pos", "gps.csv"))
    for name in ("t", "lat", "lon", "alt", "std", "velocity"):
        np.testing.assert_allclose(getattr(ours, name), getattr(plain, name), rtol=0, atol=1e-5)
    assert (ours.alt_std[0], ours.velocity_std[0]) == (0.01, 0.0586899)


@pytest.mark.parametrize(
    ("stamp", "mark"), [("2025/07/08 19:34:{}.500", "  "), ("2374 2432{}.500", " "), ("2025/07/08 19:34:{}.500", ",")]
)
def test_rtklibs_other_layouts(fixes_of, stamp, mark):
    head = "% program   : RTKPOST ver.2.4.3\n% obs start : 2025/07/08 19:34:18.5 GPST (week2374 243258.5s)\n"
    head += "% ref pos   : 40.000000000 -105.000000000  1600.0000\n%\n"
    head += "% (lat/lon/height=WGS84/ellipsoidal,Q=1:fix,2:float,3:sbas,4:dgps,5:single,6:ppp,ns=# of satellites)\n"
    names = ["%  GPST", "latitude(deg)", "longitude(deg)", "height(m)", "Q", "ns", "sdn(m)", "sde(m)", "sdu(m)"]
    rows = [
        [stamp.format(second + 40 * ("/" not in stamp)), "40.1", "-105.1", "1601.4", "2", "21", "0.3", "0.3", "0.5"]
        for second in (18, 19)
    ]
    fixes = fixes_of(head + "\n".join(mark.join(row) for row in [names, *rows]))
    assert fixes.t.tolist() == [1752003258.5, 1752003259.5]
    assert (fixes.lon[0], fixes.alt[0], fixes.std[0], fixes.alt_std[0]) == pytest.approx((-105.1, 1601.4, 0.3, 0.5))


def test_rtklibs_earth_centred_form_is_refused_by_name(fixes_of):
    with pytest.raises(wayfix.InputError, match="Lat/Lon/Height"):
        fixes_of("%  GPST  x-ecef(m)  y-ecef(m)  z-ecef(m)  Q\n2374 243258.5 -1e6 -4e6 4e6 1\n")


def test_nmea_reckoning_is_no_fix_and_rtk_is_centimetres(fixes_of):
    def epoch(time, quality, mode):
        place = "4807.038", "N", "01131.000", "E"
        rmc = pynmea2.RMC("GN", "RMC", (time, "A", *place, "10.0", "90.0", "230324", "", "", mode))
        return f"{rmc}\n{pynmea2.GGA('GN', 'GGA', (time, *place, quality, '12', '0.7', '545.4', 'M'))}\n"

    fixes = fixes_of(
        epoch("120000", "6", "E") + epoch("120001", "6", "A") + epoch("120002", "4", "R") + epoch("120003", "5", "D")
    )
    assert (fixes.t % 60).tolist() == [2, 3] and fixes.std.tolist() == [0.02, 0.3] and fixes.alt[0] == 545.4
    np.testing.assert_allclose(fixes.velocity[0], [5.144, 0, np.nan], atol=1e-3)


@pytest.mark.parametrize(("name", "codes"), [("fix_quality", [4, 5, 1]), ("fix_type", [6, 5, 3]), ("rtk_q", [1, 2, 5])])
def test_a_tables_rtk_quality_stands_in_for_its_error(fixes_of, name, codes):
    fixes = fixes_of({"t": [0, 1, 2], "lat": [48.0] * 3, "lon": [11.0] * 3, name: codes})
    np.testing.assert_array_equal(fixes.std, [0.02, 0.3, np.nan])


def test_hemispheres_in_columns_of_their_own(fixes_of):
    fixes = fixes_of("t,lat,lat_dir,lon,lon_dir\n0,37.72,N,122.47,W\n1,37.72,S,122.47,E\n")
    assert (fixes.lat.tolist(), fixes.lon.tolist()) == ([37.72, -37.72], [-122.47, 122.47])


def test_ten_millionths_of_a_degree(fixes_of):
    assert fixes_of("t,lat,lon\n0,377209977,-1224723053\n").lon[0] == -122.4723053
    assert fixes_of("t,lat [degE7],lon [degE7]\n0,13000000,40000000\n").lat[0] == pytest.approx(1.3)
    with pytest.raises(wayfix.InputError, match="decimal degrees"):
        fixes_of("t,lat,lon\n0,37720997,-122472305\n")  # millionths, or ten-millionths nearer the equator


def test_times_that_are_not_seconds(fixes_of):
    ms = 25_300 + 200 * np.arange(1080)
    places = {"lat": np.full(len(ms), 48.0), "lon": np.full(len(ms), 11.0)}
    digits = 123_800_000 + ms // 60_000 * 100_000 + ms % 60_000
    assert fixes_of({"time": digits, "millis": 1000 * EPOCH + ms, **places}).t[0] == EPOCH + 25.3
    for columns in ({"time": digits}, {"time": digits / 1000}, {"millis": ms}, {"t [ms]": ms}):
        assert np.ptp(fixes_of(columns | places).t) == pytest.approx(215.8)
    assert np.ptp(fixes_of({"t [s]": ms, **places}).t) == 215_800
    with pytest.raises(wayfix.InputError, match=r"may be milliseconds.*t \[ms\]"):
        fixes_of({"t": ms, **places})


def test_gyro_and_accelerometer_in_files_of_their_own(craft, command):
    gps, imu, compass = craft.log.gps, craft.log.imu, craft.compass
    write_table("gps.csv", {"t": gps.t, "lat": gps.lat, "lon": gps.lon, "alt": gps.alt, "std": gps.std.copy()})
    for name, t, values in [
        ("gyro", imu.t, imu.gyro),
        ("accel", imu.t[1::2], imu.accel[1::2]),
        ("magnetometer", compass.t, compass.field),
    ]:
        write_table(f"{name}.csv", {"time": t, **dict(zip("xyz", values.T, strict=True))})
    files = {name: f"{name}.csv" for name in ("gps", "gyro", "accel", "magnetometer")}
    assert_follows(result := wayfix.fuse(**files), craft)
    assert command("fuse", *(f"--{name}={path}" for name, path in files.items()), "--out", "out").code == 0
    table = read_table("out/estimates.csv")
    assert table.text("status")[-1] == "tracking" and "<ele>4" in Path("out/track.gpx").read_text()
    for name in ("alt", "roll", "pitch"):
        np.testing.assert_allclose(table.numbers(name), result[name], atol=1e-4)


def test_rows_in_which_only_some_sensors_report(craft, tmp_path):
    gps, imu, compass = craft.log.gps, craft.log.imu, craft.compass
    blocks = {"lat lon alt std": (gps.t, np.column_stack([gps.lat, gps.lon, gps.alt, gps.std]))}
    blocks |= {"gx gy gz": (imu.t, imu.gyro), "ax ay az": (imu.t, imu.accel), "mx my mz": (compass.t, compass.field)}
    lines = ["t," + ",".join(" ".join(blocks).split())]
    for names, (times, values) in blocks.items():
        for t, row in zip(times.tolist(), values.tolist(), strict=True):
            cells = dict(zip(names.split(), row, strict=True)) | {"t": t}
            lines.append(",".join(str(cells.get(name, "")) for name in lines[0].split(",")))
    (tmp_path / "all.csv").write_text("\n".join(lines))
    result = wayfix.fuse(**dict.fromkeys(["gps", "imu", "magnetometer"], tmp_path / "all.csv"))
    np.testing.assert_array_equal(result.track.poses, wayfix.fuse(replace(craft.log, magnetometer=compass)).track.poses)
    assert not result.summary["skipped"]


@pytest.mark.parametrize("form", ["csv", "tum"])
def test_positions_from_a_table_or_a_slam_track(craft, tmp_path, form):
    columns = {"t": craft.truth.t[::10], **dict(zip("xyz", craft.path[::10].T, strict=True))}
    if form == "tum":
        columns |= dict(zip("abcd", craft.body[::10].as_quat().T, strict=True))
    write_table(tmp_path / f"a.{form}", columns, separator=" " if form == "tum" else ",", header=form == "csv")
    result = wayfix.fuse(positions=tmp_path / f"a.{form}", imu=craft.log.imu, reference=craft.truth)
    assert result.summary["rmse"] < 0.1 and result["alt"][-1] == pytest.approx(craft.path[-1, 2], abs=0.2)
    with pytest.raises(wayfix.InputError, match="either a GPS or positions"):
        wayfix.fuse(gps=craft.log.gps, positions=tmp_path / f"a.{form}")


@pytest.mark.parametrize("platform", ["android", "ios"])
def test_a_sensor_logger_folder(craft, tmp_path, platform):
    gps, imu, (east, north, _) = craft.log.gps, craft.log.imu, craft.velocity[::20].T

    def write(name, t, columns):
        write_table(
            tmp_path / name, {"time": 10**9 * EPOCH + np.rint(t * 1e9).astype(int), "seconds_elapsed": t, **columns}
        )

    location = {"horizontalAccuracy": 1.4 + 0 * east, "speed": np.hypot(east, north), "altitude": gps.alt}
    location |= {"bearing": np.degrees(np.arctan2(east, north)) % 360, "longitude": gps.lon, "latitude": gps.lat}
    write("Location.csv", gps.t, location)
    gravity, sign = craft.body.inv().apply([0, 0, GRAVITY]), -1 if platform == "ios" else 1
    tables = {"Gyroscope": imu.gyro, "Accelerometer": sign * (imu.accel - gravity), "Gravity": sign * gravity}
    for name, values in (tables | ({"TotalAcceleration": imu.accel} if platform == "android" else {})).items():
        write(f"{name}.csv", imu.t, dict(zip("zyx", values.T[::-1], strict=True)))
    write("Magnetometer.csv", craft.compass.t, dict(zip("zyx", craft.compass.field.T[::-1], strict=True)))
    about = "version,device name,recording time,platform,sampleRateMs,standardisation\n"
    (tmp_path / "Metadata.csv").write_text(f"{about}3,Phone,2023-11-14_22-13-20,{platform},10|10,false\n")
    result = wayfix.fuse(tmp_path)
    assert_follows(result, craft, EPOCH)
    np.testing.assert_allclose(result.log.gps.velocity[-1], [east[-1], north[-1], np.nan])
    if platform == "ios":
        (tmp_path / "Gravity.csv").write_text("")
        assert (
            "lacks gravity" in wayfix.fuse(tmp_path, settings={"fuse": {"imu_mount": (0,) * 6}}).summary["warnings"][0]
        )


def ulog_bytes(topics):
    """As PX4's ULog format lays a file out. Each topic maps "type name" to a column."""
    kinds = {"uint64_t": "<u8", "int32_t": "<i4", "uint8_t": "u1", "bool": "u1", "float": "<f4", "double": "<f8"}

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    formats = [message("F", f"{name}:{';'.join(fields)};".encode()) for name, fields in topics.items()]
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8), *formats]
    for number, (name, fields) in enumerate(topics.items()):
        parts.append(message("A", struct.pack("<BH", 0, number) + name.encode()))
        columns = [np.asarray(values).astype(kinds[field.split()[0].split("[")[0]]) for field, values in fields.items()]
        for row in zip(*columns, strict=True):
            parts.append(message("D", struct.pack("<H", number) + b"".join(cell.tobytes() for cell in row)))
    return b"".join(parts)


@pytest.mark.parametrize("recent", [True, False])
def test_a_px4_log(craft, tmp_path, recent):
    gps, imu, compass, down = craft.log.gps, craft.log.imu, craft.compass, np.array([1, -1, -1])
    same, (east, north, up) = np.ones(len(gps)), craft.velocity[::20].T
    fixes = {"uint64_t timestamp": np.rint(1e6 * (gps.t + 5))}
    if recent:
        fixes |= {"double latitude_deg": gps.lat, "double longitude_deg": gps.lon, "double altitude_msl_m": gps.alt}
    else:
        fixes |= {"int32_t lat": 1e7 * gps.lat, "int32_t lon": 1e7 * gps.lon, "int32_t alt": 1e3 * gps.alt}
    fixes |= {"float vel_n_m_s": north, "float vel_e_m_s": east, "float vel_d_m_s": -up, "bool vel_ned_valid": same}
    fixes |= {"float eph": 1.4 * same, "float epv": same, "float s_variance_m_s": 0.2 * same}
    motion = {"float[3] gyro_rad": imu.gyro * down, "float[3] accelerometer_m_s2": imu.accel * down}
    topics = {
        "sensor_combined": {"uint64_t timestamp": np.rint(1e6 * (imu.t + 5)), **motion},
        "vehicle_magnetometer": {
            "uint64_t timestamp": 1e6 * (compass.t + 5),
            "float[3] magnetometer_ga": compass.field * down / 100,
        },
        "vehicle_gps_position": fixes | {"uint8_t fix_type": np.where(gps.t < 0.5, 0, 3)},
    }
    (tmp_path / "flight.ulg").write_bytes(ulog_bytes(topics))
    result = wayfix.fuse(tmp_path / "flight.ulg")
    assert_follows(result, craft, 5)
    assert result.summary["skipped"] == {"no fix": 3}
    truth = craft.body[round(100 * (result["t"][-1] - 5))].as_euler("xyz")
    np.testing.assert_allclose([result[name][-1] for name in ("roll", "pitch", "yaw")], truth, atol=0.06)


@pytest.mark.parametrize("content", [b"", b"not a log at all, but long enough", ulog_bytes({})])
def test_a_bad_px4_log_gets_one_line(command, content):
    Path("flight.ulg").write_bytes(content)
    outcome = command("fuse", "flight.ulg")
    assert outcome.code == 2 and outcome.err.count("\n") == 1 and "flight.ulg" in outcome.err and not outcome.out


def test_the_settings_of_the_first_release_still_open(tmp_path, craft, caplog):
    stored = "format_version = 1\nseed = 0\n\n[log]\ngyro = false\nclock_offset = 0.0\n\n"
    stored += "[fuse]\nsmooth = true\nrate = 12.5\n"
    stored += "antenna = [0.5, 0.0]\ngps_std = 1.5\ngps_delay = 0.05\ngps_delay_std = 0.1\ngps_clock_offset = 0.0\n"
    stored += "patience = 10.0\ngyro_bias_std = 0.1\ngyro_drift_std = 2e-05\nwheel_scale_std = 0.03\n"
    stored += 'gyro_unit = "rad/s"\naccel_unit = "m/s2"\nspeed_unit = "m/s"\ntiles = false\n\n[fuse.columns]\n'
    (tmp_path / "settings.toml").write_text(stored)
    options = wayfix.fuse(craft.log, settings=tmp_path / "settings.toml").settings.fuse
    assert options == FuseSettings(smooth=True, antenna=(0.5, 0), gyro_bias_std=0.1) and "no effect" not in caplog.text
