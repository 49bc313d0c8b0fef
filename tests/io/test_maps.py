import numpy as np
import pytest
from PIL import Image

import wayfix
from wayfix.maps.raycast import RayCaster


@pytest.fixture
def write(tmp_path):
    def call(pixels, **fields):
        Image.fromarray(np.uint8(pixels)).save(tmp_path / "map.png")
        usual = {"image": "map.png", "resolution": 0.5, "origin": [0, 0, 0], "negate": 0}
        usual |= {"occupied_thresh": 0.65, "free_thresh": 0.196}
        lines = [f"{key}: {value}\n" for key, value in (usual | fields).items() if value is not None]
        (tmp_path / "map.yaml").write_text("".join(lines))
        return tmp_path / "map.yaml"

    return call


def test_the_origins_yaw_places_the_cells(write):
    grid = wayfix.load_map(write([[254, 254, 254, 0], [254] * 4], origin=[1, 2, np.pi / 2]))
    assert np.ravel(grid.centre_of(*np.nonzero(grid.occupied))) == pytest.approx([0.25, 3.75])
    assert RayCaster(grid).ranges(0.25, 2.1, np.pi / 2) == pytest.approx(1.4)


def test_unexplored_grey_is_unknown_and_survives_saving(write, tmp_path):
    grid = wayfix.load_map(write([[0, 205, 254]]))
    wayfix.save_map(grid, tmp_path / "again.yaml")
    assert grid.cells.tolist() == wayfix.load_map(tmp_path / "again.yaml").cells.tolist() == [[100, -1, 0]]


def test_a_threshold_that_frees_unexplored_grey_is_obeyed_with_a_warning(write, caplog):
    assert wayfix.load_map(write([[0, 205, 254]], free_thresh=0.25)).cells.tolist() == [[100, 0, 0]]
    assert "unexplored" in caplog.text


@pytest.mark.parametrize(
    ("pixels", "fields"),
    [
        ([[255, 128, 0]], {"negate": "true"}),
        ([[100, 255, 0]], {"mode": "RAW"}),
        ([[[0, 0, 0], [205] * 3, [254] * 3]], {}),
        ([[[0, 0, 0, 255], [254, 254, 254, 0], [254, 254, 254, 255]]], {"mode": "scale"}),
        ([[0, 205, 254]], {"resolution": "5e-2"}),
    ],
)
def test_modes_and_colours(write, pixels, fields):
    assert wayfix.load_map(write(pixels, **fields)).cells.tolist() == [[100, -1, 0]]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"resolution": None}, "resolution"),
        ({"origin": [1, 2]}, "origin"),
        ({"image": "none.pgm"}, "none.pgm"),
        ({"negate": "0: 1"}, "map.yaml, line 4: this is not valid YAML"),
    ],
)
def test_bad_maps_name_the_cause(write, fields, words):
    with pytest.raises(wayfix.InputError, match=words):
        wayfix.load_map(write([[0]], **fields))


@pytest.mark.parametrize(("size", "words"), [(b"30000 30000", "past the limit"), (b"30 30", "cut.pgm")])
def test_huge_and_truncated_images_are_refused(write, tmp_path, size, words):
    (tmp_path / "cut.pgm").write_bytes(b"P5\n" + size + b"\n255\n" + bytes(10))
    with pytest.raises(wayfix.InputError, match=words):
        wayfix.load_map(write([[0]], image="cut.pgm"))


def test_real_maps_are_mostly_not_walls(data):
    paths = sorted((data / "maps").glob("*.y*ml"))
    assert len(paths) == 6
    for path in paths:
        grid = wayfix.load_map(path)
        assert 0 < grid.occupied.sum() < grid.free.sum(), path


@pytest.mark.parametrize("image", ["/home/robot/maps/map.png", "maps/map.png", r"C:\maps\map.png"])
def test_an_image_saved_under_another_folder_is_found_beside_its_file(write, caplog, image):
    assert wayfix.load_map(write([[0, 205, 254]], image=image)).cells.tolist() == [[100, -1, 0]]
    assert f"there is no {image}" in caplog.text


@pytest.mark.parametrize("name", ["drawn.png", "drawn.PGM"])
def test_a_map_is_not_saved_under_an_images_name(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(wayfix.InputError, match=r"drawn\.yaml"):
        wayfix.save_map(wayfix.OccupancyGrid(np.zeros((2, 2)), 0.05), tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"
