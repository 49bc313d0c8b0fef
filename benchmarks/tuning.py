"""The figures on real logs in docs/tune.md."""

import numpy as np
from harness import DATA

import wayfix


def tune_and_score(name, stretch):
    folder = DATA / name
    scans = [
        scan._replace(odometry=(stretch * scan.odometry[0], stretch * scan.odometry[1], scan.odometry[2]))
        for scan in wayfix.open_log(folder / f"{name}.clf.bz2")
    ]
    inputs = wayfix.LaserLog(lambda: iter(scans)), folder / "map.yaml", np.loadtxt(folder / "start.txt", delimiter=",")
    tuned = wayfix.tune(*inputs)
    before, after = (
        wayfix.localize(*inputs, reference=folder / "reference.tum", settings=settings).summary["rmse"]
        for settings in (None, tuned.settings)
    )
    print(f"{name}, odometry × {stretch}: RMSE {before:.3f} m, tuned {after:.3f} m\n{tuned}\n")


if __name__ == "__main__":
    for name, stretch in ("intel", 1), ("intel", 1.25), ("fr079", 1):
        tune_and_score(name, stretch)
