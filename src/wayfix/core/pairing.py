"""Give each scan of a stream the odometry at its own stamp."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from math import cos, hypot, inf, remainder, sin, tau
from typing import Any

import numpy as np

from wayfix.console import notices
from wayfix.core.scans import AT_REST, NO_ODOMETRY, Scan
from wayfix.errors import InputError
from wayfix.typedefs import Array, Pose

LOOK_AHEAD = 256
"""Scans of a log that are held back while their odometry may still arrive."""
CLOCK_JUMP = 1.0
"""Seconds. Odometry stamped further back than this starts a new stretch; a smaller step back is left out."""
_HISTORY = 60.0
"""Seconds of odometry that are kept behind the newest scan."""
_FAR = 1.0
"""Seconds. A scan with no sample this near its stamp has no odometry."""
_SHORTEST_SWEEP = 0.05
"""Seconds. Speeds are taken over at least this long."""
_JITTER, _TURN_JITTER, _SPEED, _TURN_RATE = 0.05, 0.1, 1.0, 2.0
"""What any robot may do from rest between two samples, and then in each second [m, rad, m/s, rad/s]."""
_SUDDEN = 3
"""A step beyond that is a reset if it is also this many times as fast as the steps beside it."""
_BATCH = 1024
"""Old samples are dropped so many at a time."""
_SETTLING = 5 * CLOCK_JUMP
"""Seconds around a jump of the clock in which a scan may belong to either side."""

Sample = tuple[float, Pose]
"""Odometry: a stamp and the base's pose."""


def _excess(seconds: Any, distance: Any, turn: Any) -> tuple[Any, Any]:
    """A step's metres and radians beyond what any robot may do from rest."""
    return distance - _JITTER - _SPEED * seconds, turn - _TURN_JITTER - _TURN_RATE * seconds


def _is_sudden(step: Iterable[Any], beside: Iterable[Any]) -> Any:
    """Whether a step is far more than one beside it makes plausible. Each is seconds, metres and radians."""
    (seconds, distance, turn), (span, moved, turned) = step, beside
    distance, turn = _excess(seconds, distance, turn)
    return (distance * span > _SUDDEN * seconds * moved) | (turn * span > _SUDDEN * seconds * turned)


def resets_among(seconds: Array, distances: Array, turns: Array) -> Array:
    """Which of odometry's consecutive steps are resets."""
    # Some drivers publish a pose more often than they update it, so only steps that move are compared.
    moving, resets = distances + turns > 0, np.zeros(len(seconds), bool)
    if moving.sum() > 1:
        steps = np.array([seconds, distances, turns])[:, moving]
        beside = np.pad(steps, [(0, 0), (1, 1)], mode="reflect")
        resets[moving] = _is_sudden(steps, beside[:, :-2]) & _is_sudden(steps, beside[:, 2:])
    return resets


class _Stretch:
    """Odometry between two jumps of the clock."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.times: list[float] = []
        self.poses: list[Pose] = []
        self.last_leap = -inf
        """The time of the newest sample that was reached quickly enough to be a reset; later ones need no test."""
        self.following: _Stretch | None = None

    def add(self, t: float, pose: Pose) -> None:
        if self.times:
            (x, y, yaw), seconds = self.poses[-1], t - self.times[-1]
            distance, turn = hypot(pose[0] - x, pose[1] - y), abs(remainder(pose[2] - yaw, tau))
            distance, turn = _excess(seconds, distance, turn)
            if distance > 0 or turn > 0:
                self.last_leap = t
        self.times.append(t)
        self.poses.append(pose)

    def forget_before(self, t: float) -> None:
        if len(self.times) > 2 * _BATCH and self.times[_BATCH] < t:
            del self.times[:_BATCH], self.poses[:_BATCH]

    def reaches(self, t: float) -> bool:
        """Whether a sample lies near `t`."""
        after = bisect_right(self.times, t + _FAR)
        return after > 0 and self.times[after - 1] >= t - _FAR

    def at(self, t: float) -> Pose:
        """The pose at `t`: linear between samples, and the nearest sample at the ends or across a reset."""
        times = self.times
        after = bisect_right(times, t)
        if after == 0 or after == len(times) or times[after - 1] == t:
            return self.poses[after - 1 if after else 0]
        share = (t - times[after - 1]) / (times[after] - times[after - 1])
        if t <= self.last_leap and self._is_reset(after):
            return self.poses[after - (share <= 0.5)]
        (x, y, yaw), (x1, y1, yaw1) = self.poses[after - 1], self.poses[after]
        return x + share * (x1 - x), y + share * (y1 - y), remainder(yaw + share * remainder(yaw1 - yaw, tau), tau)

    def motion(self, t: float, begin: float, duration: float) -> tuple[Pose, Pose]:
        """The pose at `t`, and the steady speeds over the `duration` from `begin`, or the latest that are known."""
        times, end, pose = self.times, begin + duration, self.at(t)
        if begin <= times[-1] < end:
            begin, end = times[-1] - duration, times[-1]
        if begin < times[0]:
            begin = times[0]
        if end - begin < 1e-3 or end > times[-1]:
            return pose, AT_REST
        if begin <= self.last_leap:
            first = bisect_right(times, begin)
            if any(map(self._is_reset, range(first, bisect_right(times, end, first, len(times) - 1) + 1))):
                return pose, AT_REST
        (x, y, yaw), (x1, y1, yaw1) = pose if begin == t else self.at(begin), self.at(end)
        half = remainder(yaw1 - yaw, tau) / 2
        rate = (half / sin(half) if half else 1.0) / (end - begin)  # from the chord to its arc
        c, s = rate * cos(yaw + half), rate * sin(yaw + half)
        return pose, (c * (x1 - x) + s * (y1 - y), c * (y1 - y) - s * (x1 - x), 2 * half / (end - begin))

    def _step(self, index: int) -> tuple[float, float, float]:
        (x, y, yaw), (x1, y1, yaw1) = self.poses[index - 1], self.poses[index]
        return self.times[index] - self.times[index - 1], hypot(x1 - x, y1 - y), abs(remainder(yaw1 - yaw, tau))

    def _is_reset(self, index: int) -> bool:
        """Whether the step to a sample is far more than the steps on either side make plausible."""
        step, beside = self._step(index), [other for other in (index - 1, index + 1) if 0 < other < len(self.times)]
        return bool(beside) and all(_is_sudden(step, self._step(other)) for other in beside)


class Pairing:
    """Takes odometry and scans as they come, and gives each scan the odometry at its stamp plus `clock_offset`."""

    def __init__(self, clock_offset: float = 0.0) -> None:
        self.clock_offset, self.paired, self.far = clock_offset, 0, 0
        """`far` counts the scans with no odometry near their stamp."""
        self.waiting: deque[tuple[Scan, _Stretch | None, _Stretch, float]] = deque()
        """Each scan, with the stretches and the newest odometry stamp of when it came."""
        self._previous: _Stretch | None = None
        self._current, self.newest = _Stretch(-inf), -inf

    def add_odometry(self, t: float, pose: Pose) -> None:
        if t < self.newest - CLOCK_JUMP:
            self._current.following = _Stretch(t)
            self._previous, self._current = self._current, self._current.following
        elif t <= self.newest:
            return
        self._current.add(t, pose)
        self.newest = t

    def add_scan(self, scan: Scan) -> None:
        current, now = self._current, self.newest
        self.waiting.append((scan, self._previous if now - current.start < _SETTLING else None, current, now))

    def is_covered(self) -> bool:
        """Whether odometry has reached the stamp of the scan that has waited longest."""
        if not self.waiting or self.newest == -inf:
            return False
        stretch = self._stretch_of(*self.waiting[0])
        return stretch is not self._current or self.waiting[0][0].t + self.clock_offset <= self.newest

    def pop(self) -> Scan:
        """The scan that has waited longest, with no odometry if none is near its stamp. There must be some."""
        waiting = self.waiting.popleft()
        (stamp, _, ranges, laser, _), previous, stretch, _ = waiting
        if previous or stretch.following:
            stretch = self._stretch_of(*waiting)
        t, sweep, times = stamp + self.clock_offset, laser.time_increment * len(ranges), stretch.times
        duration = _SHORTEST_SWEEP if -_SHORTEST_SWEEP < sweep < _SHORTEST_SWEEP else abs(sweep)
        if stretch.reaches(t):
            pose, velocity = stretch.motion(t, t + sweep if sweep < 0 else t, duration)
        else:  # a pose that is held or interpolated would claim that the robot stood still or drove straight
            pose, velocity, self.far = NO_ODOMETRY, AT_REST, self.far + 1
        scan = tuple.__new__(Scan, (stamp, pose, ranges, laser, velocity))  # half the time of Scan(...)
        self.paired += 1
        if abs(times[-1] - t) < 100 * _HISTORY:  # one wild stamp must not wipe the history
            stretch.forget_before(t - _HISTORY)
        return scan

    def odometry_at(self, t: float) -> Pose:
        """Since the clock last jumped. There must be some."""
        return self._current.at(t)

    def forget_old(self) -> None:
        """For a stream whose scans may cease while odometry goes on."""
        self._current.forget_before(self.newest - _HISTORY)

    def _stretch_of(self, scan: Scan, previous: _Stretch | None, stretch: _Stretch, now: float) -> _Stretch:
        """Around a jump, a scan may arrive before or after the odometry on its side of it."""
        t, following = scan.t + self.clock_offset, stretch.following
        if CLOCK_JUMP / 2 < (gap := abs(t - now)) < inf:
            if previous and abs(t - previous.times[-1]) < gap:
                return previous
            if following and stretch.times[-1] - now < _SETTLING and abs(t - following.start) < gap:
                return following
        return stretch


def with_odometry(events: Iterable[Sample | Scan], clock_offset: float, source: str) -> Iterator[Scan]:
    """The scans among a log's `events`, in order, each with the odometry and velocity at its stamp."""
    pairing = Pairing(clock_offset)
    waiting = pairing.waiting
    for event in events:
        if isinstance(event, Scan):
            pairing.add_scan(event)
            while len(waiting) > LOOK_AHEAD and pairing.newest > -inf:
                yield pairing.pop()
        else:
            pairing.add_odometry(*event)
    if waiting and pairing.newest == -inf:
        raise InputError(f"{source}: its odometry holds no finite pose")
    while waiting:
        yield pairing.pop()
    if pairing.far:
        share = f"{pairing.far:,} of {pairing.paired:,} scans"
        notices.warning(f"{source}: {share} have no odometry within {_FAR:g} s, so the scans alone give their motion")
