"""Finding every place on a map where one scan fits.

Each heading is scored at every 0.2 m by adding shifted copies of a coarse image of bytes, dozens to an instruction.
That takes a fixed time, however cluttered the map, and cuts into equal pieces that a live robot can spread over steps.
"""

from collections.abc import Generator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.geometry.se2 import transform
from wayfix.maps.walls import BORDER, Walls
from wayfix.models.scan import END_X, END_Y, ORIGIN_X, ORIGIN_Y, RANGE
from wayfix.numerics.compiled import kernel
from wayfix.registration.icp import FAR, NEAR
from wayfix.registration.likelihood import FOREIGN, LEAST_MISFIT
from wayfix.typedefs import Array

SPACING = 0.2  # metres between places: within what registration then draws in, and finer than a doorway
LONGEST = 4 * FAR  # metres; farther end points are not searched with
ENDS, GAPS = 40, 24  # points that should lie on a wall, and that should lie in open space; together a multiple of 8
END_SCORE, GAP_SCORE = 5, 2  # the most that each can score; the sum fits a byte
SECTORS = 12  # a place keeps its best heading in each of these
RUN = 4096  # places scored at a time, in the first-level cache
PIECE = 600_000_000  # bytes added between pauses: about 6 ms
KEPT = 400  # the most places returned, of those that score better than a foreign map would
u8 = np.uint8


class Places(NamedTuple):
    poses: Array
    """Shape (n, 3) in the local frame, best first."""
    complete: bool
    """False if there were more places nearly as good as the best than could be kept."""


class _Coarse(NamedTuple):
    layers: Array
    """Scores for an end point, scores for a gap, and where the robot may stand."""
    size: float
    centre: float
    """How far into a coarse cell it was sampled, in metres."""


@lru_cache(maxsize=2)
def coarse_map(walls: Walls) -> _Coarse:
    resolution = walls.grid.resolution
    step = max(1, round(SPACING / resolution))
    rim = BORDER // step  # coarse cells outside the map, for end points on its outer walls
    pick = slice(BORDER - rim * step + step // 2, None, step)
    distance = walls.distances[walls.squared[pick, pick]] / (step * resolution)
    open_cells = np.pad(walls.open, BORDER)[pick, pick]
    ends = np.rint(END_SCORE * np.interp(distance, [0.5, 2], [1, 0]))
    gaps = GAP_SCORE * (open_cells & (distance > 0.5))
    layers = np.array([ends, gaps, open_cells], u8)
    return _Coarse(layers, step * resolution, (step // 2 + 0.5 - rim * step) * resolution)


def search(walls: Walls, beams: Array) -> Generator[None, None, Places]:
    """Score `beams` from everywhere, pausing after each piece of the work."""
    coarse = coarse_map(walls)
    beams = beams[:, beams[RANGE] < LONGEST]
    if not beams.shape[1]:
        return Places(np.empty((0, 3)), False)
    x, y = _probes(beams) / coarse.size
    reach = np.hypot(x, y)
    margin = int(reach.max()) + 2
    # Rows share one margin, so that a shift is a single offset into the flattened image.
    image = np.pad(coarse.layers, ((0, 0), (margin + 1, margin + 1), (margin, 0)))
    width, places = image.shape[2], image[2].reshape(-1)
    first = (margin + 1) * width
    starts = np.arange(first, first + coarse.layers.shape[1] * width, RUN)
    starts = starts[np.maximum.reduceat(places, starts) > 0]
    layer = np.repeat([0, places.size], [ENDS, GAPS])
    flat = np.append(image[:2], np.zeros(RUN, u8))

    # Turn by so little that a typical end point moves by a cell.
    per_sector = int(np.clip(np.mean(reach[:ENDS]) * 2 * np.pi / SECTORS, 8, 40))
    cost, spent = len(starts) * RUN * (ENDS + GAPS), 0
    best, heading = np.zeros(places.size + RUN, u8), np.zeros(places.size + RUN, u8)
    found, least, complete_above = np.empty((0, 3), np.int64), 1, 0
    for sector in range(SECTORS):
        best[:] = heading[:] = 0
        yaws = (sector * per_sector + np.arange(per_sector)) * 2 * np.pi / (SECTORS * per_sector)
        across, up = np.rint(transform((0.0, 0.0, yaws[:, None]), x, y)).astype(np.int64)
        offsets = layer + up * width + across
        batch = max(1, PIECE // max(cost, 1))
        for turn in range(0, per_sector, batch):
            if spent >= PIECE:
                spent = 0
                yield
            _score(flat, starts, offsets[turn : turn + batch], turn, best, heading)
            spent += cost * len(offsets[turn : turn + batch])
        best[: places.size] *= places
        least = max(least, int(FOREIGN * best.max()))
        peaks = _peaks(best, np.flatnonzero(best >= least), width)
        found = np.vstack(
            [found, np.column_stack([best[peaks], peaks, sector * per_sector + heading[peaks].astype(int)])]
        )
        found = found[np.argsort(-found[:, 0], kind="stable")]
        if len(found) > KEPT:
            least = complete_above = max(least, int(found[KEPT, 0]))
            found = found[:KEPT]
    found = found[found[:, 0] >= least]
    row, column = np.divmod(found[:, 1] - first - margin, width)
    yaw = found[:, 2] * 2 * np.pi / (SECTORS * per_sector)
    poses = np.column_stack([column * coarse.size + coarse.centre, row * coarse.size + coarse.centre, yaw])
    return Places(poses, bool(len(found)) and complete_above < (1 - 2 * LEAST_MISFIT) * found[0, 0])


def search_at_once(walls: Walls, beams: Array) -> Places:
    """`search`, without its pauses."""
    pieces = search(walls, beams)
    try:
        while True:
            next(pieces)
    except StopIteration as finished:
        return finished.value


def _probes(beams: Array) -> Array:
    """x and y of ENDS end points spaced about evenly along the walls, then of GAPS points on the way to them."""
    share = np.cumsum(beams[RANGE].clip(SPACING, NEAR))
    ends, gaps = (beams[:, np.searchsorted(share, (np.arange(n) + 0.5) * share[-1] / n)] for n in (ENDS, GAPS))
    part = np.resize(np.linspace(0.5, 1, 3, endpoint=False), GAPS)
    origins = gaps[[ORIGIN_X, ORIGIN_Y]]
    return np.hstack([ends[[END_X, END_Y]], origins + part * (gaps[[END_X, END_Y]] - origins)])


@kernel
def _score(image: Array, starts: Array, offsets: Array, first_turn: int, best: Array, heading: Array) -> None:
    total = np.empty(RUN, u8)
    for start in starts:
        run_best, run_heading = best[start:], heading[start:]
        for turn in range(len(offsets)):
            for i in range(RUN):
                total[i] = 0
            for probe in range(0, offsets.shape[1], 8):
                at = offsets[turn][probe:]
                a, b, c, d = (
                    image[start + at[0] :],
                    image[start + at[1] :],
                    image[start + at[2] :],
                    image[start + at[3] :],
                )
                e, f, g, h = (
                    image[start + at[4] :],
                    image[start + at[5] :],
                    image[start + at[6] :],
                    image[start + at[7] :],
                )
                for i in range(RUN):
                    total[i] += a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]
            for i in range(RUN):
                # Turns rise, so a maximum picks the new one. AVX2 cannot store bytes under a condition.
                run_heading[i] = max(run_heading[i], u8(first_turn + turn) if total[i] > run_best[i] else u8(0))
                run_best[i] = max(total[i], run_best[i])


@kernel
def _peaks(best: Array, places: Array, width: int) -> Array:
    """Those of `places` that no neighbour beats. Along a level ridge, such as a corridor, every other one stays."""
    count = 0
    for place in places:
        peak, level = True, False
        for row in (-width, 0, width):
            for neighbour in range(place + row - 1, place + row + 2):
                peak &= best[neighbour] <= best[place]
                level |= (
                    neighbour < place and best[neighbour] == best[place] and (place % width + place // width) % 2 == 1
                )
        places[count] = place
        count += peak and not level
    return places[:count]
