"""Two-filter smoothing: one belief for each scan, from a forward pass over the log and a backward one."""

import numpy as np

from wayfix.core.status import RIGHT, TRACKING, UNCERTAIN
from wayfix.geometry.se2 import wrap
from wayfix.localization.run import CAUSES, LocalizationRun
from wayfix.localization.status import SURE, Cause
from wayfix.registration.likelihood import GROSS, HAZARD

AGREE = -2 * np.log(HAZARD)
"""The squared Mahalanobis distance at which an error of one Gaussian is as unlikely as a jump."""


def merge_passes(run: LocalizationRun, backward: LocalizationRun) -> None:
    """Where the two passes agree, average them. Where they do not, at most one is right: keep the likelier."""
    poses, covariances, other = backward.poses[::-1], backward.covariances[::-1], backward.confidence[::-1]
    offset = poses - run.poses
    offset[:, 2] = wrap(offset[:, 2])
    gain = run.covariances @ np.linalg.inv(both := run.covariances + covariances)
    agree = np.einsum("ni,ni->n", offset, np.linalg.solve(both, offset[..., None])[..., 0]) < AGREE
    # A rival place or a lost pose has no Gaussian error to average; a blind stretch has.
    gaussian = [CAUSES.index(cause) for cause in (Cause.NONE, Cause.BLIND, Cause.FROZEN, Cause.FEATURELESS)]
    agree &= np.isin(run.cause, gaussian) & np.isin(backward.cause[::-1], gaussian)
    apart = ~agree & (np.hypot(offset[:, 0], offset[:, 1]) > RIGHT)

    # Either pass may not yet have noticed a jump, so this scan's own fit counts besides.
    worse = np.nan_to_num(run.misfit - backward.misfit[::-1])
    ours = run.confidence * (1 - other + HAZARD) * np.exp(-GROSS * worse.clip(0))
    theirs = other * (1 - run.confidence + HAZARD) * np.exp(GROSS * worse.clip(max=0))
    neither = (1 - run.confidence + HAZARD) * (1 - other + HAZARD)
    # Passes that are near each other speak of one place, and the surer knows its status; the fit tells the better pose.
    surer = np.where(apart, theirs > ours, other > run.confidence)
    better = np.where(agree, surer, theirs > ours)
    # Both passes read the same scans and map, so their agreement is no further evidence, of the place or the pose.
    confidence = np.where(
        apart, np.maximum(ours, theirs) / (ours + theirs + neither), np.maximum(run.confidence, other)
    )
    intersection, averaged = 2 * gain @ covariances, run.poses + np.einsum("nij,nj->ni", gain, offset)
    averaged[:, 2] = wrap(averaged[:, 2])

    for take, names in (better, ("poses", "covariances", "fit", "misfit")), (surer, ("status", "cause")):
        for name in names:
            getattr(run, name)[take] = getattr(backward, name)[::-1][take]
    run.poses[agree], run.covariances[agree] = averaged[agree], (intersection + intersection.swapaxes(1, 2))[agree] / 2
    torn = (run.status == TRACKING) & (confidence < SURE)
    run.confidence[:], run.status[torn], run.cause[torn] = confidence, UNCERTAIN, CAUSES.index(Cause.AMBIGUOUS)
    run.covariances[torn] += np.einsum("n,ni,nj->nij", 1 - confidence[torn], offset[torn], offset[torn])
