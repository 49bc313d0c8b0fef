from pathlib import Path
from typing import Literal

from wayfix.cli.common import DEFAULTS, Common


def track(
    file: Path,
    /,
    *,
    filter: Literal["ukf", "ekf"] | None = None,
    model: Literal["ctrv", "cv"] | None = None,
    smooth: bool = False,
    reference: Path | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Track one object from lidar and radar returns.

    Parameters
    ----------
    file
        Lines of "L x y t" and "R range bearing rate t" with t in microseconds, or a CSV file with a header.
    filter
        The unscented Kalman filter, which is the default, or the extended one.
    model
        Constant turn rate and speed, which is the default, or constant velocity.
    smooth
        Use the whole log for every row.
    reference
        A TUM trajectory to score against.
    """
    from wayfix.jobs.track import track

    common.run("track", track, file, filter=filter, model=model, smooth=smooth or None, reference=reference)
