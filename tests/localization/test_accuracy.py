"""Default settings on real and simulated logs."""

import numpy as np
import pytest
from evo.core import metrics, sync
from evo.tools import file_interface
from lidar_cases import carmen, distance, drive, lidar, run
from scipy.spatial import KDTree

import wayfix
from wayfix.evaluation.accuracy import compare
from wayfix.geometry.se2 import transform
from wayfix.io.tum import read_tum
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, office


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("name", "rmse"), [("intel", 0.032), ("fr079", 0.044)])
def test_carmen_logs_are_accurate_and_honest(data, name, rmse, seed):
    case = carmen(data / name)
    start, reference = np.loadtxt(data / name / "start.txt", delimiter=","), read_tum(data / name / "reference.tum")
    result = run(case.grid, case.scans, start, reference=reference, seed=seed)
    assert result.summary["rmse"] <= rmse
    assert result.summary["max_error"] <= 0.3
    assert np.degrees(result.summary["yaw_rmse"]) <= 0.8
    assert result.summary["tracking"] >= 0.97
    assert result.summary["findings"] == []

    row = {t: index for index, t in enumerate(result.t)}
    covariances = result.covariances[[row[t] for t in result.errors.t], :2, :2]
    offsets = result.errors.offsets[:, :2]
    assert np.mean(np.einsum("ni,nij,nj->n", offsets, np.linalg.inv(covariances), offsets) <= 5.991) >= 0.85
    assert np.sqrt(np.trace(covariances, axis1=1, axis2=2).mean()) < 3 * result.summary["rmse"]


@pytest.mark.parametrize(
    "rmse", [0.063, pytest.param(0.057, marks=pytest.mark.xfail(reason="the goal; it gives 0.060 to 0.062"))]
)
def test_killian(data, rmse):
    case = carmen(data / "killian")
    track = wayfix.Trajectory(np.array([scan.t for scan in case.scans]), case.truth)
    assert compare(track, read_tum(data / "killian/reference.tum")).rmse <= rmse


def test_the_beam_model_is_as_accurate(data):
    case = carmen(data / "fr079")
    result = run(case.grid, case.scans, case.truth[0], reference=data / "fr079/reference.tum", sensor_model="beam")
    assert result.summary["rmse"] <= 0.044


def test_the_error_agrees_with_evo(data, tmp_path):
    case, reference = carmen(data / "intel"), data / "intel/reference.tum"
    result = run(case.grid, case.scans, case.truth[0], reference=reference)
    result.save(tmp_path, report=False)
    ours = file_interface.read_tum_trajectory_file(tmp_path / "trajectory.tum")
    assert ours.check()[0]
    ape = metrics.APE(metrics.PoseRelation.translation_part)
    ape.process_data(sync.associate_trajectories(file_interface.read_tum_trajectory_file(reference), ours))
    assert result.summary["rmse"] == pytest.approx(ape.get_statistic(metrics.StatisticsType.rmse), abs=1e-5)


def test_neato(data):
    folder = data / "neato"
    start = (3.847, -0.061, 2.902)
    result = wayfix.localize(folder / "neato.bag", folder / "ac109_1.yaml", start, reference=folder / "reference.tum")
    assert result.summary["rmse"] <= 0.15
    assert result.summary["tracking"] >= 0.97


def test_turtlebot4_ends_on_walls_in_either_storage(data):
    folder, start = data / "turtlebot4", (6.448, -8.874, 1.715)
    grid = wayfix.load_map(folder / "mac_1st_floor_9_23.yaml")
    sqlite, mcap = (wayfix.localize(folder / f"macfirst_floor_take_2{end}", grid, start) for end in ("", "_mcap"))
    assert sqlite.poses.tobytes() == mcap.poses.tobytes()
    assert np.nanmean(sqlite.run.fit) > 0.955  # it lists its beams against its sweep, and as listed gives 0.93

    ends = []
    for pose, scan in zip(sqlite.poses, wayfix.open_log(folder / "macfirst_floor_take_2"), strict=True):
        laser = scan.laser
        seen = (scan.ranges >= laser.range_min) & (scan.ranges < laser.range_max)
        reach, bearing = scan.ranges[seen], laser.bearings[seen]
        ends.append(transform(pose, laser.mount[0] + reach * np.cos(bearing), laser.mount[1] + reach * np.sin(bearing)))
    gaps, _ = KDTree(np.column_stack(grid.centre_of(*np.nonzero(grid.occupied)))).query(np.hstack(ends).T)
    assert np.mean(gaps <= 0.1) >= 0.95


@pytest.mark.parametrize("sensor_model", ["field", "beam"])
@pytest.mark.parametrize("fov", [180, 359])
def test_simulation_has_no_half_cell_bias(fov, sensor_model):
    case = drive(office(), OFFICE_TOUR, lidar(fov))
    result = run(case.grid, case.scans, case.truth[0], sensor_model=sensor_model)
    assert np.sqrt(np.mean(distance(result, case.truth) ** 2)) <= 0.01
    x, y, _ = (result.poses - case.truth).T
    ahead = x * np.cos(case.truth[:, 2]) + y * np.sin(case.truth[:, 2])
    assert np.abs([x.mean(), y.mean(), ahead.mean()]).max() < 0.005


@pytest.mark.parametrize(
    "settings",
    [
        *({"filter": {"estimate": estimate}} for estimate in ("mean", "median", "density")),
        *({"motion": {"model": model}} for model in ("omnidirectional", "velocity")),
        {"filter": {"every_scan": True, "particles": 300, "beams": 30}},
        {"filter": {"resampling": "multinomial"}},
    ],
    ids=str,
)
def test_each_choice_of_method_tracks(settings):
    case = drive(office(), OFFICE_TOUR[:4])
    assert distance(run(case.grid, case.scans, case.truth[0], settings=settings), case.truth).max() < 0.12


def test_a_turned_map_at_utm_coordinates_loses_nothing():
    far = wayfix.OccupancyGrid(office().cells, 0.05, (512_345.6, 5_412_345.7, 2.0))
    waypoints = np.column_stack(transform(far.origin, *np.transpose(OFFICE_TOUR[:5])))
    case = drive(far, waypoints)
    assert np.sqrt(np.mean(distance(run(far, case.scans, case.truth[0]), case.truth) ** 2)) <= 0.01


def test_a_slow_sweep_is_corrected_for_motion():
    case = drive(office(), OFFICE_TOUR, lidar(359, time_increment=0.1 / 360), speed=1.5, turn_rate=1.5)
    skewed = [scan._replace(velocity=(0, 0, 0)) for scan in case.scans]
    corrected, raw = (distance(run(case.grid, scans, case.truth[0]), case.truth) for scans in (case.scans, skewed))
    assert np.sqrt(np.mean(corrected**2)) < 0.012
    assert np.sqrt(np.mean(raw**2)) > 0.04


def test_two_lasers_both_count():
    """The front one is blind all the way, so the upside-down rear one must carry the filter."""
    grid, truth = office(), follow(OFFICE_TOUR)
    front = lidar(120, reach=0.2, name="front")
    rear = lidar(180, mount=(-0.3, 0.1, 3.0), upside_down=True, name="rear")
    pairs = zip(simulated_log(grid, truth, front), simulated_log(grid, truth, rear), strict=True)
    result = run(grid, [scan for pair in pairs for scan in pair], truth.poses[0])
    assert distance(result, np.repeat(truth.poses, 2, axis=0)).max() < 0.12
    assert result.summary["tracking"] > 0.97


def test_a_ring_of_eight_rangefinders_is_enough():
    case = drive(office(), OFFICE_TOUR, lidar(315, beams=8))
    result = run(case.grid, case.scans, case.truth[0])
    assert np.sqrt(np.mean(distance(result, case.truth) ** 2)) < 0.08
    assert result.summary["lost"] == 0
