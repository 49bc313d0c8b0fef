"""The filter's pass over a whole log."""

from typing import Any, NamedTuple

import numpy as np

from wayfix.core.drives import DriveLog, FusedTrack
from wayfix.errors import InputError, within_limit
from wayfix.geometry.geodesy import LocalFrame
from wayfix.models.arc import drive
from wayfix.navigation import priors
from wayfix.navigation.findings import SensorError, craft_findings, headings_of, learned
from wayfix.navigation.intake import FIX, WIDTHS, Feed
from wayfix.navigation.memory import COASTING, USED, FilterStep, TrackRow
from wayfix.navigation.navigator import Navigator, RunLog
from wayfix.navigation.readings import FixErrors, gps_columns, position_columns
from wayfix.navigation.smoother import smooth
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array, Real

MAX_ROWS, MAX_SMOOTHED_ROWS = 20_000_000, 4_000_000


class Fusion(NamedTuple):
    track: FusedTrack
    fix_times: Array
    fixes: Array
    """East, north and height of each fix or position, shape (n, 3)."""
    verdicts: Array
    strays: int
    """Readings whose stamps lie far from all others."""
    clock_steps: list[tuple[float, float]]
    """When the fixes' clock was mended, and by how many seconds it had jumped."""
    learned: dict[str, SensorError]
    findings: dict[str, Any]


def fuse_log(log: DriveLog, options: FuseSettings) -> Fusion:
    """Filter a whole log under its own mounts, and smooth it if the options say so."""
    tables, frame = _tables(log, options)
    fixes, sound = tables[FIX], _without_strays(tables)
    imu, wheels, field, kept_fixes = (table[kept] for table, kept in zip(tables, sound, strict=True))
    feed = Feed((imu, wheels, field, kept_fixes), np.zeros(len(tables), int), np.inf, False)
    strays = sum(map(len, tables)) - sum(map(len, feed.tables))
    navigator = Navigator(
        options.model_copy(update={"antenna": log.antenna, "imu_mount": log.imu_mount}), not len(fixes)
    )
    seconds = _ticking_time(np.append(imu[:, 0], wheels[:, 0]))
    ticks = int(seconds / (1 / options.rate - 1e-6))  # they fall on microseconds
    within_limit("rows of the track", ticks, MAX_SMOOTHED_ROWS if options.smooth else MAX_ROWS)
    starts = int(seconds / priors.CORRELATION_TIME) + 1  # once started, ticks go on for at least that long
    room = ticks + 2 * starts + len(fixes)
    run = RunLog(
        np.empty(room, TrackRow.layout()),
        np.empty(room * options.smooth, FilterStep.layout()),
        np.zeros(len(kept_fixes), np.int8),
    )
    if not (count := navigator.run(feed, run)):
        raise InputError("the log holds no reading that a sensor could have given; check its columns and units")
    rows, steps, verdicts = run.rows[:count], run.steps[:count], np.zeros(len(fixes), np.int8)
    if (placed := log.gps or log.positions) and not (run.verdicts >= USED).any():
        raise InputError(f"{placed.source}: its only fix comes at the very end of the log; leave it out")
    if options.smooth:
        smooth(navigator, steps, rows)
        fixed = steps["fix"]["number"] > 0
        run.verdicts[steps["fix"]["number"][fixed] - 1] = steps["verdict"][fixed]
    elif len(fixes):
        rows = rows[_first_placed(log, rows) :]
    if not (len(fixes) or log.odometer):  # the first step comes before any force is felt
        rows = rows[int(len(rows) > 1) :]
    verdicts[sound[FIX]], found = run.verdicts, learned(navigator)
    del run, steps, feed, tables, imu, wheels, field

    start = navigator.start if len(fixes) or log.odometer else np.full(3, np.nan)
    track = _track(log, rows, start, frame, list(found))
    mended = [(float(row["t"]), float(row["clock_step"])) for row in rows[rows["clock_step"] != 0]]
    return Fusion(track, fixes[:, 0], fixes[:, 1:4], verdicts, strays, mended, found, craft_findings(navigator, rows))


def _tables(log: DriveLog, options: FuseSettings) -> tuple[list[Array], LocalFrame | None]:
    imu, wheels, compass, gps, places = log.imu, log.odometer, log.magnetometer, log.gps, log.positions
    frame, fixes = None, []
    if gps:
        first = int(len(gps) > 2 and gps.t[1] - gps.t[0] > _stray_gap(np.diff(gps.t)))
        frame = LocalFrame(*(options.origin or (float(gps.lat[first]), float(gps.lon[first]))))
        errors = FixErrors(gps.std, gps.alt_std, gps.velocity_std, gps.hdop)
        fixes = [gps.t, *gps_columns(frame, (gps.lat, gps.lon, gps.alt), gps.velocity.T, errors)]
    elif places:
        fixes = [places.t, *position_columns((places.x, places.y, places.z), places.std, options.position_std)]
    columns = (
        [imu.t, *imu.gyro.T, *imu.accel.T] if imu else [],
        [wheels.t, wheels.speed, wheels.turn_rate] if wheels else [],
        [compass.t, *compass.field.T] if compass else [],
        fixes,
    )
    return [_table(*pair) for pair in zip(columns, WIDTHS, strict=True)], frame


def _table(columns: list[Real], width: int) -> Array:
    return np.stack(np.broadcast_arrays(*columns), axis=1) if columns else np.zeros((0, width))


def _stray_gap(gaps: Array) -> float:
    return priors.LONGEST_GAP * max(1.0, float(np.median(gaps)))


def _without_strays(tables: list[Array]) -> list[slice | Array]:
    """For each table, the rows to keep. A few stamps far from all others are wrong: a live run never reaches them."""
    times = np.sort(np.concatenate([table[:, 0] for table in tables]), kind="stable")
    strays, gaps = times[:0], np.diff(times)
    if len(times) > 2:
        edges = np.concatenate([[0], np.flatnonzero(gaps > _stray_gap(gaps)) + 1, [len(times)]])
        counts, brief = np.diff(edges), times[edges[1:] - 1] - times[edges[:-1]] < priors.LONGEST_HOLD
        duty_cycled = counts[brief].sum() > counts[~brief].sum()
        strays = times[np.repeat(counts == 1 if duty_cycled else brief, counts)]
    return [~np.isin(table[:, 0], strays) if len(strays) else slice(None) for table in tables]


def _ticking_time(times: Array) -> float:
    """The most seconds of steady steps, which go on for a while after each sample."""
    return float(np.minimum(np.diff(np.sort(times, kind="stable"), append=np.inf), priors.LONGEST_HOLD).sum())


def _first_placed(log: DriveLog, rows: Array) -> int:
    """The first row that a filter can place. One fix does not say which way a moving craft goes on from it."""
    t, used = rows["t"], rows["used_t"]
    first = int(np.searchsorted(used, -np.inf, "right"))
    end, row = t[first] + priors.LONGEST_HOLD, rows[first]
    slow = np.sum(row["velocity"] ** 2) + np.trace(row["velocity_covariance"]) < priors.WALK**2
    if slow or not any(motion and motion.t[0] < end for motion in (log.imu, log.odometer)):
        return first
    return int(min(np.searchsorted(used, used[first], "right"), np.searchsorted(t, end), len(t) - 1))


def _track(log: DriveLog, rows: Array, start: Array, frame: LocalFrame | None, constants: list[str]) -> FusedTrack:
    """`start` is what the rows' positions are counted from, and NaN along an axis that nothing measures."""
    t, headings, places = rows["t"].copy(), headings_of(rows), rows["position"] + start
    spread, turned = rows["position_covariance"] + 0 * start, rows["attitude_covariance"]
    poses = np.column_stack([places[:, :2], headings.yaw])
    return FusedTrack(
        frame=frame,
        t=t,
        poses=poses,
        speed=headings.speed + 0 * start[0],
        covariances=spread[:, :2, :2].copy(),
        var_yaw=headings.var_yaw,
        gps_age=t - rows["used_t"],
        learned={name: np.where(rows["kind"] == COASTING, np.nan, rows[name]["value"]) for name in constants},
        dead_reckoning=_dead_reckoning(log, rows, poses, headings.var_yaw),
        height=places[:, 2],
        var_height=spread[:, 2, 2].copy(),
        roll=headings.roll,
        pitch=headings.pitch,
        var_tilt=(turned[:, 0, 0] + turned[:, 1, 1]) / 2,
        odometry=rows["odometry"][:, [0, 1, 3]],
        status=rows["status"].astype(np.int8),
        faults=rows["faults"].astype(np.int8),
        explained=rows["explained"] > 0,
    )


def _dead_reckoning(log: DriveLog, rows: Array, poses: Array, var_yaw: Array) -> Array | None:
    t, turns = rows["t"], rows["raw_turn"]
    if not ((log.gps or log.positions) and log.odometer and turns.any()):
        return None
    first = int(np.argmax(var_yaw <= 2 * np.median(var_yaw)))
    distances = np.interp((t[first + 1 :] + t[first:-1]) / 2, log.odometer.t, log.odometer.speed) * np.diff(t[first:])
    distances, turns = np.nan_to_num(distances), turns[first + 1 :]
    dx, dy, _ = drive(0.0, 0.0, poses[first, 2] + np.cumsum(turns) - turns, distances, turns)
    path = np.full((len(t), 2), np.nan)
    path[first:] = np.cumsum(np.vstack([poses[first, :2], np.column_stack([dx, dy])]), axis=0)
    return path
