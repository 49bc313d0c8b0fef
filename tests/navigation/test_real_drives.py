from dataclasses import replace
from xml.etree import ElementTree

import gpxpy
import numpy as np
import pynmea2
import pytest
from pyproj import Geod

import wayfix
from wayfix.core.drives import DriveLog

HUSKY_MOUNT = (0, -0.3, 0.52, np.pi / 2, 0, -np.pi / 2)


@pytest.fixture(scope="module")
def highway(data):
    return wayfix.fuse(**{name: data / f"highway/{name}.csv" for name in ("gps", "imu", "odometer", "reference")})


@pytest.fixture(scope="module")
def husky(data):
    return wayfix.fuse(data / "husky/husky.bag")


def again(result, **changes):
    origin = result.track.frame.lat, result.track.frame.lon
    return wayfix.fuse(result.log, reference=result.reference, settings={"fuse": {"origin": origin}}, **changes)


def places(result, t):
    return np.interp(t, result["t"], result["east"] + 1j * result["north"])


def test_highway_is_twice_as_good_as_its_gps(highway):
    summary = highway.summary
    assert summary["gps_rmse"] == pytest.approx(1.47, abs=0.01)
    assert summary["rmse"] <= 0.73
    assert summary["learned"]["gyro_bias"]["value"] == pytest.approx(-0.068, abs=0.002)
    assert summary["learned"]["wheel_scale"]["value"] == pytest.approx(1.009, abs=0.003)
    assert summary["learned"]["delay"]["value"] == pytest.approx(0.08, abs=0.03)
    assert np.diff(highway["t"]).max() < 0.1
    smoothed = again(highway, smooth=True).summary["rmse"]
    print(f"highway: {summary['rmse']:.2f} m, and {smoothed:.2f} m smoothed")
    assert smoothed <= 0.45


def test_highway_through_any_25_seconds_without_gps(highway):
    gps = highway.log.gps
    for start in gps.t[0] + np.arange(20, 36, 0.5):
        result = again(highway, gps=gps[(gps.t < start) | (gps.t > start + 25)])
        assert result.summary["max_error"] < 2.5
        assert result.summary["outages"][0]["start"] == pytest.approx(start, abs=0.2)


@pytest.mark.parametrize("bearing", [0, 90, 200])
def test_highway_with_any_2_seconds_moved_40_metres(highway, bearing):
    gps = highway.log.gps
    for start in gps.t[0] + np.arange(1, 58, 3):
        moved = (gps.t >= start) & (gps.t < start + 2)
        lon, lat, _ = Geod(ellps="WGS84").fwd(gps.lon, gps.lat, np.full(len(gps), bearing), 40.0 * moved)
        result = again(highway, gps=replace(gps, lat=lat, lon=lon))
        assert result.summary["max_error"] < 2.5
        assert (result.rejected == moved).all()


@pytest.mark.parametrize(("sensors", "limit"), [("imu", 1.0), ("odometer", 0.75), ("", 1.47)])
def test_highway_with_fewer_sensors(highway, sensors, limit):
    log = DriveLog(highway.log.gps, **{name: getattr(highway.log, name) for name in sensors.split()})
    assert wayfix.fuse(log, reference=highway.reference).summary["rmse"] < limit


def test_rows_depend_only_on_earlier_readings(highway):
    log, end = highway.log, highway["t"][300] + 0.03
    early = wayfix.fuse(DriveLog(*(part[part.t < end] for part in (log.gps, log.imu, log.odometer))))
    assert len(early["t"]) == 301
    for name, column in early.columns.items():
        np.testing.assert_array_equal(column, highway[name][:301])


@pytest.mark.parametrize("mount", [None, HUSKY_MOUNT])
def test_husky_is_smooth_and_stays_with_the_gps(husky, mount):
    result = wayfix.fuse(husky.log, settings={"fuse": {"imu_mount": mount}})
    stamps, fixes = result.log.gps.t, result.fixes @ [1, 1j]
    track = places(result, stamps)
    assert np.sqrt(np.mean(np.abs(track - fixes) ** 2)) < 0.7
    assert np.abs(track - fixes).max() < 3
    assert np.abs(np.diff(track, 2)).mean() < 0.5 * np.abs(np.diff(fixes, 2)).mean()
    assert result.summary["recoveries"] == 0
    np.testing.assert_allclose(result.summary["imu_up"], [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(result.summary["imu_forward"], [0, 0, -1], atol=1e-6)


@pytest.mark.parametrize(("mount", "fitted", "share"), [(None, 25, 0.95), (HUSKY_MOUNT, 25, 0.95), (None, 75, 1)])
def test_husky_predicts_withheld_fixes_better_than_its_wheels(husky, mount, fitted, share):
    """The wheels start from the last fix, with the heading that best fits the 10 or 30 s of fixes before it."""
    gps, wheels, fixes = husky.log.gps, husky.log.odometer, husky.fixes @ [1, 1j]
    steps = np.diff(wheels.t, prepend=wheels.t[0])
    rolled = np.cumsum(wheels.speed * steps * np.exp(1j * np.cumsum(wheels.turn_rate * steps)))
    rolled, seconds = np.interp(gps.t, wheels.t, rolled), gps.t - gps.t[0]
    ours, theirs = [], []
    for phase in range(0, 40, 5):
        held = (seconds > 30) & ((seconds - phase) % 40 < 10)
        result = wayfix.fuse(husky.log, gps=gps[~held], settings={"fuse": {"imu_mount": mount}})
        ours += list(places(result, gps.t[held]) - fixes[held])
        for row in np.flatnonzero(held):
            seen = np.flatnonzero(~held[:row])[-fitted:]
            turn = np.vdot(rolled[seen] - rolled[seen].mean(), fixes[seen] - fixes[seen].mean())
            theirs.append(fixes[seen[-1]] + turn / abs(turn) * (rolled[row] - rolled[seen[-1]]) - fixes[row])
    ours, theirs = (np.sqrt(np.mean(np.abs(misses) ** 2)) for misses in (ours, theirs))
    print(f"husky: {ours:.3f} m; the wheels alone {theirs:.3f} m")
    assert ours < share * theirs


@pytest.mark.parametrize("name", ["NmeaSampleData.txt", "TrimbleR2SampleData.txt"])
def test_nmea_is_read_as_pynmea2_reads_it(data, name):
    lines = (data / "gps" / name).read_text().splitlines()
    sentences = [pynmea2.parse(line) for line in lines if line[3:6] == "RMC"]
    result = wayfix.fuse(gps=data / "gps" / name)
    np.testing.assert_array_equal(result["t"], [one.datetime.timestamp() for one in sentences])
    np.testing.assert_allclose(result.log.gps.lat, [one.latitude for one in sentences], rtol=0, atol=1e-10)
    np.testing.assert_allclose(result.log.gps.lon, [one.longitude for one in sentences], rtol=0, atol=1e-10)
    assert not result.summary["skipped"] and not result.rejected.any()
    # With nothing else to go by, the track is never much surer than the receiver.
    assert (np.sqrt(result["var_east"]) > result.log.gps.std / 3).all()


@pytest.mark.parametrize("smooth", [False, True])
def test_the_nmea_drive_is_whole_in_order_and_broken_at_its_gaps(data, tmp_path, smooth):
    result = wayfix.fuse(gps=data / "gps/NmeaSampleData.txt", smooth=smooth)
    assert len(result["t"]) == 4469 and (np.diff(result["t"]) > 0).all()
    assert len(np.unique(result["t"] // 86400)) == 2
    assert [gap["seconds"] for gap in result.summary["outages"]] == [60, 798, 1250]
    assert result.summary["distance"] == pytest.approx(138_000, rel=0.01)
    gps = result.log.gps
    assert (Geod(ellps="WGS84").inv(result["lon"], result["lat"], gps.lon, gps.lat)[2] < 3 * gps.std).all()
    result.save(tmp_path, report=False)
    assert len(ElementTree.parse(tmp_path / "track.gpx").findall(".//{*}trkseg")) == 4


def test_the_gpx_track_is_whole_and_reads_back(data, tmp_path):
    path = data / "gps/around-visnjan-with-car.gpx"
    result = wayfix.fuse(path)
    result.save(tmp_path, report=False)
    given, written = (gpxpy.parse(one.read_text()).get_points_data() for one in (path, tmp_path / "track.gpx"))
    assert [one.point.time for one in written] == [one.point.time for one in given]
    assert max(a.point.distance_2d(b.point) for a, b in zip(given, written, strict=True)) < 3
    assert max(gap["seconds"] for gap in result.summary["outages"]) == 49
