"""Arithmetic on single poses of plain floats, compiled: a live step does a dozen of these."""

from wayfix.core.compiled import kernel
from wayfix.core.geometry import between, compose
from wayfix.core.types import Pose


@kernel
def composed(frame: Pose, pose: Pose) -> Pose:
    return compose(frame, pose)


@kernel
def relative(frame: Pose, pose: Pose) -> Pose:
    return between(frame, pose)
