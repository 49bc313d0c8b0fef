import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pynmea2
import pytest
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.core.drives import Fixes
from wayfix.core.units import GRAVITY
from wayfix.geometry.se3 import compose, in_space
from wayfix.io.drive_files import read_gps
from wayfix.io.ros.messages import StampedTransform
from wayfix.io.ros.writer import BagWriter
from wayfix.io.tables.table import read_table, write_table
from wayfix.settings.fuse import FuseSettings
from wayfix.sim.vehicle import CarSensors, town_drive
from wayfix.studies.gps import EXAMPLE

FILES = ["--gps", "gps.csv", "--imu", "imu.csv", "--odometer", "odometer.csv"]
EPOCH = 1_700_000_000


@pytest.fixture(scope="module")
def drive():
    return town_drive(120, seed=3, tunnel=(70, 85))


@pytest.fixture
def tables(drive):
    gps, imu, wheels = drive.log.gps, drive.log.imu, drive.log.odometer
    names = ["gx", "gy", "gz", "ax", "ay", "az"]
    return {
        "gps": {"t": gps.t, "lat": gps.lat, "lon": gps.lon, "std": gps.std.copy()},
        "imu": {"t": imu.t, **dict(zip(names, np.vstack([imu.gyro.T, imu.accel.T]), strict=True))},
        "odometer": {"t": wheels.t, "speed": wheels.speed},
    }


@pytest.fixture
def run(command, tables):
    def call(*flags):
        for name, columns in tables.items():
            write_table(f"{name}.csv", columns)
        return command("fuse", *FILES, "--out", "out", *flags)

    return call


def scaled(columns, names, factor):
    columns.update({name: factor * columns[name] for name in names.split()})


def assert_same_track(drive, atol=1e-3):
    table, clean = read_table("out/estimates.csv"), wayfix.fuse(drive.log)
    for name in ("east", "north"):
        np.testing.assert_allclose(table.numbers(name), clean[name], atol=atol)


def test_the_command_writes_its_files_and_its_settings_repeat_it(run, command, drive, open_report):
    outcome = run("--smooth", "--reference", "gps.csv", "--antenna", "-0.5,0")
    assert outcome.code == 0 and "Outages: 1, the longest 15 s" in outcome.out
    table = read_table("out/estimates.csv")
    assert ",".join(table.names).startswith("t,lat,lon,east,north,yaw,speed,var_east,cov_east_north,var_north")
    assert len(table) >= 10 * 120 and len(np.loadtxt("out/trajectory.tum")) == len(table)
    line = json.loads(Path("out/track.geojson").read_text())["features"][0]["geometry"]["coordinates"]
    np.testing.assert_allclose(line, np.column_stack([table.numbers("lon"), table.numbers("lat")]), atol=1e-9, rtol=0)
    assert "Speed reads" in open_report("out/report.html").inner_text("main")  # and it fetches nothing

    again = command(
        "fuse", *FILES, "--settings", "out/settings.toml", "--reference", "out/trajectory.tum", "--out", "b"
    )
    assert "reference: 0.00 m" in again.out
    assert Path("b/estimates.csv").read_bytes() == Path("out/estimates.csv").read_bytes()


def test_map_tiles_only_when_asked(drive):
    def kinds(**options):
        blocks = wayfix.fuse(drive.log, settings={"fuse": options}).page().blocks
        return {
            trace["type"]
            for block in blocks
            for figure in block.get("figures", ())
            for trace in figure.to_plotly().data
        }

    assert kinds() == {"scatter"}
    assert kinds(tiles=True) == {"scatter", "scattermap"}
    page = wayfix.fuse(drive.log, settings={"fuse": {"tiles": True}}).page()
    streets = next(block for block in page.blocks if "OpenFreeMap" in block.get("caption", ""))
    assert "© OpenStreetMap contributors" in streets["caption"]
    assert streets["figures"][0].layout["map"]["style"].startswith("https://tiles.openfreemap.org/")


def test_a_local_track_has_no_place_on_the_earth(run, command):
    run()
    outcome = command("fuse", *FILES[2:], "--out", "out")
    assert outcome.code == 0 and "local" in outcome.out
    assert np.isnan(read_table("out/estimates.csv").numbers("lat", np.nan)).all()
    assert "trkpt" not in Path("out/track.gpx").read_text()


def test_geojson_is_cut_at_the_date_line(tmp_path):
    t = np.arange(10.0)
    wayfix.fuse(gps=Fixes(t, 0 * t, (359.9996 + 1e-4 * t + 5e-5) % 360 - 180)).save(tmp_path, report=False)
    features = json.loads((tmp_path / "track.geojson").read_text())["features"]
    assert [np.ptp(one["geometry"]["coordinates"], axis=0)[0] < 1 for one in features] == [True, True]
    assert "e-" not in (tmp_path / "track.gpx").read_text()


def test_other_names_units_and_iso_times(run, tables, drive):
    def iso(t):
        return [datetime.fromtimestamp(EPOCH + one, UTC).isoformat(timespec="microseconds") for one in t]

    gps, imu, wheels = tables.values()
    tables["gps"] = {"Timestamp": iso(gps["t"]), "Latitude": gps["lat"], "LNG": gps["lon"], "sigma": gps["std"]}
    tables["imu"] = {"%time": 10**9 * EPOCH + np.rint(imu["t"] * 1e9).astype(int)}
    for axis in "xyz":
        tables["imu"][f"Gyro {axis} (deg/s)"] = np.degrees(imu[f"g{axis}"])
        tables["imu"][f"field.linear_acceleration.{axis}"] = imu[f"a{axis}"]
    tables["odometer"] = {"Zeit": EPOCH + wheels["t"], "Tacho": wheels["speed"] * 3.6}
    outcome = run("--column", "speed=tacho", "--column", "odometer_t=Zeit", "--speed-unit", "km/h", "--no-report")
    assert outcome.code == 0, outcome.err
    assert_same_track(drive, atol=0.1)


def test_one_table_may_hold_all_sensors_with_each_fix_repeated(command, tables, drive):
    t, gps = tables["imu"]["t"][1:], tables["gps"]
    latest = np.searchsorted(gps["t"], t + 1e-9) - 1
    columns = {name: values[1:] for name, values in tables["imu"].items()}
    columns |= {name: gps[name][latest] for name in ("lat", "lon", "std")}
    write_table("all.csv", columns | {"speed": np.interp(t, *tables["odometer"].values())})
    settings = {"fuse": {"origin": (drive.frame.lat, drive.frame.lon)}}
    result = wayfix.fuse(gps="all.csv", imu="all.csv", odometer="all.csv", reference=drive.truth, settings=settings)
    assert result.summary["rmse"] < 1.6
    assert result.summary["skipped"]["repeated"] > 10_000


def test_rows_with_no_fix_are_counted_and_skipped(run, tables):
    gps = tables["gps"]
    row = np.arange(len(gps["t"]))
    gps |= {"lat": np.where(row == 5, np.nan, gps["lat"] * (row != 0)), "lon": gps["lon"] * (row != 0)}
    gps["fix_quality"] = (row != 9).astype(int)
    assert "3 skipped (no fix)" in run("--no-report").out


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tables: tables["gps"].update(t=tables["gps"]["t"] + EPOCH), "times do not overlap: gps.csv runs from"),
        (lambda tables: tables["gps"].update(t=tables["gps"]["t"] + 18), "only if about -18"),
        (lambda tables: scaled(tables["imu"], "gx gy gz", 180 / np.pi), "imu.csv: the turn rate is far too large"),
        (lambda tables: scaled(tables["imu"], "gz", -1), "imu.csv: it turns left where the GPS turns right"),
        (lambda tables: scaled(tables["imu"], "ax ay az", 1 / GRAVITY), "--accel-unit g"),
        (lambda tables: scaled(tables["imu"], "t", 1000), "imu.csv: its readings are 10 s apart"),
        (lambda tables: scaled(tables["odometer"], "speed", 3.6), "--speed-unit km/h"),
        (lambda tables: scaled(tables["odometer"], "speed", 1 / 0.44704), "--speed-unit mph"),
        (lambda tables: scaled(tables["odometer"], "speed", 0.1), "times the GPS's"),
        (lambda tables: scaled(tables["gps"], "lat lon", 1e7), "decimal degrees"),
        (lambda tables: scaled(tables["gps"], "lat lon", 0), "gps.csv: the receiver has no fix"),
        (lambda tables: tables["imu"].pop("gz"), "imu.csv: no column named gz"),
        (lambda tables: tables["gps"].pop("lon"), "--column lon=NAME"),
        (lambda tables: tables["odometer"].update(rpm=tables["odometer"].pop("speed")), "no column named speed"),
    ],
)
def test_bad_input_names_its_cause(run, tables, spoil, message):
    spoil(tables)
    outcome = run()
    assert outcome.code == 2 and message in outcome.err and outcome.err.count("\n") == 1
    assert not Path("out").exists()


def test_the_remedies_work(run, tables, drive):
    scaled(tables["imu"], "gx gy gz", 180 / np.pi)
    scaled(tables["imu"], "ax ay az", 1 / GRAVITY)
    tables["gps"]["t"] = tables["gps"]["t"] + 18
    assert run("--gyro-unit", "deg/s", "--accel-unit", "g", "--set", "fuse.gps_clock_offset=-18").code == 0
    assert_same_track(drive, atol=0.1)


@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize("odometer", [True, False])
def test_degrees_are_noticed_even_on_a_straight_highway(data, bias, odometer):
    log = wayfix.fuse(**{name: data / f"highway/{name}.csv" for name in ("gps", "imu", "odometer")}).log
    gyro = np.degrees(log.imu.gyro - (1 - bias) * log.imu.gyro.mean(0))
    with pytest.raises(wayfix.InputError, match="degrees"):
        wayfix.fuse(gps=log.gps, imu=replace(log.imu, gyro=gyro), odometer=log.odometer if odometer else None)


def test_a_gyro_alone_is_refused(drive):
    with pytest.raises(wayfix.InputError, match="give a GPS"):
        wayfix.fuse(imu=replace(drive.log.imu, accel=None))


def test_nmea_without_dates_and_with_damage(tmp_path):
    def gga(time, quality=1):
        return str(pynmea2.GGA("GN", "GGA", (time, "3330.00", "S", "07015.0", "W", str(quality), "9", "2.0")))

    lines = ["banner", gga("235958"), gga("235959", 0), gga("000000").replace("3330", "3340"), gga("000001")[:-9]]
    (tmp_path / "log").write_bytes(b"\xb5b\0\1" + "\r\n".join([*lines, "12:00 " + gga("000002.5")]).encode())
    skipped = Counter()
    fixes = read_gps(tmp_path / "log", FuseSettings(), skipped)
    assert skipped == {"bad checksum": 2, "no fix": 1}
    assert fixes.t.tolist() == [86398, 86402.5]
    assert (fixes.lat[0], fixes.lon[0], fixes.hdop[0]) == (-33.5, -70.25, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "no track point has a time"),
        ('<gpx><trk><trkseg><trkpt lat="1" lon="2"><time>noon</time></trkpt></trkseg></trk></gpx>', "has a time"),
        ('<gpx><trk><trkseg><trkpt lat="north" lon="2"/></trkseg></trk></gpx>', "north"),
        ("<gpx><trk>", "line 1"),
    ],
)
def test_bad_gpx(tmp_path, text, message):
    (tmp_path / "a.gpx").write_text(text)
    with pytest.raises(wayfix.InputError, match=message):
        wayfix.fuse(gps=tmp_path / "a.gpx")


def write_imu(bag, t, gyro, accel, frame="imu"):
    def vector(values):
        return bag.message("geometry_msgs/msg/Vector3", **dict(zip("xyz", values, strict=True)))

    fields = {f"{name}_covariance": np.zeros(9) for name in ("orientation", "angular_velocity", "linear_acceleration")}
    fields |= {"orientation": bag.message("geometry_msgs/msg/Quaternion", x=0, y=0, z=0, w=1)}
    fields |= {"angular_velocity": vector(gyro), "linear_acceleration": vector(accel)}
    bag.write("/imu/data", t, bag.message("sensor_msgs/msg/Imu", header=bag.header(t, frame), **fields))


@pytest.mark.parametrize(("frame", "angles", "twist"), [("gps", (0.3, -0.4, 2), 1), ("gnss", (0, np.pi / 2, 1), 0)])
def test_a_ros2_bag_with_mounts_on_tf(tmp_path, frame, angles, twist):
    drive = town_drive(40, seed=4, sensors=CarSensors(gps_scatter=0.2, gps_drift=0.05, antenna=(1.0, 0.5)), hills=0)
    log, mount = drive.log, Rotation.from_euler("xyz", angles)
    with BagWriter(tmp_path / "bag") as bag:
        places = {frame: (1.0, 0.5, 1.5, 0, 0, 0, 1), "imu": (0, 0, 0.2, *mount.as_quat())}
        bag.transforms([StampedTransform(0, "base_link", child, place) for child, place in places.items()], static=True)
        for t, gyro, accel in zip(
            log.imu.t, *(mount.inv().apply(part.copy()) for part in (log.imu.gyro, log.imu.accel)), strict=True
        ):
            write_imu(bag, t, gyro, accel)
        for t, speed, distance in zip(
            log.odometer.t, log.odometer.speed, np.cumsum(log.odometer.speed) / 50, strict=True
        ):
            bag.odometry(
                "/odom", StampedTransform(t, "odom", "base_link", (distance, 0, 0, 0, 0, 0, 1)), (twist * speed, 0, 0)
            )
            bag.odometry("/gt", StampedTransform(t, "map", "base_link", (0, 0, 0, 0, 0, 0, 1)), (1, 0, 0))
        for row, (t, lat, lon) in enumerate(zip(log.gps.t, log.gps.lat, log.gps.lon, strict=True)):
            status = bag.message("sensor_msgs/msg/NavSatStatus", status=-(row == 3), service=1)
            fields = {
                "header": bag.header(t, frame),
                "status": status,
                "latitude": lat,
                "longitude": lon,
                "altitude": 0,
            }
            fields |= {"position_covariance": 0.04 * np.eye(3).ravel(), "position_covariance_type": 2}
            bag.write("/fix", t, bag.message("sensor_msgs/msg/NavSatFix", **fields))
    settings = {"fuse": {"origin": (drive.frame.lat, drive.frame.lon)}}
    result = wayfix.fuse(tmp_path / "bag", reference=drive.truth, settings=settings)
    assert result.log.antenna == (1.0, 0.5, 1.5) and result.summary["skipped"] == {"no fix": 1}
    np.testing.assert_allclose(result.log.gps.std, 0.2)
    np.testing.assert_allclose(
        mount.apply([result.summary["imu_forward"], result.summary["imu_up"]]), [[1, 0, 0], [0, 0, 1]], atol=1e-5
    )
    assert np.hypot(*(result.track.poses[-1] - drive.truth.at(result["t"][-1:])[0])[:2]) < 0.4


@pytest.mark.parametrize("twist", [1, 0])
@pytest.mark.parametrize("yaw", [np.pi / 2, np.pi])
def test_odometry_of_a_turned_child_frame_is_the_bases(tmp_path, yaw, twist):
    place, speed, turn = (0.4, 0.3, yaw), 1.0, 0.2
    seen = Rotation.from_euler("z", -yaw).apply([speed - turn * place[1], turn * place[0], 0])
    with BagWriter(tmp_path / "bag") as bag:
        bag.transforms([StampedTransform(0, "base_link", "axle", in_space(place))], static=True)
        for t in np.arange(1, 6, 0.05):
            base = in_space((np.sin(turn * t) / turn, (1 - np.cos(turn * t)) / turn, turn * t))
            pose = StampedTransform(t, "odom", "axle", compose(base, in_space(place)))
            bag.odometry("/odom", pose, twist * np.array([*seen[:2], turn]))
    wheels = wayfix.fuse(tmp_path / "bag").log.odometer
    np.testing.assert_allclose([wheels.speed - speed, wheels.turn_rate - turn], 0, atol=1e-6)


def test_a_bags_magnetometer_is_turned_into_the_imus_frame(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        frames = {"imu": in_space((0, 0, 0)), "compass": in_space((0, 0, np.pi / 2))}
        bag.transforms([StampedTransform(0, "base_link", *pair) for pair in frames.items()], static=True)
        for t in np.arange(1, 6, 0.05):
            write_imu(bag, t, (1e-4, 0, 0), (0, 0, GRAVITY))
            field = bag.message("geometry_msgs/msg/Vector3", x=0.0, y=-2e-5, z=-4e-5)
            fields = {"magnetic_field": field, "magnetic_field_covariance": np.zeros(9)}
            bag.write(
                "/mag", t, bag.message("sensor_msgs/msg/MagneticField", header=bag.header(t, "compass"), **fields)
            )
    assert wayfix.fuse(tmp_path / "bag")["yaw"][-1] == pytest.approx(np.pi / 2, abs=0.02)  # x faces north


def test_a_mount_that_gravity_contradicts_is_refused(command, data):
    outcome = command("fuse", data / "husky/husky.bag", "--imu-mount", "0,0,0,0,0,0")
    assert outcome.code == 2 and "gravity lies 8" in outcome.err


def test_localize_takes_gyro_and_wheels_as_its_odometry(tmp_path):
    from wayfix.io.ros.writer import recorded
    from wayfix.jobs.fused_odometry import with_fused_odometry
    from wayfix.sim.robot import USUAL_MOTION, simulated_log
    from wayfix.sim.route import follow, velocities

    cells = np.ones((160, 240), bool)
    cells[2:-2, 2:-2], cells[60:100, 80:140] = False, True
    grid = wayfix.OccupancyGrid(100 * cells.astype(np.int8), 0.05)
    truth = follow([(1.5, 1.5), (10, 1.5), (10, 6.5), (1.5, 6.5), (1.5, 2)])
    skidding = USUAL_MOTION.model_copy(update={"turn_scale": 0.7, "yaw_std": 0.005})
    scans = simulated_log(grid, truth, wayfix.Laser(np.linspace(-2, 2, 90), 12), skidding)
    with BagWriter(tmp_path / "bag") as bag:
        for scan, turn in zip(recorded(bag, scans), velocities(truth)[:, 2], strict=True):
            for delay in (0.01, 0.03, 0.05, 0.07, 0.09):
                write_imu(bag, scan.t + delay, (0, 0, turn + 0.02), (0, 0, GRAVITY))
    plain = wayfix.open_log(tmp_path / "bag")
    fused = with_fused_odometry(tmp_path / "bag", plain)

    def drift(log):
        yaws = np.unwrap([scan.odometry[2] for scan in log])
        return abs(yaws[-1] - yaws[0] - 1.5 * np.pi)

    assert drift(fused) < 0.25 and drift(plain) > 1.5
    result = wayfix.localize(tmp_path / "bag", grid, truth.poses[0], reference=truth, settings={"log": {"gyro": True}})
    assert result.summary["rmse"] < 0.08
    assert np.array_equal(result.run.odometry, [scan.odometry for scan in fused])
    # The wheels turn too little, and the gyro does not.
    tuned = wayfix.tune(tmp_path / "bag", grid, truth.poses[0], settings={"log": {"gyro": True}}).settings
    assert tuned.log.gyro and tuned.motion.turn_scale == pytest.approx(1, abs=0.1)


def test_the_gps_study(command, open_report, capsys):
    assert command("demo", "gps", "--out", "out").code == 0
    scores = json.loads(Path("out/summary.json").read_text())["errors"]
    for name in ("GPS alone", "dead reckoning"):
        assert scores["fused"]["rmse_in_the_open"] < 0.5 * scores[name]["rmse_in_the_open"]
        assert scores["fused"]["worst_in_the_tunnel"] < 0.1 * scores[name]["worst_in_the_tunnel"]
    page = open_report("out/report.html")
    disc = "document.querySelector('.plot')._fullData.at(-1).x[0]"
    before = page.evaluate(disc)
    page.locator("input[type=range]").fill("5")
    page.wait_for_function(f"{disc} != {before}")
    exec(EXAMPLE, {})
    assert "RMSE against the reference" in capsys.readouterr().out


def test_the_manual(run_snippets, data):
    files = {f"{name}.csv": data / f"highway/{name}.csv" for name in ("gps", "imu", "odometer", "reference")}
    files |= {"drive.bag": data / "husky/husky.bag", "drive.nmea": data / "gps/TrimbleR2SampleData.txt"}
    files |= {"rover.pos": data / "rtk-drive/gps.pos", "rover-imu.csv": data / "rtk-drive/imu.csv"}
    names = run_snippets("docs/fuse.md", files)
    assert names["now"].lat == pytest.approx(names["result"]["lat"][-1], abs=1e-4)


def test_a_gyro_whose_z_column_is_empty_is_refused(tmp_path):
    (tmp_path / "imu.csv").write_text("t,gx,gy,gz\n0,0.1,0.2,\n0.1,0.1,0.2,\n")
    (tmp_path / "wheels.csv").write_text("t,speed,turn_rate\n0,1,0.1\n0.1,1,0.1\n")
    with pytest.raises(wayfix.InputError, match="column gz is empty"):
        wayfix.fuse(imu=tmp_path / "imu.csv", odometer=tmp_path / "wheels.csv")
