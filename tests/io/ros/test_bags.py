"""Bags here are made by rosbags' own serializers, so that wayfix's decoders meet an independent writer."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from wayfix.core.scans import Laser, LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se2 import compose
from wayfix.io import unpacking
from wayfix.io.logs import open_log, read_initial_poses, read_reference
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.writer import BagWriter, write_laser_bag
from wayfix.settings.log import LogSettings

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
WALL_CLOCK = 1778226718
TIMES = [132 + step / 10 for step in range(11)]


class Recording:
    """Messages stamped by a simulator's clock, and recorded by the wall's."""

    def __init__(self, ros1=False):
        self.ros1, self.store, self.records = ros1, ROS1 if ros1 else ROS2, []

    def make(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, t, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(round(t * 1e9), 10**9))
        return self.make("std_msgs/Header", *[7] * self.ros1, stamp, frame)

    def place(self, kind, xyz, rpy):
        turn = self.make("geometry_msgs/Quaternion", *Rotation.from_euler("xyz", rpy).as_quat())
        return self.make(f"geometry_msgs/{kind}", self.make("geometry_msgs/Vector3", *xyz), turn)

    def add(self, topic, t, message):
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        kind = message.__msgtype__
        self.records.append((round(t * 1e9) + WALL_CLOCK * 10**9, topic, kind, bytes(serialize(message, kind))))
        return self

    def tf(self, t, parent, child, xyz=(0, 0, 0), rpy=(0, 0, 0), topic="/tf"):
        edges = [("car", "wheel", (1, 1, 1), (0, 0, 0)), (parent, child, xyz, rpy)]
        stamped = [
            self.make("geometry_msgs/TransformStamped", self.header(t, a), b, self.place("Transform", *pose))
            for a, b, *pose in edges
        ]
        return self.add(topic, t, self.make("tf2_msgs/TFMessage", stamped))

    def static(self, parent, child, xyz=(0, 0, 0), rpy=(0, 0, 0), topic="/tf_static"):
        return self.tf(140, parent, child, xyz, rpy, topic)

    def pose(self, xyz, yaw=0.0):
        return self.make("geometry_msgs/PoseWithCovariance", self.place("Pose", xyz, (0, 0, yaw)), np.zeros(36))

    def drive(self, topic="/tf", frame="odom", child="base_link", speed=1.0):
        zero = self.make("geometry_msgs/Vector3", 0, 0, 0)
        twist = self.make(
            "geometry_msgs/TwistWithCovariance", self.make("geometry_msgs/Twist", zero, zero), np.zeros(36)
        )
        for t in TIMES:
            xyz = (speed * (t - 132), 0, 0)
            if topic.endswith("tf"):
                self.tf(t, frame, child, xyz, topic=topic)
            else:
                self.add(topic, t, self.make("nav_msgs/Odometry", self.header(t, frame), child, self.pose(xyz), twist))
        return self

    def scans(self, topic="/scan", frame="laser", times=(132.55,), ranges=(2, np.inf, np.nan), late=0.0, beam_time=0.0):
        for t in times:
            fields = np.pi / 6, 0, -0.25, beam_time, 0.1, 0.1, 12, np.array(ranges, "f4"), np.ones(len(ranges), "f4")
            self.add(topic, t, self.make("sensor_msgs/LaserScan", self.header(t - late, frame), *fields))
        return self

    def save(self, path, storage="MCAP", compression=None, part=slice(None)):
        if self.ros1:
            writer = rosbag1.Writer(path := path.with_suffix(".bag"))
            writer.chunk_threshold = 1000
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
            if compression:
                writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {}
            for t, topic, kind, data in sorted(self.records, key=lambda record: record[0])[part]:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], t, data)
        return path


def plain(ros1=False):
    return Recording(ros1).drive().static("base_link", "laser", (0.2, 0, 0.3)).scans(times=[*TIMES, 132.55])


def check_plain(path):
    scans = list(open_log(path))
    assert [scan.t for scan in scans] == pytest.approx(sorted([*TIMES, 132.55]), abs=1e-9, rel=0)
    assert [scan.odometry[0] for scan in scans] == pytest.approx([scan.t - 132 for scan in scans])
    (laser,) = {scan.laser for scan in scans}
    assert (*laser.mount, *laser.angles) == pytest.approx((0.2, 0, 0, *(np.pi / 6 - 0.25 * np.arange(3))), abs=1e-6)
    assert np.array_equal(scans[6].ranges, [2, np.inf, np.nan], equal_nan=True) and scans[6].ranges.flags.carray
    assert scans[6].velocity == pytest.approx((1, 0, 0))


@pytest.fixture
def opened(tmp_path_factory):
    return lambda bag, **settings: open_log(bag.save(tmp_path_factory.mktemp("bag") / "run"), LogSettings(**settings))


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("ROS1", kind) for kind in (None, "BZ2", "LZ4")]
    + [(storage, kind) for storage in ("SQLITE3", "MCAP") for kind in (None, "FILE", "MESSAGE")]
    + [("MCAP", "STORAGE")],
)
def test_every_storage_by_header_stamps(tmp_path, storage, compression):
    path = plain(storage == "ROS1").save(tmp_path / "run", storage, compression)
    path = path.rename(path.with_stem("my run é #1?%20"))
    for way in [path, *path.glob("*")]:
        check_plain(way)


@pytest.mark.parametrize("storage", ["ROS1", "SQLITE3", "MCAP"])
def test_a_split_bag_without_metadata(tmp_path, storage):
    (folder := tmp_path / "split").mkdir()
    for number, part in [(2, slice(8)), (9, slice(8, 15)), (10, slice(15, None))]:
        path = plain(storage == "ROS1").save(tmp_path / f"run_{number}", storage, part=part)
        shutil.move(path if path.is_file() else next(path.glob("run*")), folder)
    check_plain(folder)
    shutil.copy(part := next(folder.iterdir()), folder / f"other{part.suffix}")
    with pytest.raises(InputError, match="several bags"):
        open_log(folder)


def test_a_split_bag_by_its_metadata(tmp_path, caplog):
    folder = plain().save(tmp_path / "a", part=slice(9))
    shutil.move(plain().save(tmp_path / "b", part=slice(9, None)) / "b.mcap", folder)
    listing = "rosbag2_bagfile_information: {relative_file_paths: [a/a.mcap, b.mcap], message_count: 30}"
    (folder / "metadata.yaml").write_text(listing)
    check_plain(folder)
    assert "24 of the 30 messages" in caplog.text
    (folder / "b.mcap").unlink()
    with pytest.raises(InputError, match=r"b\.mcap: missing"):
        open_log(folder)


def test_mcap_chunks_that_overlap_in_time_are_merged(tmp_path):
    with BagWriter(tmp_path / "run") as bag:
        for offset in (0.5, 0.0):
            for step in range(30):
                bag.scan("/scan", step + offset, "laser", Laser(np.linspace(0, 1, 30_000)), np.ones(30_000))
    assert [t for _, t, _ in Bag(tmp_path / "run").messages(["/scan"])] == [step / 2 for step in range(60)]


def test_an_mcap_without_its_summary(tmp_path):
    file = plain().save(tmp_path / "run") / "run.mcap"
    whole = file.read_bytes()
    file.write_bytes(whole[: int.from_bytes(whole[-28:-20], "little")] + whole[-37:-28] + bytes(20) + whole[-8:])
    check_plain(file)


def test_a_killed_recorder_leaves_its_messages_in_a_write_ahead_log(tmp_path, caplog):
    live = plain().save(tmp_path / "live", "SQLITE3") / "live.db3"
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 5").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 5; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        killed = shutil.copytree(live.parent, tmp_path / "killed", ignore=shutil.ignore_patterns("*.yaml"))
    before = {path: path.read_bytes() for path in killed.iterdir()}
    check_plain(killed)
    assert "recorder did not finish" in caplog.text
    assert {path: path.read_bytes() for path in killed.iterdir()} == before


@pytest.mark.parametrize("keep", [0, 0.3, 0.7, 0.999])
@pytest.mark.parametrize(("storage", "repair"), [("ROS1", "reindex"), ("SQLITE3", "recover"), ("MCAP", "mcap recover")])
def test_a_truncated_bag_says_how_to_repair_it(tmp_path, storage, repair, keep):
    path = plain(storage == "ROS1").save(tmp_path / "run", storage)
    file = path if path.is_file() else next(path.glob("run*"))
    file.write_bytes(file.read_bytes()[: int(keep * file.stat().st_size)])
    with pytest.raises(InputError, match=f"cut short.*{repair}"):
        list(open_log(path))


@pytest.mark.parametrize(("storage", "compression"), [("ROS1", "BZ2"), ("SQLITE3", "MESSAGE"), ("MCAP", "STORAGE")])
def test_damage_anywhere_is_read_or_refused_in_one_line(tmp_path, storage, compression):
    path = plain(storage == "ROS1").save(tmp_path / "run", storage, compression)
    file = path if path.is_file() else next(path.glob("run*"))
    whole, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for at in rng.choice(np.flatnonzero(np.frombuffer(whole, np.uint8) > 32), 60):
        file.write_bytes(whole[:at] + rng.bytes(4) + whole[at + 4 :])
        try:
            list(open_log(file))
        except InputError as refusal:
            refused += 1
            assert "\n" not in str(refusal)
    assert refused


@pytest.mark.parametrize(
    ("storage", "compression"), [("ROS1", "BZ2"), ("ROS1", "LZ4"), ("SQLITE3", "MESSAGE"), ("MCAP", "STORAGE")]
)
def test_decompression_is_limited(tmp_path, monkeypatch, storage, compression):
    path = (
        plain(storage == "ROS1").scans(times=[132.9], ranges=np.ones(5000)).save(tmp_path / "a", storage, compression)
    )
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 100)
    assert len(list(open_log(path))) == 13
    monkeypatch.setattr(unpacking, "MAX_CHUNK_BYTES", 10_000)
    with pytest.raises(InputError, match="past the limit"):
        list(open_log(path))


def test_an_upside_down_laser_is_not_mirrored(opened):
    log = opened(Recording().drive().static("base_link", "laser", (0.2, 0, 0), (np.pi, 0, 0)).scans())
    (scan,) = log
    end = np.add(scan.laser.mount[:2], 2 * np.array([np.cos(scan.laser.bearings[0]), np.sin(scan.laser.bearings[0])]))
    assert end == pytest.approx([1.932051, -1], abs=1e-6)
    assert "upside down" in log.choices["mount"]


@pytest.mark.parametrize("ros1", [False, True])
def test_mounts_compose_in_space(opened, ros1):
    first = (0.3, 0.9, 0.4)
    second = (Rotation.from_euler("xyz", first).inv() * Rotation.from_euler("xyz", (np.pi, 0, 0.7))).as_euler("xyz")
    bag = Recording(ros1).drive(frame="/odom", child="/base_link").scans(frame="/laser")
    (scan,) = opened(bag.static("base_link", "mast", (1, 2, 3), first).tf(131, "mast", "laser", (1, 0.5, 2), second))
    a, b = Rotation.from_euler("xyz", first), Rotation.from_euler("xyz", second)
    beams = (a * b).apply([[np.cos(angle), np.sin(angle), 0] for angle in scan.laser.angles])
    assert scan.laser.mount[:2] == pytest.approx(np.add((1, 2, 3), a.apply((1, 0.5, 2)))[:2])
    assert np.exp(1j * scan.laser.bearings) == pytest.approx(beams[:, 0] + 1j * beams[:, 1])


@pytest.mark.parametrize("topic", ["/tf", "/wheel/odometry"])
def test_frames_between_odometry_and_the_base(opened, topic):
    bag = Recording().drive(topic, child="tracker")
    if topic == "/tf":
        bag.static("tracker", "base_link", (0, 0.3, 0), (0, 0, -np.pi / 2))
    else:
        bag.static("base_link", "tracker", (0.3, 0, 0), (0, 0, np.pi / 2))
    bag.static("base_link", "laser", (0.2, 0, 0)).scans()
    (scan,) = opened(bag)
    assert (*scan.odometry, *scan.laser.mount) == pytest.approx((0.55, 0.3, -np.pi / 2, 0.2, 0, 0))
    (scan,) = opened(bag, base_frame="laser")
    assert (*scan.odometry, *scan.laser.mount) == pytest.approx((0.55, 0.1, -np.pi / 2, 0, 0, 0))


def test_a_laser_that_moves_on_the_base(opened):
    bag = Recording().drive().tf(132, "base_link", "laser").tf(132.5, "base_link", "laser", rpy=(0, 0, 1))
    assert [scan.laser.mount[2] for scan in opened(bag.scans(times=[132.2, 132.7]))] == pytest.approx([0, 1])


def test_a_mount_published_late(opened):
    bag = Recording().drive().scans().tf(200, "base_link", "laser", (0.2, 0, 0))
    for t in range(134, 190, 4):
        bag.tf(t, "map", "odom")
    assert [scan.laser.mount for scan in opened(bag)] == [(0.2, 0, 0)]


def test_two_lasers_but_no_copy_merger_or_upright_one(opened):
    bag = Recording().drive().static("base_link", "laser", (0.2, 0, 0)).scans("/front/scan")
    bag.static("base_link", "rear", (-0.2, 0, 0), (0, 0, np.pi)).scans("/rear/scan", "rear", [132.6])
    bag.static("base_link", "wall", rpy=(0, np.pi / 2, 0)).scans("/wall_scan", "wall")
    bag.scans("/front/scan_filtered").scans("/merged", "base_link").scans("/loose", "nowhere")
    log = opened(bag)
    assert [(scan.laser.name, scan.laser.mount[0]) for scan in log] == [("/front/scan", 0.2), ("/rear/scan", -0.2)]
    assert (log.count, log.choices["left out"].count(", as ")) == (2, 4)
    assert [scan.laser.name for scan in opened(bag, scan_topics=["rear/scan"])] == ["/rear/scan"]


@pytest.mark.parametrize("shared_tf", [False, True])
def test_two_robots_stay_apart(opened, shared_tf):
    bag = Recording()
    for name, speed in [("one", 1), ("two", 2)]:
        tf, frame = ("", f"{name}/") if shared_tf else (f"/{name}", "")
        bag.drive(f"{tf}/tf", f"{frame}odom", f"{frame}base_link", speed).scans(f"/{name}/scan", f"{frame}laser")
        bag.static(f"{frame}base_link", f"{frame}laser", (speed, 0, 0), topic=f"{tf}/tf_static")
        bag.tf(132, "map", f"{frame}odom", topic=f"{tf}/tf")
    assert [(scan.odometry[0], scan.laser.mount[0]) for scan in opened(bag)] == [pytest.approx((0.55, 1))]
    (scan,) = opened(bag, scan_topics=["/two/scan"])
    assert (scan.odometry[0], scan.laser.mount[0]) == pytest.approx((1.1, 2))


def test_the_source_of_odometry(opened):
    bag = Recording().drive("/odom", speed=2).drive("/gt", speed=3).static("base_link", "laser").scans()
    assert next(iter(opened(bag))).odometry[0] == pytest.approx(1.1)
    bag.drive().tf(132.56, "odom", "base_link", (np.nan, 0, 0))
    assert next(iter(opened(bag))).odometry[0] == pytest.approx(0.55)
    assert next(iter(opened(bag, odometry_topic="odom"))).odometry[0] == pytest.approx(1.1)
    (scan,) = opened(bag, clock_offset=0.2)
    assert (scan.t, scan.odometry[0]) == pytest.approx((132.55, 0.75))


@pytest.mark.parametrize("topic", ["/tf", "/odom"])
def test_a_mount_that_tf_does_not_give(opened, topic):
    bag = Recording().drive(topic).scans()
    with pytest.raises(InputError, match=r"does not give the laser's mount.*to laser.*--mount"):
        opened(bag)
    (scan,) = opened(bag, mount=(1, 0, 2), upside_down=True)
    assert (scan.odometry[0], *scan.laser.mount, scan.laser.upside_down) == pytest.approx((0.55, 1, 0, 2, True))


def test_beam_counts_vary_and_beam_times_jitter(opened):
    bag = Recording().drive().static("base_link", "laser")
    for t, beams, beam_time in zip(TIMES, [3, 4, 3, 0, 3], [0.01, 0.01, 0.0101, 0.01, 0.1], strict=False):
        bag.scans(times=[t], ranges=np.ones(beams), beam_time=beam_time)
    scans = list(opened(bag))
    assert [len(scan.laser.angles) for scan in scans] == [len(scan.ranges) for scan in scans] == [3, 4, 3, 1, 3]
    assert scans[0].laser is scans[2].laser and np.isnan(scans[3].ranges).all()
    assert (scans[0].laser.time_increment, scans[4].laser.time_increment) == pytest.approx((0.01, 0))


@pytest.mark.parametrize(
    ("bag", "settings", "message"),
    [
        (Recording().drive("/odom"), {}, r"no LaserScan messages; it has /odom \(Odometry\)"),
        (Recording().scans(), {"odometry_frame": "odom"}, r"no odometry.*--odom-frame.*it has /scan \(LaserScan\)"),
        (plain(), {"scan_topics": ["/scna"]}, "did you mean /scan"),
        (plain(), {"odometry_topic": "/scan"}, "/scan is not a topic with Odometry"),
        (plain(), {"base_frame": "base_lnk"}, "did you mean base_link"),
        (Recording().drive().static("base_link", "laser", rpy=(1.5, 0, 0)).scans(), {}, "tilted"),
        (Recording().drive().static("base_link", "laser").scans(late=100), {}, "clock_offset to about 99.95"),
    ],
)
def test_faults_name_a_way_out(opened, bag, settings, message):
    with pytest.raises(InputError, match=message):
        opened(bag, **settings)


@pytest.mark.parametrize("ros1", [False, True])
def test_references_and_the_clicked_start(tmp_path, ros1):
    bag = plain(ros1).drive("/truth", "map", speed=2).tf(132.45, "map", "odom", (5, 6, 0), (0, 0, np.pi / 2))
    for topic, t, stamp in [("/amcl_pose", 132.3, 132.2), ("/initialpose", 132.35, 0)]:
        fields = bag.header(stamp, "map"), bag.pose((1, 2, 0), 3)
        bag.add(topic, t, bag.make("geometry_msgs/PoseWithCovarianceStamped", *fields))
    path = bag.save(tmp_path / "run")
    track = read_reference("/tf", path)
    assert track.t == pytest.approx(TIMES[5:])
    assert track.poses == pytest.approx(np.array([(5, 6 + t - 132, np.pi / 2) for t in TIMES[5:]]))
    assert read_reference("truth", path).at(np.array([132.55]))[0] == pytest.approx([1.1, 0, 0])
    track = read_reference("/amcl_pose", path)
    assert (*track.t, *track.poses[0]) == pytest.approx((132.2, 1, 2, 3))
    t, pose, _ = read_initial_poses(path)[0]
    assert (t, *pose) == pytest.approx((132.3, 1, 2, 3))
    with pytest.raises(InputError, match="did you mean /amcl_pose"):
        read_reference("/amcl_pos", path)


def test_no_recorded_localizer_and_no_click(tmp_path):
    path = plain().save(tmp_path / "run")
    with pytest.raises(InputError, match="does not place base_link in a map frame"):
        read_reference("/tf", path)
    with pytest.raises(InputError, match="no pose on /initialpose"):
        read_initial_poses(path)


def test_turtlebot4_is_the_same_in_both_storages(data):
    a, b = (list(open_log(data / f"turtlebot4/macfirst_floor_take_2{end}")) for end in ("", "_mcap"))
    assert len(a) == 357 and a[0].laser.mount[2] == pytest.approx(np.pi / 2, abs=1e-3)
    described = [[(*s[:2], s.velocity, s.ranges.tobytes(), s.laser.time_increment) for s in log] for log in (a, b)]
    assert described[0] == described[1]


def test_neato_agrees_with_rosbags(data):
    path = data / "neato/neato.bag"
    scans = list(log := open_log(path))

    def messages(topic):
        with AnyReader([path]) as reader:
            for connection, _, raw in reader.messages([c for c in reader.connections if c.topic == topic]):
                message = reader.deserialize(raw, connection.msgtype)
                yield message.header.stamp.sec + message.header.stamp.nanosec / 1e9, message

    theirs = list(messages("/scan"))
    assert log.choices["scans"] == "/scan" and np.cos(scans[0].laser.mount[2]) == pytest.approx(-1)
    assert [scan.t for scan in scans] == [t for t, _ in theirs]
    assert np.array_equal([scan.ranges for scan in scans], [message.ranges for _, message in theirs])
    t, x = np.array([(t, message.pose.pose.position.x) for t, message in messages("/odom")]).T
    assert [scan.odometry[0] for scan in scans] == pytest.approx(np.interp([scan.t for scan in scans], t, x), abs=1e-4)
    recorded, file = read_reference("/map_pose", path), read_reference(data / "neato/reference.tum")
    assert recorded.poses == pytest.approx(file.poses, abs=1e-5)


def test_a_written_bag_reads_back_here_and_in_rosbags(tmp_path):
    even = Laser(np.linspace(1, -1, 9), 12, 0.25, (0.2, 0.1, 0.5), True, 0.001, "front")
    uneven = Laser(np.array([0.3, -1.234, 0.31, 2.0]), 4, 0, (-0.2, 0, 3), False, 0.002, "sonars")
    rng, pose, scans = np.random.default_rng(0), (0.0, 0.0, 3.0), []
    for step in range(20):
        laser, pose = (even, uneven)[step % 2], compose(pose, (0.05, 0.0, 0.02))
        scans.append(Scan(1.7e9 + step / 10, pose, rng.random(len(laser.angles), "f4"), laser, (0.5, 0, 0.2)))
    truth = Trajectory(np.array([scan.t for scan in scans]), rng.random((20, 3)))
    write_laser_bag(path := tmp_path / "run", LaserLog(lambda: iter(scans)), truth)
    for ours, back in zip(scans, open_log(path), strict=True):
        assert back.t == ours.t and np.array_equal(back.ranges, ours.ranges)
        assert back.odometry == pytest.approx(ours.odometry)
        assert back.laser.bearings == pytest.approx(ours.laser.bearings, abs=1e-6)
        assert back.laser.time_increment == pytest.approx(ours.laser.time_increment)
    assert read_reference("/ground_truth", path).poses == pytest.approx(truth.poses)
    with AnyReader([path]) as reader:
        last = {each.topic: reader.deserialize(raw, each.msgtype) for each, _, raw in reader.messages()}
    assert (last["/odom"].pose.pose.position.x, last["/odom"].twist.twist.angular.z) == (pose[0], 0.2)
    assert [each.child_frame_id for each in last["/tf_static"].transforms] == ["laser", "laser_2"]
    sonars = last["/scan_2"]
    seen = sonars.angle_min + sonars.angle_increment * np.flatnonzero(np.isfinite(sonars.ranges))
    assert seen == pytest.approx(np.sort(uneven.angles), abs=0.003)
    with pytest.raises(InputError, match="exists already"):
        write_laser_bag(path, LaserLog(lambda: iter(scans)))
    twins = scans[1]._replace(laser=replace(uneven, angles=np.array([0.0, 0, 1, 3])))
    with pytest.raises(InputError, match="too close together"):
        write_laser_bag(tmp_path / "twins", LaserLog(lambda: iter([twins])))


def rewritten_mcap(source, target, profile="ros2", odd_encoding=None, **options):
    """The same messages, as the `mcap` library writes them with these options."""
    with source.open("rb") as before, target.open("wb") as after:
        writer, channels = McapWriter(after, chunk_size=2000, **options), {}
        writer.start(profile)
        if odd_encoding:
            schema = writer.register_schema("pkg/action/Go_FeedbackMessage", odd_encoding, b"")
            odd = writer.register_channel("/go/_action/feedback", "json" if "json" in odd_encoding else "cdr", schema)
            writer.add_message(odd, 1, b"{}", 1)
        for schema, channel, message in make_reader(before).iter_messages():
            if channel.id not in channels:
                described = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", described)
            writer.add_message(channels[channel.id], message.log_time, message.data, message.publish_time)
        writer.finish()
    return target


@pytest.mark.parametrize(
    "options",
    [
        {"odd_encoding": "unknown"},
        {"odd_encoding": "jsonschema"},
        {"profile": ""},
        {"repeat_schemas": False},
        {"repeat_channels": False, "repeat_schemas": False},
        {"use_statistics": False, "index_types": IndexType.CHUNK},
        {"use_statistics": False, "index_types": IndexType.NONE, "use_summary_offsets": False},
        {"use_chunking": False},
        {"compression": CompressionType.LZ4},
    ],
    ids=str,
)
def test_every_lawful_mcap_layout_is_read(tmp_path, options):
    check_plain(rewritten_mcap(plain().save(tmp_path / "run") / "run.mcap", tmp_path / "other.mcap", **options))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_bag_whose_last_part_is_empty(tmp_path, caplog, storage):
    folder = plain().save(tmp_path / "run_0", storage)
    (folder / "metadata.yaml").unlink()
    (empty := folder / f"run_1{next(folder.iterdir()).suffix}").touch()
    check_plain(folder)
    assert f"{empty}: this part of the bag is empty" in caplog.text


def test_each_click_holds_in_its_frame_at_its_time_with_its_covariance(tmp_path, caplog):
    bag = plain().static("world", "map", (10, 0, 0), (0, 0, np.pi / 2))
    for t, stamp, frame in [(132.15, 0, "map"), (132.75, 132.4, "world"), (132.85, 0, "moon")]:
        pose = bag.pose((10, 2, 0), np.pi / 2)
        pose.covariance[[0, 7, 35]] = 4, 1, 0.5
        bag.add("/initialpose", t, bag.make("geometry_msgs/PoseWithCovarianceStamped", bag.header(stamp, frame), pose))
    first, second = read_initial_poses(bag.save(tmp_path / "run"))
    assert (first.t, *first.pose, *first.covariance.diagonal()) == pytest.approx((132.1, 10, 2, np.pi / 2, 4, 1, 0.5))
    assert (second.t, *second.pose, *second.covariance.diagonal()) == pytest.approx((132.4, 2, 0, 0, 1, 4, 0.5))
    assert "does not join its frame moon" in caplog.text


def test_lasers_that_share_a_topic_keep_their_own_mounts(opened, caplog):
    bag = Recording().drive().static("base_link", "front", (0.3, 0, 0)).static("base_link", "rear", (-0.3, 0, 0))
    for frame, times in ("front", TIMES[::2]), ("rear", TIMES[1::2]), ("unknown", [132.55]):
        bag.scans(frame=frame, times=times)
    scans = list(opened(bag))
    assert [scan.laser.mount[0] for scan in scans] == pytest.approx([0.3, -0.3] * 5 + [0.3])
    assert len({scan.laser.name for scan in scans}) == 2
    assert "frame unknown are left out" in caplog.text


def test_a_bag_of_scans_alone_has_no_odometry(opened):
    log = opened(Recording().scans(times=TIMES))
    assert np.isnan([scan.odometry for scan in log]).all()
    assert len(list(log)) == len(TIMES)
    assert log.choices["odometry"].startswith("none")


def test_limits_on_ranges_narrow_the_lasers_own(opened):
    (scan, *_) = opened(plain(), range_min=0.5, range_max=50)
    assert (scan.laser.range_min, scan.laser.range_max) == (0.5, 12)


@pytest.mark.parametrize(
    "names",
    [
        ["run_2024-03-14-10-00-00_0", "run_2024-03-14-10-05-00_1", "run_2024-03-15-09-00-00_0"],
        ["run", "run_1"],
    ],
)
def test_two_recordings_in_one_folder_are_not_joined(tmp_path, names):
    for name in names:
        plain(ros1=True).save(tmp_path / name)
    with pytest.raises(InputError, match="several bags"):
        Bag(tmp_path)


@pytest.mark.parametrize(("start", "warning"), [(133.1, ""), (733, "600 s after"), (33, "100 s before")])
def test_parts_that_do_not_meet_in_time_are_named(tmp_path, caplog, start, warning):
    Recording(ros1=True).scans(times=TIMES).save(tmp_path / "run_2024-03-14-10-00-00_0")
    Recording(ros1=True).scans(times=[start]).save(tmp_path / "run_2024-03-14-10-05-00_1")
    assert Bag(tmp_path).topics["/scan"].messages == 12
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_a_click_among_scans_with_no_stamps_holds_at_the_newest(tmp_path):
    bag = Recording()
    for t in TIMES:
        bag.scans(times=[t], late=t)
    click = bag.make("geometry_msgs/PoseWithCovarianceStamped", bag.header(0, "map"), bag.pose((1, 2, 0)))
    path = bag.add("/initialpose", 132.35, click).save(tmp_path / "run")
    assert read_initial_poses(path)[0].t == list(open_log(path))[3].t


@pytest.mark.parametrize("topic", ["/odometry/gps", "/navsat/odom", "/odometry/filtered/global", "/mocap/odom"])
def test_poses_from_outside_the_robot_are_odometry_only_if_named(opened, topic):
    bag = Recording().drive(topic).static("base_link", "laser").scans()
    assert opened(bag).choices["odometry"].startswith("none")
    assert opened(bag, odometry_topic=topic).choices["odometry"].startswith(topic)
