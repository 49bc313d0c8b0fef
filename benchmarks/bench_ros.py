"""The ROS nodes in processes of their own, against a real rclpy: latency, CPU, memory and heartbeats.

It needs the venv of `.ci/ros/install jazzy .venv/ros`, or another's Python in ROS_PYTHON, and runs in a network with
only loopback. `bench_ros.py MINUTES` sets the length of the memory test.
"""

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import DATA, SHARED, Row, show

ROOT = Path(__file__).resolve().parents[1]
SECONDS, SCAN_RATE, TF_RATE, BEAMS = 40, 40, 100, 1081


def intel_drive():
    """Four simulated stretches on the Intel Research Lab's map, with a kidnapping between each two."""
    from lidar_cases import Case, kidnapped, lidar

    import wayfix
    from wayfix.io.tum import read_tum
    from wayfix.sim.robot import simulated_log

    grid, reference = wayfix.load_map(DATA / "intel/map.yaml"), read_tum(DATA / "intel/reference.tum").sorted()
    path = np.column_stack([reference.poses[:, :2], np.unwrap(reference.poses[:, 2])])
    count, case = SECONDS * SCAN_RATE // 4, None
    for first in (30, 250, 450, 700):
        rows = first + np.arange(count) / SCAN_RATE * 0.8  # about half a metre a second
        poses = np.column_stack([np.interp(rows, np.arange(len(path)), column) for column in path.T])
        truth = wayfix.Trajectory(np.arange(count) / SCAN_RATE, poses)
        scans = list(simulated_log(grid, truth, lidar(beams=BEAMS, reach=30.0), seed=first))
        if case:
            both = Case(grid, case.scans + scans, np.vstack([case.truth, poses]))
            case = kidnapped(both, slice(len(case.scans)), slice(len(case.scans), None))
        else:
            case = Case(grid, scans, poses)
    return case


def messages(case, start):
    """Each message's time, topic and bytes. A scan comes 5 ms after its stamp, so half of them wait for tf."""
    from wayfix.geometry.se3 import in_space
    from wayfix.io.ros import packing
    from wayfix.io.ros.messages import StampedTransform

    stamps, odometry = np.arange(len(case.scans)) / SCAN_RATE, np.array([scan.odometry for scan in case.scans])
    odometry[:, 2] = np.unwrap(odometry[:, 2])
    ticks = np.arange(SECONDS * TF_RATE) / TF_RATE + 0.002
    poses = np.column_stack([np.interp(ticks, stamps, column) for column in odometry.T]).tolist()
    sent = [
        (t, "tf", packing.transforms([StampedTransform(start + t, "odom", "base_footprint", in_space(pose))]))
        for t, pose in zip(ticks.tolist(), poses, strict=True)
    ]
    sent += [
        (t + 0.005, "scan", packing.scan(packing.nanoseconds(start + t), scan.laser.name, scan.laser, scan.ranges))
        for t, scan in zip(stamps.tolist(), case.scans, strict=True)
    ]
    return sorted(sent)


def quiet_listener(peer, kind, topic):
    """A function that takes a topic's new messages, each with the time at which the node published it."""
    held = peer.node.create_subscription(kind, topic, lambda _: None, 10_000, raw=True)

    def take():
        while found := held.handle.take_message(kind, True):
            yield found[1]["source_timestamp"] / 1e9, found[0]

    return take


def in_real_time(peer, sent, between=lambda: None):
    """The wall time at which each message went, and the node's share of a core meanwhile."""
    import psutil

    process, went = psutil.Process(peer.process.pid), []
    began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    for t, topic, data in sent:
        between()
        time.sleep(max(began + t - time.perf_counter(), 0))
        went.append(time.time())
        peer.send(topic, data)
    return np.array(went), (sum(process.cpu_times()[:2]) - cpu) / (time.perf_counter() - began)


def megabytes(peer, field="VmRSS"):
    lines = Path(f"/proc/{peer.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def localize_rows(minutes):
    from bond.msg import Status
    from ros_peer import Nav2
    from std_msgs.msg import Float32
    from tf2_msgs.msg import TFMessage

    from wayfix.io.ros import packing
    from wayfix.io.ros.messages import decoder

    case, start = intel_drive(), 1000.0
    sent, size = messages(case, start), f"{BEAMS} beams at {SCAN_RATE} Hz, tf at {TF_RATE} Hz"
    with Nav2("bench") as robot:
        robot.bring_up(case.grid)
        robot.mount(case.scans[0].laser)
        robot.fall_silent()
        tf, bond = quiet_listener(robot, TFMessage, "tf"), quiet_listener(robot, Status, "bond")
        confidence = quiet_listener(robot, Float32, "amcl/confidence")
        robot.idle(1)
        heard = []
        went, share = in_real_time(robot, sent, lambda: heard.extend(tf()))
        robot.idle(0.2)
        times, is_scan = np.array([t for t, _, _ in sent]), np.array([topic == "scan" for _, topic, _ in sent])
        stamps = times[is_scan] - 0.005
        last_input = np.maximum(went[is_scan], went[~is_scan][np.searchsorted(times[~is_scan], stamps)])
        decode = decoder("TFMessage")
        found = [(at, one.t - 1 - start) for at, data in [*heard, *tf()] if (one := decode(data)[0]).parent == "map"]
        waits = np.array([at - last_input[round(t * SCAN_RATE)] for at, t in found])
        # Until a place is believed there is no transform, so those scans are timed to their confidence.
        unplaced = round(found[0][1] * SCAN_RATE)
        waits = np.append(waits, np.array([at for at, _ in confidence()][:unplaced]) - last_input[:unplaced])
        note = f"{len(waits)} of {len(stamps)} scans; a first search and three kidnappings"
        yield Row("last input to transform, median", "node", size, np.median(waits), "budget", 2e-3, 1, note=note)
        tail, note = np.percentile(waits, 99.9), f"99%: {np.percentile(waits, 99) * 1e3:.1f} ms"
        yield Row("the same, 99.9%", "node", size, tail, "budget", 20e-3, 1, note=note)
        yield Row("CPU for each second", "node", size, share, "budget", 0.08, 1, megabytes(robot, "VmHWM"))
        robot.send_map(large(case.grid))
        robot.until(lambda: robot.log.count("A map of") == 2)
        robot.idle(0.3)
        gap = np.diff([at for at, _ in bond()]).max()
        yield Row("longest gap in heartbeats", "node", "that run, then a 200 × 200 m map", gap, "budget", 0.5, 1)

    with Nav2("soak") as robot:
        robot.bring_up(case.grid)
        robot.mount(case.scans[0].laser)
        robot.fall_silent()
        confidence, memory, began = quiet_listener(robot, Float32, "amcl/confidence"), [], time.perf_counter()
        robot.idle(1)
        for lap in range(round(minutes * 60 / SECONDS)):
            owed = 0
            for _, topic, data in sent:
                offset = 8 if topic == "tf" else 4
                seconds = packing.stamp_of(data[:4] + data[offset:]) // 10**9 + lap * SECONDS
                robot.send(topic, data[:offset] + seconds.to_bytes(4, "little") + data[offset + 4 :])
                owed, patience = owed + (topic == "scan"), time.perf_counter() + 1
                while (owed := owed - len(list(confidence()))) > 4 and time.perf_counter() < patience:
                    time.sleep(2e-4)
                owed = min(owed, 4)
            memory.append(megabytes(robot))
        note = f"{memory[len(memory) // 4]:.1f} MB after a quarter of them, {memory[-1]:.1f} at the end"
        seconds, peak = time.perf_counter() - began, megabytes(robot, "VmHWM")
        yield Row("messages as fast as it takes them", "node", f"{minutes:g} minutes", seconds, peak_mb=peak, note=note)


def fuse_rows():
    from nav_msgs.msg import Odometry
    from ros_peer import Vehicle, as_messages, highway

    from wayfix.io.ros import packing

    recorded = as_messages(**highway(DATA / "highway"))
    start = recorded[0][0]
    sent = [(t - start, topic, data) for t, topic, data in recorded if t - start < SECONDS / 2]
    with Vehicle("car") as car:
        car.matched("imu", "odom", "gps/fix")
        car.fall_silent()
        track = quiet_listener(car, Odometry, "odometry/filtered")
        car.idle(1)
        went, share = in_real_time(car, sent)
        times = [t for t, _, _ in sent]
        ages = [at - np.interp(packing.stamp_of(data) / 1e9 - start, times, went) for at, data in track()]
        size = f"highway's first {SECONDS / 2:g} s, {len(sent) / times[-1]:.0f} readings a second"
        yield Row(
            "fuse: newest reading to odometry, median", "node", size, np.median(ages), note=f"{len(ages)} outputs"
        )
        yield Row("fuse: CPU for each second", "node", size, share, peak_mb=megabytes(car, "VmHWM"))


def large(grid):
    import wayfix

    side = round(200 / grid.resolution)
    copies = [-(-side // length) for length in grid.cells.shape]
    return wayfix.OccupancyGrid(np.tile(grid.cells, copies)[:side, :side], grid.resolution, grid.origin)


def rows():
    yield from localize_rows(float(sys.argv[1]) if sys.argv[1:] else 8)
    yield from fuse_rows()


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tests"))
    python = Path(os.environ.get("ROS_PYTHON", ROOT / ".venv/ros/bin/python"))
    if os.environ.get("BENCH_ROS_ISOLATED") and find_spec("rclpy"):
        show(rows())
    elif python.exists() and not os.environ.get("BENCH_ROS_ISOLATED"):
        isolated = SHARED / "ros/isolated"
        os.execve(isolated, [isolated, python, *sys.argv], os.environ | {"BENCH_ROS_ISOLATED": "1"})
    else:
        print("Skipped: it needs `.ci/ros/install jazzy .venv/ros`.")
