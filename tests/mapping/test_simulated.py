"""Simulated buildings, whose truth is known."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from lidar_cases import as_log, blinded, kidnapped, lidar, with_odometry
from mapping_cases import AISLES, drive_among, like_aisles, like_doors, track_errors, true_frame, wall_errors

import wayfix
from wayfix.geometry.se2 import between, compose
from wayfix.mapping.atlas import Atlas
from wayfix.sim.world import OFFICE_TOUR, draw_world, office

ROUND_TRIP = [*OFFICE_TOUR[:-2], (18, 7.7), (1.5, 7.7)]


@cache
def round_trip():
    return drive_among(office(), ROUND_TRIP, speed=0.8, rate=5.0)


@pytest.mark.parametrize("seed", range(20))
def test_like_aisles_with_people(seed):
    case = like_aisles(seed)
    result = wayfix.map(as_log(case.scans))
    cells = wall_errors(result.map, case.grid, true_frame(result, case.truth))
    print(track_errors(result, case.truth).max(), np.mean(cells <= 1), cells.max())
    first, second = result.built.track.loops.T
    x, y, _ = between(*(between(poses[first].T, poses[second].T) for poses in (case.truth, result.poses)))
    assert len(x) > 20 and np.hypot(x, y).max() < 0.15 and result.summary["rejected_loops"] == 0
    assert np.mean(cells <= 1) > 0.99 and result.summary["doubts"] == []
    assert cells.max() <= 4  # people keep 9 cells from the racks


@pytest.mark.parametrize("seed", range(3))
def test_a_short_laser_does_not_take_a_new_aisle_for_the_last(seed):
    case = like_aisles(seed, reach=4.0)
    assert track_errors(wayfix.map(as_log(case.scans)), case.truth).max() < 1  # an aisle is 4.5 m from the next


def test_the_map_is_turned_square_unless_asked():
    case = drive_among(office(), [(1.5, 7.2), (3.5, 8.2), (18, 7.7)])
    square, as_driven = (wayfix.map(as_log(case.scans), align=align) for align in (True, False))
    assert square.poses[0] == pytest.approx((0, 0, case.truth[0, 2]), abs=0.01)
    assert as_driven.poses[0] == pytest.approx((0, 0, 0), abs=0.01)
    assert square.map.origin[2] == as_driven.map.origin[2] == 0


@pytest.mark.parametrize("fault", ["no odometry", "blind", "reset", "carried"])
def test_faults_leave_the_track_right(fault):
    case = round_trip()
    scans, middle = case.scans, len(case.scans) // 2
    if fault == "no odometry":
        scans = [scan._replace(odometry=(np.nan,) * 3) for scan in scans]
    elif fault == "blind":
        scans = blinded(scans, {*range(4), *range(middle, middle + 8), *range(len(scans) - 4, len(scans))})
    elif fault == "reset":
        scans = scans[:middle] + [
            one._replace(odometry=between(scans[middle].odometry, one.odometry)) for one in scans[middle:]
        ]
    else:
        case = kidnapped(case, slice(None), slice(60, 260))
        scans = case.scans
    result = wayfix.map(as_log(scans))
    assert track_errors(result, case.truth).max() < 0.25 and result.summary["doubts"] == []


def test_a_leap_to_an_unknown_place_is_named():
    here, there = round_trip(), drive_among(draw_world((9, 7), [(3, 3, 5, 4)]), [(1.5, 5.5), (7, 5.5), (7, 1.5)])
    both = here._replace(scans=here.scans + there.scans, truth=np.vstack([here.truth, there.truth]))
    case = kidnapped(both, slice(0, 200), slice(len(here.scans), None))
    result = wayfix.map(as_log(case.scans))
    assert [jump["t"] for jump in result.summary["jumps"]] == [case.scans[200].t]
    assert any("leap" in doubt for doubt in result.summary["doubts"]) and "check it" in result.lines()[-1]


def test_a_weak_loop_is_named_and_so_are_the_walls_that_it_doubles_if_left_open(monkeypatch):
    ring = draw_world((30, 20), [(2.5, 2.5, 27.5, 17.5), (10, 0, 10.6, 0.6), (13, 2, 14.5, 2.5)])
    way = [(8, 1.3), (28.7, 1.3), (28.7, 18.7), (1.3, 18.7), (1.3, 1.3), (24, 1.3)]
    case = drive_among(ring, way, lasers=[lidar(reach=4.0)], speed=1.0)
    # Odometry reads long on one side of the ring, where bare walls cannot check it.
    scans, pose = [], (0.0, 0.0, 0.0)
    for before, truth, scan in zip(case.truth, case.truth[1:], case.scans[1:], strict=False):
        x, y, yaw = between(before, truth)
        pose = compose(pose, (x * (1.07 if truth[0] > 28 and 6 < truth[1] < 14 else 1), y, yaw))
        scans.append(scan._replace(odometry=pose))
    closed = wayfix.map(as_log(scans)).summary
    assert closed["weak_loops"] and "weak evidence" in closed["doubts"][0] and len(closed["doubts"]) == 1
    monkeypatch.setattr(Atlas, "close_loops", lambda *_, **__: None)
    result = wayfix.map(as_log(scans))
    assert result.summary["doubled_walls"] and all(abs(place["y"]) < 2.5 for place in result.summary["doubled_walls"])
    assert "Walls are doubled near" in result.summary["doubts"][0] and "check it" in result.lines()[-1]


@pytest.mark.parametrize("stated", [{"upside_down": True}, {"mount": (0, 0, np.pi)}], ids=["mirrored", "turned"])
def test_a_wrong_mount_is_named_though_the_map_agrees_with_itself(stated):
    laser = lidar(**stated)
    result = wayfix.map(as_log([scan._replace(laser=laser) for scan in round_trip().scans]))
    assert any("against its odometry" in doubt for doubt in result.summary["doubts"])


def test_scans_of_noise_or_of_nothing_near():
    scans, rng, far = round_trip().scans[:100], np.random.default_rng(0), lidar(reach=200.0)
    noise = wayfix.map(as_log([scan._replace(ranges=rng.uniform(0.2, 11, 360)) for scan in scans]))
    assert "end on the map's walls. Check" in noise.summary["doubts"][0]
    with pytest.raises(wayfix.InputError, match="no scan has enough returns"):
        wayfix.map(as_log([scan._replace(ranges=scan.ranges + 50, laser=far) for scan in scans]))


def test_a_long_way_driven_blind_makes_a_map_past_the_limit():
    scans = round_trip().scans
    later = [scan._replace(t=scan.t + 1e6, odometry=np.add(scan.odometry, (3e4, 3e4, 0))) for scan in scans[100:200]]
    with pytest.raises(wayfix.InputError, match="would fit"):
        wayfix.map(as_log(scans[:100] + blinded(later, range(5))))


def test_a_hall_crossed_blind_is_named_and_its_far_wall_is_not_taken_for_the_near_one():
    way = [(5, 2), (20, 2), (20, 28), (5, 28)]
    case = drive_among(draw_world((30, 30), []), way, lasers=[lidar(reach=4.0)], speed=1.0, rate=5.0)
    summary = wayfix.map(as_log(case.scans)).summary
    assert summary["loops"] == 0 and summary["distance"] == pytest.approx(56, abs=2)
    assert summary["blind_steps"][-1]["y"] > 20 and "saw too little" in summary["doubts"][0]


def test_two_lasers():
    lasers = [lidar(180, 180, mount=(0.3, 0, 0), name="front"), lidar(180, 180, mount=(-0.3, 0, np.pi), name="rear")]
    case = drive_among(office(), ROUND_TRIP, lasers=lasers, speed=0.8, rate=5.0)
    result = wayfix.map(as_log(case.scans))
    assert track_errors(result, case.truth).max() < 0.1
    assert np.mean(wall_errors(result.map, case.grid, true_frame(result, case.truth)) <= 1) > 0.99


def test_a_log_may_overlap_only_a_later_one():
    ways = [
        [(10.7, 2.9), (3.7, 2.9), (3.7, 7.7), (1.5, 7.7)],
        [(13.8, 10), (13.8, 12.7), (21.2, 12.7), (21.2, 10)],
        ROUND_TRIP,
    ]
    cases = [drive_among(office(), way, seed=seed, speed=0.8, rate=5.0) for seed, way in enumerate(ways)]
    result = wayfix.map([as_log(case.scans) for case in cases])
    assert track_errors(result, np.vstack([case.truth for case in cases])).max() < 0.06
    assert [log["name"] for log in result.summary["logs"]] == ["case (1)", "case (2)", "case (3)"]


def test_an_update_redraws_what_moved_adds_a_room_and_keeps_the_rest():
    walls = [
        (9.9, 0, 10, 3),
        (9.9, 4.4, 10, 8),
        (0, 7.9, 16, 8),
        (2, 10, 4, 11),
        (0, 0, 2.5, 1),
        (7, 6.8, 10, 8),
        (13, 5, 14, 6),
    ]
    before, after = (draw_world((16, 12), [*walls, desk]) for desk in [(3, 5.2, 4.5, 6), (5.5, 0.8, 7, 1.6)])
    origin = (500_000.0, 4_000_000.0, 0.5)  # turned, and as far out as UTM
    old = wayfix.OccupancyGrid(before.cells[:, :200], 0.05, origin)
    case = drive_among(after, [(1.5, 6.5), (1.5, 3.7), (14, 3.7), (14, 2), (11.5, 2), (11.5, 3.7), (3, 3.7)])
    result = wayfix.map(as_log(case.scans), update=old)

    assert np.abs(np.array(between(origin, result.poses.T))[:2].T - case.truth[:, :2]).max() < 0.08
    row, column = result.map.cell_of(*old.centre_of(0, 0))
    assert np.array(result.map.centre_of(row, column)) == pytest.approx(old.centre_of(0, 0), abs=1e-6)
    new = result.map.cells[row:, column:]
    assert (new[165:240, :200] == old.cells[165:]).all()  # the room that it never entered
    assert (new[107:117, 63:87] == 0).all() and (new[30:34, 112:138] == 100).any(0).all()
    changes = result.summary["changes"]
    for kind, desk in ("appeared", (6.25, 1.2)), ("vanished", (3.75, 5.6)):
        places = np.array([between(origin, (place["x"], place["y"], 0))[:2] for place in changes[kind]])
        assert len(places) and np.abs(places - desk).max() < 0.9
    assert changes["new_area"] == pytest.approx(44, abs=4) and result.summary["doubts"] == []


def test_laps_of_an_unchanged_building_change_nothing():
    case = drive_among(office(), ROUND_TRIP[:1] + ROUND_TRIP[1:] * 4, speed=1.0, rate=4.0)
    result = wayfix.map(as_log(case.scans), update=office(), start=case.truth[0])
    assert np.abs(result.poses - case.truth)[:, :2].max() < 0.1
    assert result.summary["changes"]["appeared"] == result.summary["changes"]["vanished"] == []


def test_a_wrong_start_is_not_taken_for_change():
    result = wayfix.map(as_log(round_trip().scans[:150]), update=office(), start=(12.0, 11.0, 0.7))
    assert any("the right start" in doubt for doubt in result.summary["doubts"])


def test_a_robot_that_never_moves():
    scan, rng = round_trip().scans[0], np.random.default_rng(0)
    scans = [scan._replace(t=k / 10, ranges=scan.ranges + rng.normal(0, 0.01, 360).astype("f4")) for k in range(50)]
    many, one = wayfix.map(as_log(scans)), wayfix.map(as_log(scans[:1]))
    assert np.array_equal(many.map.cells, one.map.cells) and many.map.occupied.sum() > 100
    assert many.poses.shape == (50, 3) and np.ptp(many.poses, axis=0).max() < 0.02
    assert many.summary["doubts"] == one.summary["doubts"] == ["The robot never moved, so this is the map of one scan."]


def test_a_map_past_the_limit_is_refused_before_its_memory_is_taken():
    log = as_log(round_trip().scans)
    wayfix.map(log)
    tracemalloc.start()
    with pytest.raises(wayfix.InputError, match=r"past the limit .* a resolution of 0\.001\d would fit"):
        wayfix.map(log, resolution=0.001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_only_the_first_laps_and_the_latest_are_kept():
    def kept(laps):
        case = drive_among(office(), ROUND_TRIP[:1] + ROUND_TRIP[1:] * laps, speed=1.0, rate=4.0)
        result = wayfix.map(as_log(case.scans))
        assert track_errors(result, case.truth).max() < 0.1 and result.summary["doubts"] == []
        return len(result.built.track.views)

    assert kept(15) < 6 * kept(1)


def test_lone_scans_of_junk_are_not_taken_for_leaps():
    case, rng = round_trip(), np.random.default_rng(0)
    scans = [
        scan._replace(ranges=rng.uniform(0.2, 11, 360)) if index % 7 == 6 else scan
        for index, scan in enumerate(case.scans)
    ]
    result = wayfix.map(as_log(scans))
    assert track_errors(result, case.truth).max() < 0.1 and result.summary["doubts"] == []


def test_a_pause_in_a_corridor_with_no_odometry_is_named():
    world = draw_world((40, 2.5), [(2, 0, 2.5, 0.5), (4, 2, 4.5, 2.5), (5, 0, 5.5, 0.5)])
    case = drive_among(world, [(1, 1.2), (16, 1.2)], lasers=[lidar(reach=4.0)], speed=1.0, rate=5.0)
    scans = [scan._replace(odometry=(np.nan,) * 3) for scan in case.scans]
    assert wayfix.map(as_log(scans)).summary["jumps"] == []
    assert [jump["t"] for jump in wayfix.map(as_log(scans[:35] + scans[50:])).summary["jumps"]] == [scans[50].t]


def test_two_lasers_with_no_odometry_are_right_or_doubted():
    lasers = [lidar(180, 180, mount=(0.3, 0, 0), name="front"), lidar(180, 180, mount=(-0.3, 0, np.pi), name="rear")]
    case = drive_among(office(), ROUND_TRIP, lasers=lasers, speed=1.0, rate=3.0)
    result = wayfix.map(as_log([scan._replace(odometry=(np.nan,) * 3) for scan in case.scans]))
    assert result.summary["doubts"] or track_errors(result, case.truth).max() < 0.5


def test_odometry_that_comes_seldom_is_named():
    scans = round_trip().scans[:150]
    held = [scan._replace(odometry=scans[index // 5 * 5].odometry) for index, scan in enumerate(scans)]
    assert any("stands still for several scans" in doubt for doubt in wayfix.map(as_log(held)).summary["doubts"])


def test_a_map_with_the_wrong_negate_is_not_taken_to_fit():
    case = round_trip()
    negated = wayfix.OccupancyGrid(np.where(case.grid.free, 100, 0), case.grid.resolution, case.grid.origin)
    result = wayfix.map(as_log(case.scans[:100]), update=negated, start=case.truth[0])
    assert any("negate" in doubt for doubt in result.summary["doubts"])


@pytest.mark.parametrize("odometry", [np.nan, 0.0], ids=["none", "dead"])
def test_a_bare_corridor_with_no_odometry_is_named(odometry):
    boxes = [(2, 0, 2.5, 0.5), (4, 2, 4.5, 2.5)]
    case = drive_among(draw_world((40, 2.5), boxes), [(1, 1.2), (20, 1.2)], lasers=[lidar(reach=5.0)], rate=5.0)
    summary = wayfix.map(as_log([scan._replace(odometry=(odometry,) * 3) for scan in case.scans])).summary
    assert summary["guessed_steps"] and any("Distances are a guess" in doubt for doubt in summary["doubts"])
    assert wayfix.map(as_log(case.scans)).summary["guessed_steps"] == []


@pytest.mark.parametrize("odometry", [True, False])
def test_someone_who_walks_along_does_not_shorten_a_corridor(odometry):
    (world, length), lasers = like_doors(), [lidar(180, 720)]
    escort = [([(3, 2.1), (length - 1, 2.1)], 0.36)]
    case = drive_among(world, [(1, 1.6), (length - 8, 1.6)], escort, lasers, speed=0.4, rate=5.0)
    result = wayfix.map(as_log([scan if odometry else scan._replace(odometry=(np.nan,) * 3) for scan in case.scans]))
    assert track_errors(result, case.truth).max() < (0.2 if odometry else 0.5) and result.summary["doubts"] == []


def test_a_lone_post_is_matched_and_drawn():
    posts = [(x, 1.8, x + 0.3, 2.1) for x in range(6, 40, 5)]
    case = drive_among(draw_world((45, 12), posts), [(2, 1), (40, 1)], lasers=[lidar(360, reach=4.0)], rate=5.0)
    result = wayfix.map(as_log(with_odometry(case, lambda _, step: (1.06 * step[0], *step[1:]))))
    assert track_errors(result, case.truth).max() < 0.3
    x, y = result.map.centre_of(*np.nonzero(result.map.occupied))
    assert all(np.hypot(x - (post[0] - 1.85), y - 0.95).min() < 0.4 for post in posts)


@pytest.mark.parametrize("rows", [range(40), range(100, 150)], ids=["at first", "on the way"])
def test_a_cover_over_the_laser_is_no_wall(rows):
    case, rng = round_trip(), np.random.default_rng(0)
    scans = [one._replace(ranges=rng.normal(0.3, 0.01, 360)) if k in rows else one for k, one in enumerate(case.scans)]
    result = wayfix.map(as_log(scans))
    assert track_errors(result, case.truth).max() < 0.15 and result.summary["doubts"] == []
    assert wayfix.map(as_log([scan._replace(odometry=(np.nan,) * 3) for scan in scans])).summary["guessed_steps"]


def test_a_tiny_room_is_mapped_once_the_least_range_is_given():
    log = as_log(drive_among(draw_world((0.7, 0.6), []), [(0.33, 0.3), (0.37, 0.3)]).scans)
    with pytest.raises(wayfix.InputError, match="--min-range"):
        wayfix.map(log)
    assert wayfix.map(log, settings={"log": {"range_min": 0}}).map.occupied.sum() > 20


@pytest.mark.parametrize("stretch", [0.92, 1.06])
def test_odometrys_scale_is_learned_for_where_a_short_laser_cannot_check_it(stretch):
    case = like_aisles(0, reach=4.0)
    result = wayfix.map(as_log(with_odometry(case, lambda _, step: (stretch * step[0], stretch * step[1], step[2]))))
    assert result.summary["logs"][0]["odometry_scale"] == pytest.approx(1 / stretch, abs=0.01)
    assert track_errors(result, case.truth).max() < 0.25


def test_a_long_way_that_only_odometry_measures_is_named():
    world = draw_world((45, 20), [(0, 2.5, 42.5, 20), (2, 0, 2.5, 0.5), (4, 2, 4.5, 2.5)])
    case = drive_among(world, [(1, 1.2), (43.7, 1.2), (43.7, 18)], lasers=[lidar(reach=4.0)], speed=1.0, rate=5.0)
    result = wayfix.map(as_log(with_odometry(case, lambda _, step: (1.06 * step[0], 1.06 * step[1], step[2]))))
    (stretch,) = result.summary["unchecked"]
    assert 35 < stretch["metres"] < 55 and "Only odometry gives" in result.summary["doubts"][0]
    assert 0.5 < track_errors(result, case.truth).max() < 2 * stretch["error"]


@pytest.mark.parametrize(("odometry", "doubt"), [(True, "Only odometry gives"), (False, "Distances are a guess")])
def test_a_bare_corridor_that_curves_is_named_as_a_straight_one_is(odometry, doubt):
    radii = np.hypot(*np.mgrid[-10:10:0.02, -10:10:0.02])
    ring = wayfix.OccupancyGrid(np.where(np.abs(radii - 8) < 1.2, 0, 100), 0.02)
    way = 10 + 10j + 8 * np.exp(1j * np.linspace(0, 4, 30))
    scans = drive_among(ring, list(zip(way.real, way.imag, strict=True)), speed=1.0, rate=5.0).scans
    scans = [scan if odometry else scan._replace(odometry=(np.nan,) * 3) for scan in scans]
    assert doubt in "".join(wayfix.map(as_log(scans)).summary["doubts"])


def test_a_part_of_a_log_that_is_junk_is_named_by_its_time():
    scans, rng = round_trip().scans, np.random.default_rng(0)
    first = 9 * len(scans) // 10
    junk = [scan._replace(ranges=rng.uniform(0.5, 12, 360)) for scan in scans[first:]]
    summary = wayfix.map(as_log(scans[:first] + junk)).summary
    (misfit,) = summary["logs"][0]["misfits"]
    assert misfit["start"] == pytest.approx(junk[0].t - scans[0].t, abs=1)
    assert any("miss the map's walls from" in doubt for doubt in summary["doubts"])


def in_aisle(case, aisle, x):
    return int(np.hypot(*(case.truth[:, :2] - (x, AISLES[aisle])).T).argmin())


@pytest.mark.parametrize("x", [11, 20, 21.4])
def test_a_robot_that_is_carried_to_a_like_aisle_is_doubted(x):
    case = like_aisles(2)
    lifted, set_down = int(np.argmax(case.truth[:, 0] > 20)), in_aisle(case, 2, x)
    scans = kidnapped(case, slice(lifted), slice(set_down, set_down + 650)).scans
    assert wayfix.map(as_log(scans[:lifted] + [one._replace(t=one.t + 12) for one in scans[lifted:]])).summary["doubts"]


def test_a_log_that_is_joined_in_a_building_that_repeats_itself_is_doubted():
    case = like_aisles(0)
    first, second = case.scans[: in_aisle(case, 2, 20)], case.scans[in_aisle(case, 4, 5) : in_aisle(case, 5, 5)]
    summary = wayfix.map([as_log(first), as_log(second)]).summary
    assert summary["weak_loops"] or not summary["logs"][1]["placed"]
