"""The whole filter: its memory, and the loop that takes it from readings to rows."""

from typing import NamedTuple

import numpy as np

from wayfix.errors import InputError
from wayfix.filters.kalman.workspace import WorkRecord, Workspace
from wayfix.geometry import rotations
from wayfix.navigation import priors
from wayfix.navigation.bank import CAPACITY, FIRST, SPARE, HypothesisBank, start_trials, weigh
from wayfix.navigation.clock import note_row
from wayfix.navigation.hypothesis import advance
from wayfix.navigation.intake import Feed, Intake, close_step, next_step
from wayfix.navigation.levels import weigh_trial
from wayfix.navigation.memory import (
    COASTING,
    LEVELS,
    REJECTED,
    USED,
    FilterSetup,
    FilterStep,
    MotionHypothesis,
    TrackRow,
)
from wayfix.navigation.mixture import blend
from wayfix.navigation.monitor import FixMonitor, close_verdict, judge, open_step, suspects_fix, trial
from wayfix.navigation.prediction import ANYWHERE
from wayfix.navigation.rivals import prune, renew
from wayfix.navigation.rows import assess, sum_odometry
from wayfix.navigation.senses import ignores
from wayfix.navigation.state import COASTING_SIZE, DELAY, DRIFT, POSITION, STATE, VELOCITY, VELOCITY_DELAY, quaternion
from wayfix.numerics.compiled import lean_kernel, lean_routine
from wayfix.numerics.records import Record
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array

_FAILED = -1


class NavigatorMemory(Record):
    setup: FilterSetup
    intake: Intake
    step: FilterStep
    monitor: FixMonitor
    bank: HypothesisBank
    row: TrackRow
    """The last estimate."""
    spare_row: TrackRow


class RunLog(NamedTuple):
    """Where a run leaves as many of its rows, steps and verdicts on fixes as there is room for."""

    rows: Array = np.zeros(0, TrackRow.layout())
    steps: Array = np.zeros(0, FilterStep.layout())
    verdicts: Array = np.zeros(0, np.int8)


@lean_routine
def _take_step(work: WorkRecord, m: NavigatorMemory, members: Array, learns: bool) -> None:
    """Trials of the noise levels bear only on later steps. So a step that none will follow `learns` nothing."""
    bank, step = m.bank, m.step
    for which in range(LEVELS):
        step.levels[which] = priors.LEVEL_STEP ** float(bank.levels[which].steps)
    open_step(m.monitor, step)
    if renew(bank, members, step, m.setup, m.row):
        m.intake.clock_offset = 0.0  # a mended clock may be why they failed
    if step.fix.number:
        step.verdict = _judge_fix(work, m, members)
        m.intake.clock_offset -= step.clock_step
    close_verdict(m.monitor, step)

    start_trials(bank, members, step, learns)
    for i in range(CAPACITY):
        if bank.alive[i]:
            advance(work, members[i], step, m.setup)
    for which in range(LEVELS):
        if bank.alive[which]:
            weigh_trial(bank.levels[which], members[which], members[bank.levels[which].parent], step.t)
    weigh(bank, members, step)
    step.leader = members[bank.leader].origin

    was, course = m.row.kind, rotations.yaw_of(quaternion(m.row.orientation))
    blend(work, bank, members, step, m.setup, m.row, m.spare_row)
    assess(members[bank.leader], step, m.row)
    sum_odometry(step, m.row, course if was == COASTING else np.nan)
    note_row(m.monitor.watch, m.row)
    prune(bank, members, step, m.row)


@lean_routine
def _judge_fix(work: WorkRecord, m: NavigatorMemory, members: Array) -> int:
    """An unlikely hypothesis may explain a fix too, but has to do it better."""
    if not m.monitor.accuracy.level:
        return USED
    members[SPARE] = members[m.bank.leader]
    seen = trial(work, members[SPARE], m.step, m.setup)
    limit = priors.SURPRISE if m.monitor.verdict == REJECTED else priors.FAULT  # a fault lasts
    misfit, doubted = seen.misfit, seen.misfit >= limit and suspects_fix(m.monitor, m.step.fix, seen)
    for i in range(FIRST, CAPACITY):
        if m.bank.alive[i] and not misfit < limit and not (doubted and ignores(members[i], m.step)):
            members[SPARE] = members[i]
            misfit = trial(work, members[SPARE], m.step, m.setup).misfit + min(-2 * members[i].score, 0.5 * limit)
    return judge(m.monitor, m.step, m.setup, seen, misfit < limit)


@lean_kernel
def _run(work: Array, memory: Array, members: Array, feed: Feed, log: RunLog) -> int:
    m, count = memory[0], 0
    while True:
        due = next_step(m.intake, m.setup, feed)
        if np.isnan(due):
            return count
        close_step(m.intake, due, m.step)
        _take_step(work[0], m, members, due < feed.until)
        if not np.isfinite(m.row.position[0] + m.row.position_covariance[0, 0]):
            return _FAILED
        if count < len(log.rows):
            log.rows[count] = m.row
        if count < len(log.steps):
            log.steps[count] = m.step
        if 0 < m.step.fix.number <= len(log.verdicts):
            log.verdicts[m.step.fix.number - 1] = m.step.verdict
        count += 1


class NavigatorCopy(NamedTuple):
    memory: Array
    places: Array
    members: Array


class Navigator:
    """A `local` one has no fixes, and starts at the origin, facing along x or as its compass says."""

    def __init__(self, options: FuseSettings, local: bool) -> None:
        self.work = Workspace(STATE, len(STATE), "ekf")
        self.memory, self.members = NavigatorMemory.allocate(), np.zeros(CAPACITY, MotionHypothesis.layout())
        self._bytes = self.memory.view(np.uint8), self.members.view(np.uint8).reshape(CAPACITY, -1)
        self._alive = self.memory["bank"]["alive"][0]
        mount = options.imu_mount or (0.0,) * 6
        antenna = mount[:3] if local else (*(options.antenna or ()), 0.0, 0.0, 0.0)[:3]
        self.memory["setup"] = FilterSetup.allocate(
            period=1 / options.rate,
            local=local,
            carried=options.carried and not local,
            fix_std=options.gps_std,
            patience=options.patience,
            delay_std=options.gps_delay_std,
            gyro_bias_std=options.gyro_bias_std,
            wheel_scale_std=options.wheel_scale_std,
            has_mount=options.imu_mount is not None,
            mount=rotations.conjugate(rotations.from_euler(*mount[3:])),
            imu_place=mount[:3],
            has_antenna=options.antenna is not None,
            antenna=antenna,
        )
        intake, monitor, bank = (self.memory[name] for name in ("intake", "monitor", "bank"))
        intake["t"] = intake["fix"]["t"] = monitor["used_t"] = monitor["mended_t"] = -np.inf
        monitor["watch"]["track"]["t"] = monitor["watch"]["rejected"]["t"] = -np.finfo(np.float32).max
        self._start, self._clock_offset = intake["start"][0], intake["clock_offset"]
        self._start[:], bank["leader"], bank["whole"], self._alive[FIRST] = 0 if local else np.nan, FIRST, FIRST, 1
        self.memory["row"]["orientation"] = rotations.IDENTITY
        self.first = _first_hypothesis(options, antenna if local else None)
        self.members[FIRST] = self.first[0]

    def run(self, feed: Feed, log: RunLog | None = None) -> int:
        """Take in the feed's readings. Returns the number of steps."""
        count = _run(self.work.record, self.memory, self.members, feed, log or _NO_LOG)
        if count == _FAILED:
            raise InputError(
                f"the readings just before t = {self.memory['step']['t'][0]:.3f} s are too large to be real"
            )
        return count

    @property
    def start(self) -> Array:
        """What the rows' positions are counted from. It is NaN along an axis that no fix has given."""
        return self._start

    @property
    def clock_offset(self) -> float:
        """What is added to the fixes' stamps, since their clock jumped."""
        return float(self._clock_offset[0])

    def copy(self) -> NavigatorCopy:
        places = self._alive.nonzero()[0]
        return NavigatorCopy(self._bytes[0].copy(), places, self._bytes[1][places])

    def restore(self, copy: NavigatorCopy) -> None:
        self._bytes[0][:], self._bytes[1][copy.places] = copy.memory, copy.members


_NO_LOG = RunLog()


def _first_hypothesis(options: FuseSettings, place: tuple[float, ...] | None) -> Array:
    """It coasts, from a known `place` or from anywhere."""
    first, variances = (
        MotionHypothesis.allocate(size=COASTING_SIZE, kind=COASTING, factors=1, usual_scatter=0.5),
        np.zeros(COASTING_SIZE),
    )
    mean = first["mean"][0]
    mean[STATE.index("attitude")] = mean[STATE.index("mount")] = rotations.IDENTITY
    mean[POSITION : POSITION + 3], mean[DELAY] = place or 0, options.gps_delay
    variances[POSITION : POSITION + 3], variances[DRIFT:DELAY] = 0 if place else ANYWHERE, 1
    variances[VELOCITY : VELOCITY + 3] = np.square(priors.TOP_SPEED * np.array([1, 1, priors.STEEP]))
    variances[[DELAY, VELOCITY_DELAY]] = options.gps_delay_std**2
    first["covariance"][0, :COASTING_SIZE, :COASTING_SIZE] = np.diag(variances)
    first["origin"]["born"], first["origin"]["agility"] = -1, priors.AGILITY
    weight = priors.CORRELATION_TIME / priors.SCATTER_TIME  # the first guess counts for a small part of a reading
    for name in ("position_scatter", "velocity_scatter"):
        first[name]["squares"], first[name]["freedom"] = 0.5 * weight, weight
    return first
