"""Fuse GPS, IMU, odometer and magnetometer into a track."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.console import notices
from wayfix.core.drives import (
    FAULTS,
    STATUSES,
    DriveLog,
    Fixes,
    FusedTrack,
    Imu,
    Magnetometer,
    Odometer,
    Positions,
)
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import distances_from
from wayfix.geometry.se2 import wrap
from wayfix.io.drive_logs import open_drive, read_track
from wayfix.io.gnss.gpx import write_geojson, write_gpx
from wayfix.io.tables.table import write_table
from wayfix.io.tum import write_spatial_tum
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.navigation.memory import LOST, REJECTED, STALE, UNUSED, USED
from wayfix.navigation.replay import Fusion, fuse_log
from wayfix.numerics.series import running_integral
from wayfix.numerics.threads import in_threads
from wayfix.report.fusion import FusedRun, ellipse_reach, fusion_page
from wayfix.report.fusion_words import fault_lines, sensor_findings, verdict
from wayfix.report.page import Page
from wayfix.settings.file import SettingsSource, resolve
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array, FilePath

SHORTEST_OUTAGE = 2.0
"""A wait for a fix is an outage if it is longer than this many seconds, and than five usual waits."""
SHORTEST_DOUBT = 4
"""Seconds. The filter settles briefer disagreements in the ordinary way, as when it is still finding its heading."""
_DECIMALS = {"lat": 9, "lon": 9, "east": 4, "north": 4, "yaw": 6, "speed": 4, "true_yaw": 6, "gps_age": 3}
_DECIMALS |= {"alt": 4, "roll": 6, "pitch": 6, "var_alt": 9}
_DECIMALS |= dict.fromkeys(["var_east", "cov_east_north", "var_north", "var_yaw"], 9)


@dataclass(kw_only=True, repr=False, eq=False)
class FuseResult(Result):
    """What `fuse` returns. Index it by a column of estimates.csv, such as "lat", for an array with an entry a row.

    >>> result = fuse(gps=Fixes(t=np.arange(20), lat=48 + 1e-4 * np.arange(20), lon=11.0))
    >>> round(result["speed"][-1])
    11
    """

    log: DriveLog
    track: FusedTrack
    fixes: Array
    """East and north of each fix or position of the log, shape (n, 2)."""
    rejected: Array
    """True for each fix that was rejected."""
    reference: Trajectory | None
    threads: int | None = None

    sections = ("fuse", "log")

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Those of estimates.csv."""
        track, covariance = self.track, self.track.covariances
        east, north, yaw = track.poses.T
        lat, lon, turn = track.frame.to_earth(east, north) if track.frame else np.full((3, len(yaw)), np.nan)
        return {
            **{"t": track.t, "lat": lat, "lon": lon, "east": east, "north": north, "yaw": yaw, "speed": track.speed},
            **{
                "var_east": covariance[:, 0, 0],
                "cov_east_north": covariance[:, 0, 1],
                "var_north": covariance[:, 1, 1],
            },
            **{"var_yaw": track.var_yaw, "true_yaw": wrap(yaw + turn)},
            "gps_age": np.where(np.isfinite(track.gps_age), track.gps_age, np.nan),
            **{"alt": track.height, "roll": track.roll, "pitch": track.pitch},
            **{"status": np.array(STATUSES, object)[track.status], "var_alt": track.var_height},
        }

    def __getitem__(self, name: str) -> Array:
        """A column of estimates.csv, such as "lat"."""
        return self.columns[name]

    def lines(self) -> list[str]:
        findings = [f"{name}: {words}" for name, words in sensor_findings(self.summary)]
        return [*findings, *fault_lines(self.summary), verdict(self.summary)]

    def page(self) -> Page:
        gps, places = self.log.gps, self.log.positions
        t, heights = (gps.t, gps.alt) if gps else (places.t, places.z) if places else np.zeros((2, 0))
        streets = (self["lat"], self["lon"]) if self.settings.fuse.tiles and gps else None
        return fusion_page(
            self.summary, FusedRun(self.track, t, self.fixes, heights, self.rejected, self.reference), streets
        )

    def write(self, folder: Path) -> None:
        columns, track = self.columns, self.track
        names = ["lon", "lat", *(["alt"] if np.isfinite(track.height).all() else [])]
        line = (track.t, np.column_stack([columns[name] for name in names]), track.stretches() if track.frame else [])
        kept = track.status != LOST
        places = np.column_stack([track.poses[:, :2], track.height])[kept]
        angles = np.column_stack([track.roll, track.pitch, track.poses[:, 2]])[kept]
        files = [
            lambda: write_table(folder / "estimates.csv", columns, _DECIMALS),
            lambda: write_gpx(folder / "track.gpx", *line),
            lambda: write_spatial_tum(folder / "trajectory.tum", track.t[kept], places, angles),
            lambda: write_geojson(folder / "track.geojson", *line),
        ]
        in_threads(lambda write: write(), files, self.threads)


@concluded
def fuse(
    log: FilePath | DriveLog | None = None,
    *,
    gps: FilePath | Fixes | None = None,
    imu: FilePath | Imu | None = None,
    odometer: FilePath | Odometer | None = None,
    gyro: FilePath | Imu | None = None,
    accel: FilePath | Imu | None = None,
    magnetometer: FilePath | Magnetometer | None = None,
    positions: FilePath | Positions | None = None,
    smooth: bool | None = None,
    reference: FilePath | Fixes | Trajectory | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> FuseResult:
    """A track from a bag, a ULog, a phone's folder or a `DriveLog`; from a file or readings for each sensor; or a mix.

    `gyro` and `accel` are an IMU's two halves, where it has a file for each. `positions` stand in for `gps`.
    `reference` holds latitudes and longitudes, or is a TUM trajectory in the track's own frame. It only scores.

    >>> result = fuse(gps=Fixes(t=np.arange(20), lat=48 + 1e-4 * np.arange(20), lon=11.0), smooth=True)
    >>> round(result["north"][-1] - result["north"][0])
    211
    """
    sources: dict[str, object] = {"gps": gps, "imu": imu, "gyro": gyro, "accel": accel, "odometer": odometer}
    sources |= {"magnetometer": magnetometer, "positions": positions}
    inputs = paths_among(log, *sources.values(), reference, settings)
    resolved = resolve(settings, {"seed": seed, "fuse.smooth": smooth})
    drive, files = open_drive(log, sources, resolved)
    fusion = fuse_log(drive, resolved.fuse)
    track, summary = fusion.track, _describe(drive, fusion)
    _warn_of_yaw(drive, summary, resolved.fuse)
    truth = None if reference is None else read_track(reference, track.frame).sorted()
    if truth:
        summary |= _score(fusion, truth)
    return FuseResult(
        summary=summary,
        settings=resolved,
        inputs=(*inputs, *files),
        log=drive,
        track=track,
        fixes=fusion.fixes[:, :2],
        rejected=np.isin(fusion.verdicts, (REJECTED, STALE)),
        reference=truth,
        threads=threads,
    )


def _describe(log: DriveLog, fusion: Fusion) -> dict[str, Any]:
    track = fusion.track
    # Speed, since a path's length also counts every correction.
    distance = sum(running_integral(track.t[rows], np.abs(track.speed[rows]))[-1] for rows in track.stretches())
    faults = [(*span, name) for bit, name in enumerate(FAULTS) for span in track.spans(track.faults >> bit & 1)]
    doubts = [_span(start, end) for start, end in track.spans(~track.explained)]
    summary: dict[str, Any] = {
        "sensors": [name for name in ("gps", "positions", "imu", "odometer", "magnetometer") if getattr(log, name)],
        "rows": len(track.t),
        "start": float(track.t[0]),
        "duration": float(np.ptp(track.t)),
        "distance": float(distance) if np.isfinite(distance) else None,
        "trusted": not any(doubt["seconds"] >= min(SHORTEST_DOUBT, np.ptp(track.t) / 2) for doubt in doubts),
        "unexplained": doubts,
        "status": dict(zip(STATUSES, np.bincount(track.status, minlength=len(STATUSES)).tolist(), strict=True)),
        "faults": [{"sensor": name, **_span(start, end)} for start, end, name in sorted(faults)],
        "clock_steps": [{"t": t, "seconds": seconds} for t, seconds in fusion.clock_steps],
        "warnings": list(log.warnings),
        "learned": {name: estimate._asdict() for name, estimate in fusion.learned.items()},
        **fusion.findings,
        "skipped": log.skipped | ({"wild stamp": fusion.strays} if fusion.strays else {}),
    }
    if track.frame:
        summary["origin"] = {"lat": track.frame.lat, "lon": track.frame.lon}
    if np.isfinite(distance):
        summary["final_bound"] = float(ellipse_reach(track.covariances[-1:])[0])
    if len(stamps := fusion.fix_times):
        inside = (stamps >= track.t[0]) & (stamps < track.t[-1])
        t = np.concatenate([track.t[:1], stamps[inside], track.t[-1:]])
        waits = np.diff(t)
        long = np.flatnonzero(waits > max(SHORTEST_OUTAGE, 5 * np.median(waits[1:-1]) if len(t) > 3 else 0))
        repeats = int(((fusion.verdicts == UNUSED) & inside).sum())
        summary["skipped"] |= {"repeated": repeats} if repeats else {}
        summary |= {
            "fixes": len(stamps),
            "fixes_used": int((fusion.verdicts >= USED).sum()),
            "fixes_rejected": int(np.isin(fusion.verdicts, (REJECTED, STALE)).sum()),
            "outages": [_span(t[i], t[i + 1]) for i in long],
        }
    return summary


def _warn_of_yaw(log: DriveLog, summary: dict[str, Any], options: FuseSettings) -> None:
    """In a current, yaw can be further off than its variance says."""
    if summary.get("motion") != "carried":
        return
    if not (options.carried or options.smooth):
        notices.warning("until the current or wind showed, yaw was taken to be the course; set fuse.carried to true")
    if "imu_forward" in summary and not (log.imu_mount or log.odometer):
        notices.warning("in a current or wind, forward is hard to find, so yaw may be far off; give --imu-mount")


def _span(start: float, end: float) -> dict[str, float]:
    return {"start": float(start), "end": float(end), "seconds": float(end - start)}


def _score(fusion: Fusion, truth: Trajectory) -> dict[str, float]:
    """The reference is interpolated, since pairing by nearest stamp would add 0.3 m at a highway's speed."""
    track = fusion.track
    if np.isnan(track.poses[0, 0]):
        raise InputError("an IMU alone gives no position, so there is none to score; leave the reference out")
    errors = distances_from(truth, track.t, track.poses)
    if np.isnan(errors).all():
        raise InputError(
            f"the reference runs from {truth.t[0]:.3f} to {truth.t[-1]:.3f} s and the track from "
            f"{track.t[0]:.3f} to {track.t[-1]:.3f} s; give a reference on the log's clock"
        )
    scores = {"rmse": float(np.sqrt(np.nanmean(errors**2))), "max_error": float(np.nanmax(errors))}
    if np.isfinite(errors := distances_from(truth, fusion.fix_times, fusion.fixes)).any():
        scores["gps_rmse"] = float(np.sqrt(np.nanmean(errors**2)))
    return scores
