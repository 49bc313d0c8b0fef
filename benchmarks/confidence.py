"""The figures under "Measured" in docs/localize.md, and its picture. It borrows the tests' cases."""

import sys
from pathlib import Path

import numpy as np
from harness import DATA
from PIL import Image, ImageDraw

import wayfix

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import hard_cases
from lidar_cases import carmen

BANDS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.01]


def clean_logs():
    for name in ("intel", "fr079", "killian"):
        case = carmen(DATA / name)
        start, reference = np.loadtxt(DATA / name / "start.txt", delimiter=","), DATA / name / "reference.tum"
        log = wayfix.LaserLog(lambda case=case: iter(case.scans))
        summary = wayfix.localize(log, case.grid, start, reference=reference).summary
        figures = "RMSE {rmse:.4f} m, worst {max_error:.2f} m, {tracking:.1%} tracking".format(**summary)
        print(f"{name}: {figures}, heading {np.degrees(summary['yaw_rmse']):.2f}°")


def recovery():
    for name in ("intel", "fr079", "killian"):
        print(f"{name} with a third blocked: {np.mean(hard_cases.crowded(DATA, name)[1] < 0.3):.1%} within 0.3 m")
    wrong = [
        np.flatnonzero(error > 0.5)
        for name in ("intel", "fr079")
        for _, error in hard_cases.kidnappings(DATA, name, 40)
    ]
    for what, runs, first in ("kidnapped", wrong[::2], 100), ("no start", wrong[1::2], 0):
        scans = [max(rows.max(initial=-1) + 1 - first, 0) for rows in runs]
        print(f"{what}, {len(runs)} runs: right within {np.quantile(scans, 0.9):.0f} scans in 90%, {max(scans)} in all")


def calibration():
    confidence, right = hard_cases.pooled(DATA)
    print(f"{len(right):,} scans; tracking while wrong: {np.mean((confidence >= 0.9) & ~right):.3%}")
    shifted = [hard_cases.moved_racks(1.0, seed, True) for seed in range(3)]
    fooled = np.concatenate([(result.confidence >= 0.9) & (error > 1) for result, error in shifted])
    print(f"  with all racks moved one way: {fooled.sum():,} of {len(fooled):,} scans more")
    picture = Image.new("RGB", (1120, 800), "white")
    pen = ImageDraw.Draw(picture)

    def at(stated, found):
        return 150 + 900 * stated, 680 - 620 * found

    for tick in np.linspace(0, 1, 6):
        pen.line([at(0, tick), at(1, tick)], "#e4e4e4", 2)
        pen.text(at(-0.02, tick), f"{tick:.0%}", "black", anchor="rm", font_size=26)
        pen.text(at(tick, -0.03), f"{tick:.1f}", "black", anchor="mt", font_size=26)
    pen.text(at(0.5, -0.11), "stated confidence", "black", anchor="mt", font_size=28)
    pen.text(at(-0.12, 1.06), "share of scans that are right", "black", anchor="lm", font_size=28)
    pen.line([at(0, 0), at(1, 1)], "#999999", 3)
    pen.text(at(0.62, 0.1), "below the line is too sure", "#777777", anchor="lm", font_size=24)
    band, points = np.digitize(confidence, BANDS), []
    for number in np.unique(band):
        stated, found = confidence[band == number].mean(), right[band == number].mean()
        print(f"  from {BANDS[number - 1]}: {np.sum(band == number):,} scans, {found:.2%} right")
        points.append(at(stated, found))
        pen.circle(points[-1], 10, "#0072b2")
    pen.line(points, "#0072b2", 4)
    picture.save(Path(__file__).parents[1] / "docs/confidence.png", optimize=True)


if __name__ == "__main__":
    clean_logs()
    recovery()
    calibration()
