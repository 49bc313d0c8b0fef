"""The error of a track's relative poses."""

import numpy as np

from wayfix.core.relations import Relations
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import SAME_TIME
from wayfix.geometry.se2 import between

REVISIT = 60
"""Seconds between two scans beyond which their relation spans a loop."""


def relation_errors(track: Trajectory, relations: Relations) -> dict[str, float]:
    """Metres and radians, for summary.json. Every relation must lie within the track, so that none is dodged."""
    (first, last), t = (track.t.min(), track.t.max()), relations.t
    if t.min() < first - SAME_TIME or t.max() > last + SAME_TIME:
        raise InputError(
            f"the relations run from {t.min():.3f} to {t.max():.3f} s and the track from {first:.3f} to {last:.3f} s; "
            "give relations of this log"
        )
    x, y, yaw = between(relations.steps.T, between(track.at(t[:, 0]).T, track.at(t[:, 1]).T))
    metres, revisit = np.hypot(x, y), np.abs(t[:, 1] - t[:, 0]) > REVISIT
    errors = {"relations": len(t), "mean_error": float(metres.mean()), "mean_yaw_error": float(np.abs(yaw).mean())}
    if revisit.any():
        again = metres[revisit]
        errors |= {
            "revisits": len(again),
            "revisit_mean_error": float(again.mean()),
            "revisit_max_error": float(again.max()),
        }
    return errors
