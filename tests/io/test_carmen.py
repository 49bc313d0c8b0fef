import bz2
import gzip
import lzma

import numpy as np
import pytest

from wayfix.core.scans import Laser, LaserLog
from wayfix.errors import InputError
from wayfix.geometry.se2 import compose
from wayfix.io import unpacking
from wayfix.io.logs import open_log
from wayfix.settings.log import LogSettings


def line(tag, step, mount=(0.2, 0.0, 0.0), ranges=None, laser_pose=None):
    robot = (0.1 * step, 1.0, 0.05 * step)
    ranges = np.linspace(1, 2, 181) + step if ranges is None else ranges
    poses = " ".join(f"{value:.6f}" for value in (*(laser_pose or compose(robot, mount)), *robot))
    readings = f"{len(ranges)} " + " ".join(f"{value:.3f}" for value in ranges)
    if tag.startswith("ROBOT"):
        return f"{tag} 0 -1.0 2.0 0.011111 30 0.01 1 {readings} 2 7 7 {poses} 0 0 1 1 9 {100 + step} host 0.5\n"
    return f"{tag} {readings} {poses} {100 + step} host 0.5\n"


def lines(*tags, **options):
    return "".join(line(tag, step, **options) for step in range(8) for tag in tags)


@pytest.fixture
def read(tmp_path):
    def call(content, name="run.clf", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(open_log(tmp_path / name, LogSettings(**settings)))

    return call


def test_intel_agrees_with_its_lines(data):
    path = data / "intel/intel.clf.bz2"
    rows = [text.split() for text in bz2.decompress(path.read_bytes()).decode().splitlines() if text[0] == "F"]
    scans = list(open_log(path))
    assert [scan.t for scan in scans] == [float(row[-3]) for row in rows]
    assert [scan.odometry for scan in scans] == [tuple(map(float, row[-6:-3])) for row in rows]
    assert np.array_equal([scan.ranges for scan in scans[::50]], np.array([row[2:182] for row in rows[::50]], "f4"))
    (laser,) = {scan.laser for scan in scans}
    assert np.degrees(laser.bearings[[0, -1]]) == pytest.approx([-90, 89])
    assert (laser.range_max, laser.mount) == (80, (0, 0, 0))
    assert scans[5].ranges.dtype == np.float32 and scans[5].ranges.flags.carray


def test_fr079_has_its_laser_behind_the_base(data):
    assert next(iter(open_log(data / "fr079/fr079.clf.bz2"))).laser.mount == (-0.04, 0, 0)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a.log.GZ", gzip.compress),
        ("a.bz2", bz2.compress),
        ("a.xz", lzma.compress),
        ("crlf.log", lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n\r\n")),
        ("cr.log", lambda text: text.replace(b"\n", b"\r")),
        ("tabs.log", lambda text: text.replace(b" ", b" \t").rstrip()),
    ],
)
def test_ways_to_save_a_log(read, monkeypatch, name, change):
    expected = read(lines("FLASER"))
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 997)
    scans = read(change(lines("FLASER").encode()), name)
    assert [scan[:2] for scan in scans] == [scan[:2] for scan in expected] and len(scans) == 8
    assert np.array_equal(scans[-1].ranges, expected[-1].ranges)


def test_a_scan_under_two_tags_is_given_once_with_its_stated_geometry(read):
    scans = read(lines("FLASER", "ROBOTLASER1"))
    assert [scan.t for scan in scans] == list(range(100, 108))
    laser = scans[3].laser
    assert (*laser.angles[[0, -1]], laser.range_max, *laser.mount) == pytest.approx((-1, 1, 30, 0.2, 0, 0), abs=1e-4)
    assert scans[3].odometry == (0.3, 1.0, 0.15)


def test_only_a_real_rear_laser_is_used(read):
    def with_rear(**options):
        return "".join(line("FLASER", step) + line("RLASER", step, **options) for step in range(8))

    assert len(read(with_rear())) == len(read(with_rear(ranges=np.zeros(181)))) == 8
    real = with_rear(ranges=np.linspace(3, 1, 181), mount=(-0.3, 0, np.pi))
    x, y, yaw = read(real)[1].laser.mount
    assert (x, y, np.cos(yaw)) == pytest.approx((-0.3, 0, -1), abs=1e-4)
    assert len(read(real, scan_topics=["FLASER"], mount=(1, 0, 0))) == 8
    with pytest.raises(InputError, match="one mount cannot serve FLASER and RLASER"):
        read(real, mount=(1, 0, 0))


def test_a_corrected_pose_is_no_mount(read):
    text = "PARAM robot_frontlaser_offset 0.15 nohost 0\n" + lines("FLASER", laser_pose=(0.5, 0.5, 1))
    assert read(text)[0].laser.mount == (0.15, 0, 0)


def test_settings_apply(read):
    scan = read(lines("FLASER"), mount=(1, 2, 0.5), upside_down=True, clock_offset=0.5)[2]
    assert (scan.t, *scan.odometry) == pytest.approx((102, 0.25, 1, 0.125))
    assert (*scan.laser.mount, scan.laser.bearings[0]) == pytest.approx((1, 2, 0.5, 0.5 + np.pi / 2))


def test_settings_apply_to_arrays():
    log = LaserLog.from_arrays([0, 1], [[0, 0, 0], [1, 0, 0]], [[1], [1]], Laser(np.array([0.5])))
    first, last = open_log(log, LogSettings(clock_offset=-0.25, upside_down=True))
    assert (first.odometry[0], last.odometry[0], last.t, last.laser.bearings[0]) == (0, 0.75, 1, -0.5)
    assert first.laser is last.laser


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (lines("FLASER")[:-300], "a.clf", "line 8: the file ends within this line"),
        (lines("FLASER") + "ODOM 1 2", "a.clf", "line 9: the file ends within this line"),
        (lines("FLASER").replace("3.000 ", "", 1), "a.clf", "line 2: its 191 fields"),
        (lines("FLASER").replace("3.000", "3,000", 1), "a.clf", "line 2: '3,000' is not a reading"),
        (lines("FLASER").replace("0.300000 1.000000", "nan 1.0"), "a.clf", "line 4.*finite poses"),
        (lines("FLASER") + "FLASER \n", "a.clf", "line 9"),
        (bz2.compress(lines("FLASER").encode())[:-20], "a.bz2", "cut short"),
        (gzip.compress(lines("FLASER").encode())[:-4], "a.gz", "cut short"),
        (b"plain", "a.xz", "a.xz: "),
        ("t,x\n1,2\n", "a.csv", "no FLASER"),
        (gzip.compress(bytes(2**23)), "a.gz", "bytes in a line.*past the limit"),
    ],
    ids=range(11),
)
def test_faults_are_named(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_decompression_is_limited(read, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_CHUNK_BYTES", 2**20)
    with pytest.raises(InputError, match=r"after decompression.*past the limit"):
        read(bz2.compress(b"# filler\n" * 500_000), "a.bz2")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.clf: No such file"):
        open_log(tmp_path / "gone.clf")


@pytest.mark.parametrize("count", ["-3", "nan", "inf", "1e30", "180", "182"])
@pytest.mark.parametrize("tag", ["FLASER", "ROBOTLASER1"])
def test_a_wrong_count_of_beams_is_named(read, tag, count):
    with pytest.raises(InputError, match=f"line 9: its .* fields do not make a {tag} scan"):
        read(lines(tag) + line(tag, 8).replace(" 181 ", f" {count} ", 1))


def test_beam_counts_may_change_and_an_empty_scan_is_left_out(read):
    scans = read("".join(line("FLASER", step, ranges=np.full(count, 2.0)) for step, count in enumerate([3, 0, 5])))
    assert [(scan.t, scan.ranges.tolist()) for scan in scans] == [(100, [2] * 3), (102, [2] * 5)]
