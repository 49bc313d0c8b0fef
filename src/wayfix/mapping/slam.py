"""One step of mapping: estimate the motion, register the scan on the local map, and close loops at each submap."""

import math
from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST, Scan
from wayfix.geometry.se2 import between, compose, composed, relative, wrap
from wayfix.mapping.atlas import STORED, WARP, Atlas, poses_of
from wayfix.mapping.distances import DistanceCheck, UncheckedStretch
from wayfix.mapping.escort import EscortFilter
from wayfix.mapping.leaps import LeapDetector
from wayfix.mapping.local import LENGTH, LocalMap
from wayfix.mapping.placing import place
from wayfix.mapping.targets import Target
from wayfix.mapping.views import SHORTEST, View, latest_view, limited
from wayfix.mapping.wheels import WheelWatch, fixes_position
from wayfix.numerics.matrix3 import Matrix3, add, round_covariance, sandwich, turning
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.icp import FAR
from wayfix.registration.lasers import NO_BEAMS
from wayfix.registration.likelihood import CROWD
from wayfix.registration.motion import FREE, FREE_STD, MODE
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose

CARRIED = round_covariance(FAR, math.pi)
"""How well the pose is known after the robot was carried off, or the recording paused."""
DRAWN_EVERY = 0.15
"""Metres of new ground between the scans that are drawn, so that standing still adds no weight to any."""
LEAST_DRIFT = round_covariance(1e-3, 1e-4)
"""Keeps the covariance of a submap in which the robot stood still invertible."""
T, LOG, NODE, TRAVEL, KEYFRAME, POSE = range(6)
"""Columns of a scan's row. TRAVEL is within its submap, and POSE, of three columns, is in the local map's frame."""


class SolvedTrack(NamedTuple):
    """A row for each scan. Poses are in the frame of the stored map's grid, or else of the first scan."""

    t: Array
    logs: Array
    poses: Array
    """NaN in a log that could not be placed."""
    keyframes: Array
    """The row of the last scan that was drawn, whose refinement each follows."""
    views: list[View]
    loops: Array
    """Shape (n, 2): pairs of rows that were found to be at one place."""
    rejected_loops: int
    open_loops: list[int]
    """Rows at which the robot seemed to be back at a place that the map has elsewhere."""
    weak_loops: list[int]
    """Rows at which a loop was closed at low odds."""
    against_odometry: list[bool]
    """For each log, whether its scans move against its odometry."""
    slow_odometry: list[bool]
    """For each log, whether its odometry comes too seldom to follow the robot by."""
    distances: list[float]
    """The metres driven in each log."""
    blind_steps: list[int]
    """Rows that only odometry ties to the earlier ones, over a long way."""
    guessed_steps: list[int]
    """Rows along stretches whose length neither odometry nor the scans give."""
    unchecked: list[UncheckedStretch]
    """Where the walls left the distance to odometry, and no loop makes up for that."""
    odometry_scales: list[float]
    """For each log, the true distance over that which its odometry reports; 1 if the scans cannot tell."""
    jumps: list[int]
    """Rows at which the scans leapt, and after which no loop tied them to the earlier ones."""

    @property
    def moved(self) -> bool:
        """Whether there is a view from a second place."""
        return bool(np.ptp(self.poses[[view.row for view in self.views]], axis=0).max() > DRAWN_EVERY)


@dataclass
class _Log:
    front: FrontEnd
    local: LocalMap
    distances: DistanceCheck
    escorts: EscortFilter = field(default_factory=EscortFilter)
    leaps: LeapDetector = field(default_factory=LeapDetector)
    wheels: WheelWatch = field(default_factory=WheelWatch)
    nodes: list[int] = field(default_factory=list)
    lasers: int = 0
    """How many had been heard from when a scan was last drawn."""
    offset: Pose = AT_REST
    """The local map's frame in that of the log's first scan, by the loops closed so far."""
    distance: float = 0.0
    misfit: bool = False
    """Whether the last scan did not fit. The next tells whether it was junk, or the first after a leap."""
    heading: float = math.nan
    """Odometry's, at the last keyframe."""
    turned_alike: float = 0.0
    """The sum of each turn by odometry times that by the scans [rad²]."""

    @property
    def against_odometry(self) -> bool:
        """Whether the scans drive or turn the other way, as those of a laser that faces back or hangs upside down."""
        return self.front.against_wheels > 0.5 or self.turned_alike < -(FREE_STD**2)


class Slam:
    def __init__(
        self, settings: Settings, stored: Target | None = None, start: tuple[Pose, Matrix3] | None = None
    ) -> None:
        """`start` is the first scan's pose on the `stored` map, and its covariance."""
        self._settings, self._atlas, self._started = settings, Atlas(settings.laser.range_std, stored), bool(start)
        if start:  # a node of its own, so that the first submap can still be tied to the map by its scans
            self._atlas.graph.add_edge(STORED, self._atlas.add(None), start[0], add(start[1], LEAST_DRIFT))
        self._frames = [AT_REST] * self._atlas.graph.nodes
        self._rows, self._count, self._keyframe = array("d"), 0, 0
        self._shortest = SHORTEST if settings.log.range_min is None else settings.log.range_min
        self._jumps: dict[int, int] = {}
        self._logs: list[_Log] = []
        self._begin_log()

    def next_log(self) -> None:
        self._cut()
        self._begin_log()

    def step(self, scan: Scan) -> Pose:
        """The robot's pose in the frame of its log's first scan."""
        log = self._log
        front, local = log.front, log.local
        scan = Scan(scan.t, scan.odometry, scan.ranges, limited(scan.laser, self._shortest), scan.velocity)
        scan = log.escorts.marked(log.wheels.checked(scan, local.pose))
        scan = front.sweeps.corrected(log.distances.scaled(scan))
        due, sees = front.observe(scan), front.beams.shape[1] > 0
        paused = log.leaps.paused(scan, log.distance, sees=sees)
        if due or paused or log.misfit or log.leaps.resumed or (len(front.lasers.latest) > log.lasers and sees):
            self._update(scan, paused=paused)
        pose = composed(local.pose, front.step)
        self._rows.extend((scan.t, len(self._logs) - 1, len(self._frames), local.travel, self._keyframe, *pose))
        self._count += 1
        return composed(log.offset, pose)

    def solve(self) -> SolvedTrack:
        """Place the logs on one another, close the loops that can now be found, and solve the graph."""
        self._cut()
        atlas, rows = self._atlas, np.array(self._rows).reshape(self._count, POSE + 3)
        graph, logs = atlas.graph, rows[:, LOG].astype(int)
        self._close_remaining()
        (poses, borne_out), joined = graph.solve(0, WARP if atlas.stored else None), graph.project(0).joined
        last_nodes = np.array([max(log.nodes, default=-1) for log in self._logs])
        nodes = np.minimum(rows[:, NODE].astype(int), last_nodes[logs])  # scans after the last that was drawn
        track = self._spread(rows, nodes, poses)
        track[~joined[nodes] | (nodes < 0)] = np.nan
        if not atlas.stored:
            track = np.column_stack(between(track[np.argmax(nodes == 0)], track.T))
        kept = [submap for node, submap in atlas.submaps.items() if joined[node]]
        views = sorted((view for one in kept for view in one.views + one.later_views), key=lambda view: view.row)
        last_rows = np.zeros(graph.nodes, int)
        last_rows[nodes[nodes >= 0]] = np.flatnonzero(nodes >= 0)
        first_rows = {node: submap.views[0].row for node, submap in atlas.submaps.items()}
        loose = [node for node in atlas.loose_steps() if joined[node] and node in first_rows]
        is_loop = graph.is_loop & joined[graph.pairs[:, 0]]
        on_stored = bool(atlas.stored) & (graph.pairs[:, 0] == STORED)
        return SolvedTrack(
            t=rows[:, T],
            logs=logs,
            poses=track,
            keyframes=rows[:, KEYFRAME].astype(int),
            views=views,
            loops=last_rows[graph.pairs[is_loop & borne_out & ~on_stored]],
            rejected_loops=int((is_loop & ~borne_out).sum()),
            open_loops=[last_rows[node] for node in atlas.open_loops(poses) if joined[node]],
            weak_loops=[last_rows[node] for node in atlas.weak + atlas.look_alikes(poses, joined) if joined[node]],
            against_odometry=[log.against_odometry for log in self._logs],
            slow_odometry=[log.wheels.lags for log in self._logs],
            distances=[log.distance for log in self._logs],
            unchecked=[
                one._replace(error=min(one.error, atlas.spread(nodes[one.first], nodes[one.last])))
                for log in self._logs
                for one in log.distances.stretches()
                if not np.isnan(track[one.first, 0])
            ],
            odometry_scales=[self._settings.motion.distance_scale * log.distances.scale for log in self._logs],
            jumps=[self._jumps[node] for node in loose if node in self._jumps],
            guessed_steps=[row for log in self._logs for row in log.wheels.guesses if not np.isnan(track[row, 0])],
            blind_steps=[first_rows[node] for node in loose if node not in self._jumps],
        )

    @property
    def is_empty(self) -> bool:
        return not self._atlas.submaps and self._log.local.is_empty

    def _begin_log(self) -> None:
        settings = self._settings
        self._log = _Log(FrontEnd(settings), LocalMap(settings.laser.range_std), DistanceCheck(settings.motion))
        self._logs.append(self._log)
        self._keyframe = self._count

    def _update(self, scan: Scan, *, paused: bool) -> None:
        log, view = self._log, latest_view(self._count, scan, self._log.front)
        front, local, step = log.front, log.local, log.front.motion.step.copy()
        if local.travel > LENGTH:
            self._cut()
        beams = view.beams() if view.scans else NO_BEAMS
        match = local.locate(beams, step)
        is_origin = not log.lasers and beams is not NO_BEAMS
        fixed = is_origin or fixes_position(match.information)
        front.sweeps.weigh(scan, match.pose, local.walls.match, local.walls.work)
        ground, lasers = local.ground(match.pose), len(front.lasers.latest)
        carried = paused or log.leaps.moved_unseen(step, ground)
        leapt = bool(log.nodes or not local.is_empty) and (carried or (log.misfit and match.hits < 1 - CROWD))
        if leapt or ground > LENGTH:
            self._cut(forget=True)
        if leapt:
            self._leap()
        log.misfit = not leapt and log.leaps.misfits(step, match.hits, beams.shape[1], ground)
        if log.misfit:
            beams, match = NO_BEAMS, local.locate(NO_BEAMS, step)
        if not math.isnan(turned := wrap(scan.odometry[2] - log.heading)):
            log.turned_alike += turned * front.step[2]
        log.distance += math.dist(local.pose[:2], match.pose[:2])
        local.move(match, step, front.commit())
        log.heading = scan.odometry[2]
        log.distances.note(self._count, match.pose, rolled=step[0, MODE] != FREE and not leapt, fixed=fixed)
        log.wheels.note(self._count, scan, log.distance, fixed=fixed)
        if beams.shape[1]:
            log.leaps.note(match.hits, leapt=leapt)
            if ground > DRAWN_EVERY or leapt or lasers > log.lasers:
                local.add(view, beams, ground)
                log.lasers, self._keyframe = lasers, self._count

    def _leap(self) -> None:
        """Loosen the next submap from the last. If the scan before was the first to misfit, it goes with the next."""
        node, first = len(self._frames), self._count - self._log.misfit
        self._jumps[node], self._keyframe = first, self._count
        if self._log.misfit:
            row = first * (POSE + 3)
            self._rows[row + NODE], self._rows[row + TRAVEL], self._rows[row + KEYFRAME] = node, 0.0, self._count

    def _cut(self, *, forget: bool = False) -> None:
        log, atlas, pose = self._log, self._atlas, self._log.local.pose
        if log.local.is_empty:
            if forget:
                log.local.forget()
            return
        submap, drift = log.local.cut(forget=forget)
        node = atlas.add(submap)
        if log.nodes or (self._started and len(self._logs) == 1):
            last = self._frames[-1]
            drift = add(sandwich(turning(-last[2]), drift), CARRIED if node in self._jumps else LEAST_DRIFT)
            atlas.graph.add_edge(node - 1, node, relative(last, pose), drift)
        log.nodes.append(node)
        self._frames.append(pose)
        edges = len(atlas.graph.edges)
        atlas.close_loops(node, prune=True)
        if len(atlas.graph.edges) > edges:
            (first,) = poses_of(atlas.graph.project(node).poses, log.nodes[:1])
            log.offset = composed(self._frames[log.nodes[0]], relative(composed(pose, first), AT_REST))

    def _close_remaining(self) -> None:
        """Each log that is placed and each weak loop may bring others within reach, so all are then tried again."""
        atlas = self._atlas
        logs = [[node for node in log.nodes if node in atlas.submaps] for log in self._logs if log.nodes]
        nearest: int | None = 0
        while nearest is not None:
            joined = atlas.graph.project(0).joined
            for node in sorted(np.flatnonzero(joined).tolist(), key=lambda node: abs(node - (nearest or 0))):
                if node in atlas.submaps:
                    atlas.close_loops(node)
            tried = (place(atlas, nodes, 0) for nodes in logs if not joined[nodes[0]])
            nearest = next((node for node in tried if node is not None), None)
            nearest = atlas.close_weak_loop() if nearest is None else nearest

    def _spread(self, rows: Array, nodes: Array, poses: Array) -> Array:
        """Each scan's pose, between what its own submap and the nearer of that one's neighbours make of it."""
        frames, share = np.array(self._frames), (rows[:, TRAVEL] / LENGTH).clip(0, 1) - 0.5
        follows = np.zeros(len(frames) + 1, bool)
        follows[[node for log in self._logs for node in log.nodes[1:] if node not in self._jumps]] = True
        others = np.where(share < 0, nodes - follows[nodes], nodes + follows[nodes + 1])
        own, other = (np.array(compose(poses[of].T, between(frames[of].T, rows[:, POSE:].T))) for of in (nodes, others))
        apart = other - own
        apart[2] = wrap(apart[2])
        return (own + np.abs(share) * apart).T
