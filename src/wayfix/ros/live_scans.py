"""Scans with their odometry, from a tf tree that is learned on the way and may change."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache, partial
from math import inf
from typing import NamedTuple

from wayfix.console import notices
from wayfix.core.pairing import LOOK_AHEAD, Pairing
from wayfix.core.scans import Scan
from wayfix.errors import InputError
from wayfix.geometry.se3 import planar
from wayfix.io.logs import adjusted
from wayfix.io.ros.messages import ScanMessage, StampedTransform
from wayfix.io.ros.poses import LATEST_CLICK
from wayfix.io.ros.stream import MAX_TILT_DEG, OdometrySource, ScanStream, is_level
from wayfix.io.ros.tf import Chain, Tree
from wayfix.ros.parameters import AmclSetup
from wayfix.typedefs import Pose

LEAST_PATIENCE = 1.0
"""Seconds that a scan waits for its odometry, however small `transform_tolerance` is."""
MOST_UNJOINED = 10
"""Scans that wait for tf to reach their frame, as in AMCL."""


class _NotJoined(InputError):
    """What tf lacks may yet come."""


class LiveScan(NamedTuple):
    scan: Scan
    stamp: int
    """The scan's own, in nanoseconds."""
    base: Pose
    """In the odom frame. Where tf's is static, the scan itself has no odometry."""


class LiveScans:
    def __init__(self, setup: AmclSetup, tree: Tree) -> None:
        self.tree, self._log = tree, setup.settings.log
        self._odom, self._base = setup.options.odom_frame_id, setup.options.base_frame_id
        self._patience = max(setup.options.transform_tolerance, LEAST_PATIENCE)
        self._adjusted = lru_cache(maxsize=256)(partial(adjusted, settings=self._log))
        self._pairing, self._stamps, self._unpaired = Pairing(self._log.clock_offset), deque[int](), deque[LiveScan]()
        self._unjoined: list[tuple[str, ScanMessage, int]] = []
        """Scans whose frame tf does not reach yet, each with its topic and stamp."""
        self.fault = ""
        """Why the last scan was left out, if it was."""
        self._join()

    @property
    def waiting(self) -> bool:
        """Whether a scan waits for tf."""
        return bool(self._stamps or self._unjoined or self._unpaired)

    def on_transforms(self, transforms: list[StampedTransform], static: bool) -> None:
        stale = [stamped.child for stamped in transforms if self.tree.follow(stamped, static)]
        if stale and (self._stream is None or not self._frames.isdisjoint(stale)):
            self._join()
        if self._stream and not static:
            for t, pose in self._stream.on_transforms(transforms):
                self._pairing.add_odometry(t, pose)
            self._pairing.forget_old()
        if stale and self._unjoined:
            self._admit(self._unjoined[-1][1].t)

    def on_scan(self, topic: str, message: ScanMessage, stamp: int) -> None:
        self._unjoined.append((topic, message, stamp))
        self._admit(message.t)

    def ready(self) -> Iterator[LiveScan]:
        """The scans that odometry has reached. Those that have waited too long are left out."""
        while self._unpaired:
            self.fault = ""
            yield self._unpaired.popleft()
        pairing, waiting = self._pairing, self._pairing.waiting
        while waiting:
            first, far = waiting[0][0], pairing.far
            if pairing.is_covered():
                scan, stamp = pairing.pop(), self._stamps.popleft()
                if pairing.far == far:
                    self.fault = ""
                    yield LiveScan(scan, stamp, scan.odometry)
                    continue
            elif abs(waiting[-1][0].t - first.t) > self._patience or len(waiting) > LOOK_AHEAD:
                waiting.popleft()
                self._stamps.popleft()
            else:
                return
            self._leave_out(
                f"tf has no transform from {self._odom} to {self._base} at the scans' stamps",
                f"; a scan is stamped {first.t:.3f}, and the newest transform {pairing.newest:.3f}",
            )

    def base_at(self, t: float) -> Pose | None:
        """The base in the odom frame at a recent `t`, or else at present. None until tf gives it.

        A click's stamp is often zero, or by another machine's clock.
        """
        newest = self._pairing.newest
        if self._standing is not None or newest == -inf:
            return self._standing
        return self._pairing.odometry_at(t if t and 0 < newest - t < LATEST_CLICK else newest)

    def _join(self) -> None:
        route = self.tree.routes(self._odom).get(self._base)
        self._stream, self._lasers, self._frames, self._standing = None, set[str](), set(route or ()), None
        if route:
            chain = Chain(self.tree, route)
            self._standing = None if chain.moving else planar(chain.transform)
            self._stream = ScanStream(self.tree, OdometrySource(None, self._odom * bool(chain.moving), route), "amcl")

    def _admit(self, now: float) -> None:
        early, self._unjoined = self._unjoined, []
        for index, (topic, message, stamp) in enumerate(early):
            try:
                scan = self._scan(topic, message)
            except InputError as fault:
                patient = abs(now - message.t) <= self._patience and len(early) - index <= MOST_UNJOINED
                if isinstance(fault, _NotJoined) and patient:
                    self._unjoined.append((topic, message, stamp))
                else:
                    self._leave_out(str(fault))
                continue
            if self._standing is None:
                self._pairing.add_scan(scan)
                self._stamps.append(stamp)
            else:
                self._unpaired.append(LiveScan(scan, stamp, self._standing))

    def _scan(self, topic: str, message: ScanMessage) -> Scan:
        if self._stream is None:
            raise self._not_joined(self._odom, self._base)
        if (name := f"{topic} ({message.frame})") not in self._lasers:
            route = [self._base] if self._log.mount else self.tree.routes(self._base).get(message.frame)
            if route is None:
                raise self._not_joined(self._base, message.frame or "an unnamed frame")
            if not is_level(Chain(self.tree, route).transform):
                raise InputError(f"the laser {message.frame} is tilted by more than {MAX_TILT_DEG}°")
            self._stream.add_laser(name, route)
            self._lasers.add(name)
            self._frames.update(route)
        scan = self._stream.on_scan(name, message)
        assert scan is not None  # each frame was added as a laser of its own
        return scan._replace(laser=self._adjusted(scan.laser))

    def _not_joined(self, start: str, end: str) -> InputError:
        nearest = list(self.tree.routes(start))[1:9] or self.tree.frames()[:30]
        frames = f"it has {', '.join(nearest)}" if nearest else "nothing has come on it"
        return _NotJoined(f"tf does not join {start} to {end}; {frames}")

    def _leave_out(self, cause: str, detail: str = "") -> None:
        self.fault = cause
        notices.warning(f"scans are left out: {cause}{detail}")
