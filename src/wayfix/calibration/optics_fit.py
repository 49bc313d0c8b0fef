"""What a robot's laser can see, from one of its recordings."""

from itertools import islice

import numpy as np

from wayfix.core.scans import LaserLog, Scan
from wayfix.errors import InputError
from wayfix.geometry.se2 import wrap
from wayfix.models.scan import no_return_from
from wayfix.settings.planner import Optics
from wayfix.typedefs import Array

SCANS = 3000  # that are read: some minutes of driving
POST = np.pi / 6  # radians: a blind sector narrower than this is a post of the robot, and not the end of its view


def optics_of(log: LaserLog, radius: float) -> tuple[Optics, list[str]]:
    """The log's first laser, and notes on what was made of it. Returns within `radius` of the base are of the robot.

    Its range is its longest return, since drivers and file formats often claim more than a laser can do. Only if every
    beam came back does the claim stand.
    """
    scans = list(islice(log, SCANS))
    if not scans:
        raise InputError(f"{log.name}: it has no scans to take a laser from")
    laser = scans[0].laser
    own = [scan for scan in scans if _identity(scan) == _identity(scans[0])]
    ranges = np.array([scan.ranges for scan in own])
    ceilings = np.array([[no_return_from(one, laser.range_max)] for one in ranges])
    returned = (ranges > 0) & (ranges >= laser.range_min) & (ranges < ceilings)
    farthest = ranges.max(axis=0, where=returned, initial=0)
    x, y, yaw = laser.mount
    from_base = np.hypot(x + farthest * np.cos(laser.bearings), y + farthest * np.sin(laser.bearings))
    sees = (farthest > 0) & (from_base > radius)
    if not sees.any():
        raise InputError(f"{log.name}: {laser.name} sees nothing beyond the robot in its first {len(own)} scans")

    reach = laser.range_max if returned.all() else min(np.ceil(10 * float(farthest.max())) / 10, laser.range_max)
    beam = float(np.median(np.abs(np.diff(laser.angles)))) if len(laser.angles) > 1 else POST / 2
    fov, middle = _field_of_view(laser.bearings[sees], beam)
    x, y, yaw = (round(float(value), 4) + 0.0 for value in (x, y, wrap(yaw if middle is None else middle)))
    seconds = max(scan.t for scan in own) - min(scan.t for scan in own)
    rate = round((len(own) - 1) / seconds, 2) if seconds > 0 else 0.0

    notes = []
    if reach < laser.range_max:
        notes.append(f"The laser claims {laser.range_max:g} m, but no return in {log.name} passes {reach:g} m.")
    if fov < _field_of_view(laser.bearings, beam)[0] - POST:
        notes.append(f"Only {np.degrees(fov):.0f}° of the laser's view sees anything beyond the robot in {log.name}.")
    if others := {scan.laser.name for scan in scans} - {laser.name}:
        notes.append(f"Only {laser.name} is counted on, not {', '.join(sorted(others))}; log.scan_topics chooses.")
    return Optics(float(reach), round(float(np.degrees(fov)), 1), int(sees.sum()), rate, (x, y, yaw)), notes


def _identity(scan: Scan) -> tuple[object, ...]:
    return scan.laser.name, len(scan.ranges), scan.laser.upside_down


def _field_of_view(bearings: Array, beam: float) -> tuple[float, float | None]:
    """The angle that holds all the bearings, and its middle, which a view all round does not have."""
    around = np.sort(bearings % (2 * np.pi))
    gaps = np.diff(around, append=around[0] + 2 * np.pi)
    widest = gaps.argmax()
    if gaps[widest] - beam < POST:
        return 2 * np.pi, None
    return 2 * np.pi - gaps[widest] + beam, around[widest] + gaps[widest] / 2 + np.pi
