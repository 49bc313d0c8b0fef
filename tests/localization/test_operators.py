"""What an operator can give and change: starts, searches, maps and references."""

import numpy as np
import pytest
from lidar_cases import as_log, distance, drive, lidar, office_tour, run

import wayfix
from wayfix.core.scans import GivenPose
from wayfix.geometry.se2 import compose
from wayfix.jobs.replay import replay
from wayfix.sim.world import draw_world


def steps(localizer, scans):
    return [localizer.step(*scan) for scan in scans]


def miss(estimate, pose):
    return np.hypot(*np.subtract(estimate.pose, pose)[:2])


def test_a_late_click_and_its_correction_each_apply_at_their_time():
    case = office_tour()
    given = [GivenPose(case.scans[100].t, (19.0, 4.0, 1.0), None), GivenPose(case.scans[120].t, case.truth[120], None)]
    settings = wayfix.Settings(filter={"recovery": False})
    result = replay(as_log(case.scans[:200]), case.grid, settings, 1, given)
    error = distance(result, case.truth[:200])
    assert error[20:100].max() < 0.1 < 5 < error[100:120].min()
    assert error[120:].max() < 0.1
    assert result.confidence[101:120].max() < 0.9 < result.confidence[130:].min()


def test_a_resets_covariance_is_in_the_maps_frame():
    case = office_tour()
    turned = wayfix.OccupancyGrid(case.grid.cells, 0.05, (0, 0, np.pi / 2))
    localizer, scan = wayfix.Localizer(turned), case.scans[0]
    localizer.reset(compose(turned.origin, case.truth[0]), np.diag([4, 0.01, 0.01]))
    blind = localizer.step(*scan._replace(ranges=np.full_like(scan.ranges, np.inf)))
    assert blind.covariance.diagonal() == pytest.approx([4, 0.01, 0.01], abs=0.002)
    for bad in np.eye(2), -np.eye(3), np.full((3, 3), np.nan), "wide":
        with pytest.raises(wayfix.InputError, match="covariance"):
            localizer.reset(blind.pose, bad)


def test_searching_again_forgets_a_wrong_place():
    case = office_tour()
    localizer = wayfix.Localizer(case.grid, start=(19.0, 4.0, 1.0), settings={"filter": {"recovery": False}})
    assert miss(steps(localizer, case.scans[:20])[-1], case.truth[19]) > 5
    localizer.search()
    assert miss(steps(localizer, case.scans[20:60])[-1], case.truth[59]) < 0.1


@pytest.mark.parametrize(("origin", "keep_pose"), [((0, 0, 0), True), ((30, -7, 1), True), ((2, 0, 0), False)])
def test_a_new_map_while_it_runs(origin, keep_pose):
    case = office_tour()
    localizer = wayfix.Localizer(case.grid, start=case.truth[0])
    steps(localizer, case.scans[:100])
    localizer.set_map(wayfix.OccupancyGrid(case.grid.cells, 0.05, origin), keep_pose)
    after = steps(localizer, case.scans[100:200])
    assert miss(after[-1], compose(origin, case.truth[199])) < 0.05
    assert after[-1].status == "tracking"
    assert any(origin) or {estimate.status for estimate in after} == {"tracking"}


def test_a_reference_in_another_frame_is_named_and_can_be_aligned():
    case, frame = office_tour(), (3.0, -2.0, 0.4)
    t = np.array([scan.t for scan in case.scans])
    reference = wayfix.Trajectory(t, np.column_stack(compose(frame, case.truth.T)))
    plain, aligned = (run(case.grid, case.scans, case.truth[0], reference=reference, align=on) for on in (False, True))
    assert plain.summary["rmse"] > 1
    assert "--align" in "".join(plain.lines())
    assert aligned.summary["rmse"] < 0.01
    assert aligned.summary["yaw_rmse"] < 0.005


def test_the_bags_own_map_serves(command, tmp_path):
    case = office_tour()
    first = run(case.grid, case.scans[:100], case.truth[0], write_bag=True)
    first.save(tmp_path / "first", report=False)
    again = wayfix.localize(tmp_path / "first/replay", start=case.truth[0])
    assert np.array_equal(again.map.cells, case.grid.cells)
    assert again.map.resolution == case.grid.resolution
    assert distance(again, case.truth[:100]).max() < 0.05
    assert "this is a bag" in command("localize", tmp_path / "first/replay", "--map", tmp_path / "first/replay").err


def test_a_real_bag_of_scans_alone_opens(data):
    (bag,) = (data / "scan-only").glob("*.bag")
    assert len(list(wayfix.open_log(bag))) == 449


def test_a_new_map_keeps_the_covariance_and_a_refused_one_changes_nothing():
    case = drive(draw_world((120, 2.4), []), [(20, 1.2), (40, 1.2)], lidar(reach=6.0), speed=1.0)
    steady, reloaded = (wayfix.Localizer(case.grid, start=case.truth[0]) for _ in range(2))
    for first in range(0, 200, 20):
        reloaded.set_map(case.grid)
        ours, theirs = (steps(one, case.scans[first : first + 20])[-1] for one in (reloaded, steady))
    assert ours.covariance[0, 0] == pytest.approx(theirs.covariance[0, 0], rel=0.2)
    assert miss(ours, theirs.pose) < 0.1
    with pytest.raises(wayfix.InputError):
        reloaded.set_map(wayfix.OccupancyGrid(np.zeros((9, 9)), 0.05))
    assert reloaded.map is case.grid


def test_a_click_off_the_map_is_left_out(caplog):
    case = office_tour()
    given = [GivenPose(0.0, (99.0, 0.0, 0.0), None), GivenPose(case.scans[20].t, case.truth[20], None)]
    result = replay(as_log(case.scans[:50]), case.grid, wayfix.Settings(), 1, given)
    assert distance(result, case.truth[:50])[-1] < 0.05
    assert "off the map" in caplog.text
