import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from wayfix import OccupancyGrid
from wayfix.maps import range_table
from wayfix.maps.distance import squared_distance
from wayfix.maps.raycast import RayCaster
from wayfix.maps.walls import BORDER, Walls
from wayfix.sim.world import draw_world, office


def slab_ranges(occupied, x, y, heading):
    """Each ray against every occupied square, by the slab method."""
    rows, columns = np.nonzero(occupied)
    corners = np.array([[columns, rows], [columns + 1, rows + 1]])[..., None]
    times = np.sort((corners - np.array([x, y])[:, None]) / np.array([np.cos(heading), np.sin(heading)])[:, None], 0)
    enter, leave = times[0].max(0), times[1].min(0)
    return np.where((enter <= leave) & (leave > 0), enter.clip(0), np.inf).min(0, initial=np.inf)


@given(st.integers(0, 10**6), st.sampled_from([0.002, 0.02, 0.3]))
def test_rays_are_exact(seed, density):
    rng = np.random.default_rng(seed)
    occupied = rng.random((37, 61)) < density
    x, y, heading = rng.uniform(0, [[61], [37], [7]], (3, 700))
    agree = np.isclose(
        RayCaster(OccupancyGrid(occupied, 1.0)).ranges(x, y, heading), slab_ranges(occupied, x, y, heading), 1e-3, 1e-3
    )
    assert np.sum(~agree) <= 1  # float32 may put a ray on the other side of a corner that it grazes


def test_no_ray_slips_through_a_diagonal_wall():
    caster = RayCaster(OccupancyGrid(np.eye(40, dtype=bool)[::-1], 1.0))
    assert np.isfinite(caster.ranges(np.arange(30) + 0.5, 0.5, np.pi / 4)).all()


def test_axes_reach_and_outside():
    caster = RayCaster(draw_world((10, 6), []))
    assert caster.ranges(3, 2, np.arange(4) * np.pi / 2) == pytest.approx([6.9, 3.9, 2.9, 1.9], abs=1e-5)
    assert np.isinf(caster.ranges([3, -1, np.nan, 3], 2, [0, 0, 0, np.nan], range_max=5)).all()


def test_the_range_table_is_the_caster_at_cell_centres():
    caster, rng = RayCaster(office()), np.random.default_rng(0)
    step = 2 * np.pi / range_table.HEADINGS
    column, row, turn = rng.integers([[480], [320], [512]], size=(3, 400))
    poses = np.float32([column + 0.3, row + 0.8, (turn + 0.5) * step])
    bearings = np.array([range_table.heading_steps(np.float32(k * step)) for k in (0, -100)])
    found = np.empty((2, 400), np.uint16)
    range_table.look_up(caster.squares, *range_table.empty_table(), poses, 400, bearings, found)
    x, y = caster.grid.centre_of(row[:, None], column[:, None])
    exact = caster.ranges(x, y, (turn[:, None] + 0.5 + [0, -100]) * step)
    assert pytest.approx(exact, abs=0.004) == found.T * (0.05 / range_table.STEPS_PER_CELL)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_distances_are_euclidean_within_reach(seed, reach):
    targets = np.random.default_rng(seed).random((31, 47)) < 0.01
    targets[3, 5] = True
    assert np.array_equal(
        squared_distance(targets, reach), np.rint(distance_transform_edt(~targets) ** 2).clip(0, reach**2)
    )


def test_distance_inside_a_thick_wall_is_to_its_surface():
    walls = Walls(draw_world((6, 6), [(2, 0, 3, 6)]))
    assert walls.distances[walls.squared[60 + BORDER, 50 + BORDER]] == pytest.approx(0.5, abs=0.0501)
