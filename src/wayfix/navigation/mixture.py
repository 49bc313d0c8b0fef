"""One row from all of the bank's hypotheses."""

import numpy as np

from wayfix.filters.kalman.workspace import WorkRecord
from wayfix.geometry import rotations
from wayfix.geometry.se2 import wrap
from wayfix.navigation import priors
from wayfix.navigation.bank import CAPACITY, FIRST, HypothesisBank
from wayfix.navigation.hypothesis import take_up
from wayfix.navigation.memory import (
    COASTING,
    FilterSetup,
    FilterStep,
    SensorConstant,
    TrackRow,
)
from wayfix.navigation.rows import describe, note_constants
from wayfix.navigation.state import quaternion
from wayfix.numerics.compiled import lean_routine, routine
from wayfix.numerics.vector3 import ZERO, plus, read
from wayfix.typedefs import Array


@lean_routine
def blend(
    work: WorkRecord,
    bank: HypothesisBank,
    members: Array,
    step: FilterStep,
    setup: FilterSetup,
    row: TrackRow,
    other: TrackRow,
) -> None:
    """The row is the leader's, with the position, heading and spread of the whole mixture. `other` is scratch."""
    leader = members[bank.leader]
    take_up(work, leader)
    describe(work, leader, step, setup, row)
    note_constants(work, leader, step, row)
    total, shift, ahead, aside, yaw = 1.0, ZERO, 1.0, 0.0, rotations.yaw_of(quaternion(row.orientation))
    for i in range(FIRST, CAPACITY):
        if not bank.alive[i] or i == bank.leader or not members[i].score > -2 * priors.MARGIN:
            continue
        take_up(work, members[i])
        describe(work, members[i], step, setup, other)
        weight, turned = np.exp(members[i].score), wrap(rotations.yaw_of(quaternion(other.orientation)) - yaw)
        apart = plus(read(other.position), -1.0, read(row.position))
        faster = plus(read(other.velocity), -1.0, read(row.velocity))
        total, shift = total + weight, plus(shift, weight, apart)
        ahead, aside = ahead + weight * np.cos(turned), aside + weight * np.sin(turned)
        other.attitude_covariance[2, 2] += turned**2
        if members[i].kind != COASTING and leader.kind != COASTING:
            note_constants(work, members[i], step, other)
            _mix(row.gyro_bias, other.gyro_bias, weight / total)
            _mix(row.accel_bias, other.accel_bias, weight / total)
            _mix(row.turn_scale, other.turn_scale, weight / total)
            _mix(row.wheel_scale, other.wheel_scale, weight / total)
            _mix(row.delay, other.delay, weight / total)
        for a in range(3):
            for b in range(3):
                row.position_covariance[a, b] += weight * (other.position_covariance[a, b] + apart[a] * apart[b])
                row.velocity_covariance[a, b] += weight * (other.velocity_covariance[a, b] + faster[a] * faster[b])
                row.attitude_covariance[a, b] += weight * other.attitude_covariance[a, b]
    # Headings all round the circle have no mean, and then the leader's stands.
    turn = np.arctan2(aside, ahead) * (np.hypot(ahead, aside) > 0.5 * total)
    orientation = rotations.multiply(rotations.from_yaw(turn), quaternion(row.orientation))
    for a in range(4):
        row.orientation[a] = orientation[a]
    for a in range(3):
        row.position[a] += shift[a] / total
        for b in range(3):
            row.position_covariance[a, b] = (row.position_covariance[a, b] - shift[a] * shift[b] / total) / total
            row.velocity_covariance[a, b] /= total
            row.attitude_covariance[a, b] /= total


@routine
def _mix(ours: SensorConstant, theirs: SensorConstant, share: float) -> None:
    """Give ours the mean and variance of a mixture, of which theirs has this share."""
    apart = theirs.value - ours.value
    ours.value += share * apart
    ours.variance += share * (theirs.variance - ours.variance + (1 - share) * apart**2)
