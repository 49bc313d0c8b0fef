"""MRPT's `pf-localization` (Debian's mrpt-apps) on the first scans of a CARMEN log."""

import bz2
import re
import shutil
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

CONFIG = """
[KLD_options]
KLD_binSize_XY=0.1
[PF_options]
PF_algorithm=0
resamplingMethod=3
adaptiveSampleSize=0
BETA=1
sampleSize=1
[LocalizationExperiment]
map_file=map.gridmap.gz
rawlog_file=log.rawlog
logOutput_dir=out
3DSceneFrequency=-1
experimentRepetitions=1
particles_count=2000
init_PDF_mode=1
init_PDF_min_x={x[0]}
init_PDF_max_x={x[1]}
init_PDF_min_y={y[0]}
init_PDF_max_y={y[1]}
init_PDF_min_phi_deg={yaw[0]}
init_PDF_max_phi_deg={yaw[1]}
SHOW_PROGRESS_3D_REAL_TIME=false
[MetricMap]
occupancyGrid_count=1
[MetricMap_occupancyGrid_00_likelihoodOpts]
likelihoodMethod=4
LF_decimation=3
"""


def update_seconds(folder, start):
    """The median time of one update at 2,000 particles by 60 beams, as MRPT itself logs it; None if not installed."""
    if not shutil.which("pf-localization"):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        with bz2.open(next(folder.glob("*.bz2")), "rt") as lines:
            Path(scratch, "log.clf").write_text("".join(islice(lines, 2500)))
        x, y, yaw = np.add.outer(start, [-0.1, 0.1])
        Path(scratch, "run.ini").write_text(CONFIG.format(x=x, y=y, yaw=np.degrees(yaw)))
        for line in (
            ["carmen2rawlog", "-q", "-i", "log.clf", "-o", "log.rawlog"],
            ["ros-map-yaml2mrpt", "-q", "-i", folder / "map.yaml", "-d", "."],
            ["pf-localization", "run.ini"],
        ):
            done = subprocess.run(line, cwd=scratch, check=True, capture_output=True, text=True)
    return float(np.median([float(ms) for ms in re.findall(r"Done in ([\d.]+)ms", done.stdout)])) / 1000
