import numpy as np
import pytest
from evo.tools.file_interface import read_tum_trajectory_file
from hypothesis import given
from hypothesis import strategies as st

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.io.routes import read_lane
from wayfix.io.tables import table as tables
from wayfix.io.tables.table import read_table, write_table
from wayfix.io.tum import read_tum, write_tum

CLEAN = "t,speed,name\n1.5,-2.25,a\n2.5,1250.5,b\n3.5,0.125,c\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def table(tmp_path):
    def read(text, header=True):
        path = tmp_path / "my data é.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, header)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces and units": CLEAN.replace(",", "  ").replace("speed", "speed [m/s]"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas between spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": '"t","speed","name"\n"1,5","-2,25",a\n"2,5","1250,5",b\n"3,5","0,125",c\n',
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1250", "1\xa0250"),
    "typographic minus": CLEAN.replace("-", "−"),
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header's case": CLEAN.replace("t,speed,name", " T (s) , SPEED [m/s],Name "),
    "header's suffixes": CLEAN.replace("t,speed", "t_s,speed_mps"),
    "header as a comment": "# " + CLEAN,
    "units row": CLEAN.replace("name\n", "name\ns,m/s,-\n"),
    "empty rows": CLEAN.replace("a\n", "a\n\n  \n,,\n") + ",,\n\n",
    "comments": CLEAN.replace("a\n", 'a\n# a 5" wheel, then 1,2,3,4,5,6\n'),
    "titles": "sep=,\nRun 7, second try\nExported,2024-01-05\n\nGroup,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other columns": "note,name,speed,t\n,a,-2.25,1.5\nx,b,1250.5,2.5\n,c,0.125,3.5\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_files_as_people_save_them(table, text):
    read = table(text)
    assert read.times(read.require("time", "t")).tolist() == [1.5, 2.5, 3.5]
    assert read.numbers("speed", unit="m/s").tolist() == [-2.25, 1250.5, 0.125]
    assert read.text("name").tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nt,speed\n1,2\n\n2,fast\n", r"é.csv, line 6, column speed: 'fast' is not a finite number"),
        ("t,speed\nn/a,oops\n2,3\n3,4\n", "line 2, column speed: 'oops'"),
        ("t,speed\nsoon,oops\n2,3\n3,4\n", "the header has soon, oops"),
        ('t,speed,note\n1,2,"two\nlines"\n2,inf,\n', "line 4, column speed: 'inf'"),
        ("t,speed\n1,2\n2\n", "line 3, column speed: the cell is empty"),
        ("speed,t\n1,2\n#N/A,3\n", "line 3, column speed: '#N/A'"),
        ("t,speed\n1,2\nt,speed\n3,4\n", "line 3, column speed: 'speed'"),
        ("t,speed\n1,5,2,5\n2,5,3,5\n", "line 2: 4 cells; expected 2"),
        ("t speed x\n1 2 3\n2 3\n", "line 3: 2 cells; expected 3"),
        ("t\tspeed\n1.5\t1,234\n2.5\t7\n", "line 2, column speed: '1,234' may have a decimal or a thousands mark"),
        ("t;speed\n1,5;1.234\n2,5;7\n", "'1.234' may have a decimal or a thousands mark"),
        ("t,speed,Speed\n1,2,3\n", "columns speed and Speed say the same"),
        ("t,speed [furlongs]\n1,2\n", "unknown unit; give it in m/s"),
        ("t,v\n1,2\n", "no column named speed; the header has t, v"),
        ("1,2\n3,4\n", "no header"),
        ("t,speed\n", "no rows"),
        ("", "no rows"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8 text"),
        (CLEAN.encode("utf-16-le"), "save it as CSV UTF-8"),
        ("t,yaw °\n0,90\n".encode("cp1252"), "line 1: this is not UTF-8 text"),
        ("log\nt [µs],yaw\n0,90\n".encode("cp1252"), "line 2: this is not UTF-8 text"),
    ],
)
def test_faults_are_named(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers("speed", unit="m/s")


@pytest.mark.parametrize("note", ['5" wheel', '"open'])
def test_a_stray_quote_swallows_no_rows(table, note):
    text = f"t,note\n1,a\n2,{note}\n3,b\n4,{note}\n5,c\n"
    try:
        assert table(text).numbers("t").tolist() == [1, 2, 3, 4, 5]
    except InputError as refusal:
        assert "quot" in str(refusal)


def test_a_wide_row_far_down_is_refused(table):
    with pytest.raises(InputError, match="line 1001"):
        table("1 2\n" * 1000 + "1 2 3 4 5 6 7\n", header=False)


def test_missing_values_and_units(table):
    read = table("speed (km/h),yaw_deg,lat [deg]\n36,180,48\n,NaN,1\nn/a,-90,2\n")
    assert read.numbers("speed", -1.0, "m/s") == pytest.approx([10, -1, -1])
    assert read.numbers("yaw", np.nan, "rad") == pytest.approx([np.pi, np.nan, -np.pi / 2], nan_ok=True)
    assert read.numbers("lat", unit="deg").tolist() == [48, 1, 2]
    with pytest.raises(InputError, match=r"line 3.*'x'"):
        table("a,b\n1,\n2,x\n").numbers("b", np.nan)


MOMENT = 1710410402.25  # 14 March 2024, 10:00:02.25 UTC


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("t", "1710410402.25"),
        ("t", "1710410402250"),
        ("t", "1710410402250000"),
        ("t", "1710410402250000000"),
        ("t", "2024-03-14T10:00:02.25Z"),
        ("t", "2024-03-14 06:30:02.250-03:30"),
        ("t", "2024/03/14 10:00:02,25"),
        ("t", "14/03/2024 10:00:02.25"),
        ("t", "3/14/24 10:00:02.25 AM"),
        ("t", "14.03.2024 10:00:02,25"),
        ("t", "14 Mar 2024 10:00:02.25"),
        ("t", "March 14, 2024 10:00:02.25"),
        ("t [days]", "45365.41669270833"),
        ("date", "45365.41669270833"),
    ],
)
def test_spellings_of_a_time(table, name, cell):
    assert table(f"{name};x\n{cell};1\n").times(0) == pytest.approx([MOMENT], abs=2e-6, rel=0)


def test_small_times(table):
    assert table("t,x\n1.5E-01,1\n2.5E-01,1\n").times("t").tolist() == [0.15, 0.25]  # no date, for all its marks
    assert table("t [ms],x\n1500,1\n").times("t").tolist() == [1.5]
    assert table("t,x\n1500,1\n").times("t", unit="us").tolist() == [0.0015]
    assert table("t,x\n46408.5,1\n46408.51,1\n").times("t").tolist() == [46408.5, 46408.51]
    assert table("t,x\n23:59:59.5,1\n00:00:00.5,1\n").times("t").tolist() == [86399.5, 86400.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024 10:00:00", "01/02/2024 10:00:01"], "line 2.*day or month first"),
        (["2024-02-28 10:00:00", "2024-02-30 10:00:00"], "line 3.*not a time"),
        (["45365.41669", "45365.41670"], r"spreadsheet's days"),
        (["1.47701E+15", "1.47701E+15"], "lost its last digits"),
    ],
)
def test_ambiguous_times_are_refused(table, cells, message):
    with pytest.raises(InputError, match=message):
        table("t,x\n" + "".join(f"{cell},1\n" for cell in cells)).times("t")


@pytest.mark.parametrize("separator", ["\t", " ", ",", " \t "])
def test_ragged_rows_without_a_header(table, separator):
    text = "Sensor log 3\n# a note\n" + "L 1.5 2 100\nR 3 0.5 -1 200\n\nL 4 5 300\n".replace(" ", separator)
    read = table(text, header=None)
    assert (read.names, read.widths.tolist()) == ([], [4, 5, 4])
    lidar = read.where(read.text(0) == "L")
    assert (lidar.numbers(3).tolist(), lidar.line(1)) == ([100, 300], 6)
    assert np.isnan(lidar.numbers(9, np.nan)).all()


@pytest.mark.parametrize("name", ["mrclam6/Barcodes.dat", "mrclam6/Robot1_Measurement.dat", "intel/reference.tum"])
def test_real_tables_agree_with_numpy(data, name):
    read, expected = read_table(data / name, header=False), np.loadtxt(data / name)
    assert np.array_equal(np.column_stack([read.numbers(index) for index in range(expected.shape[1])]), expected)


def test_a_table_past_the_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="past the limit"):
        table(CLEAN)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_written_numbers_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    write_table(path, {"a": np.array(values), "b": np.arange(len(values))})
    assert read_table(path).numbers("a").tolist() == values


def test_rounding_spares_time_and_text_stays_text(tmp_path):
    columns = {"t": [1700000000.000001, 2.0], "x": [-1e-9, -1.23456], "=note": ["=1+1", "a,b"]}
    write_table(tmp_path / "out.csv", columns, decimals=3)
    assert (tmp_path / "out.csv").read_text() == "t,x,'=note\n1700000000.000001,0.0,'=1+1\n2.0,-1.235,\"a,b\"\n"


def test_evo_accepts_a_written_trajectory(tmp_path):
    poses = np.array([[3, 0, 3.0], [1, 0, 0], [1.5, -2, -1], [np.nan, 0, 0]])
    write_tum(tmp_path / "a.tum", Trajectory(1.7e9 + np.array([2e-6, 1e-6, 1e-6, 5]), poses))
    theirs, ours = read_tum_trajectory_file(tmp_path / "a.tum"), read_tum(tmp_path / "a.tum")
    assert theirs.check()[0]
    assert theirs.timestamps.tolist() == ours.t.tolist() == [1.7e9 + 1e-6, 1.7e9 + 2e-6]
    assert theirs.get_orientations_euler()[:, 2] == pytest.approx([-1, 3])
    assert ours.poses == pytest.approx(poses[[2, 0]])


def test_tum_columns(tmp_path):
    path = tmp_path / "a.tum"
    path.write_text("timestamp,x,y,z,qw,qx,qy,qz\n1,2,3,0,0,0,0,1\n")
    assert read_tum(path).poses == pytest.approx(np.array([[2, 3, np.pi]]))
    for text, message in [("1 2 3 0 0 0 0 1\n2 2 3 0 0 0 1\n", "line 2: 7 cells"), ("1 2 3 0 0 0 0 0\n", "quaternion")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_tum(path)


ROS_EXPORT = [f"field.pose.pose.{part}" for part in ("position.x", "position.y", *(f"orientation.{q}" for q in "xyzw"))]


@pytest.mark.parametrize(
    "text",
    [
        "# t x y z qw qx qy qz\n1 2 3 0 0.8776 0 0 0.4794",
        "# the poses of my robot, as it drove\n1 2 3 0 0 0 0.4794 0.8776",
        "# t x y yaw\n1 2 3 1",
        "__time,/gt/pose/position/x,/gt/pose/position/y,/gt/pose/orientation/w,/gt/pose/orientation/x,"
        "/gt/pose/orientation/y,/gt/pose/orientation/z\n1,2,3,0.8776,0,0,0.4794",
        "time,px,py,pz,qw,qx,qy,qz\n1,2,3,0,0.8776,0,0,0.4794",
        "sec,a,b,c,rot_w,rot_x,rot_y,rot_z\n1,2,3,0,0.8776,0,0,0.4794",
        "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n"
        "1000000000,2,3,0,0.8776,0,0,0.4794",
        f"%time,field.header.seq,field.header.stamp,{','.join(ROS_EXPORT)}\n1200000000,7,1000000000,2,3,0,0,0.4794,0.8776",
    ],
)
def test_a_header_says_where_the_quaternions_parts_are(tmp_path, text):
    (tmp_path / "poses.txt").write_text(text)
    track = read_tum(tmp_path / "poses.txt")
    assert [*track.t, *track.poses[0]] == pytest.approx([1, 2, 3, 1], abs=1e-3)


def test_yaw_in_degrees_is_told_from_unwrapped_radians(tmp_path):
    path = tmp_path / "poses.csv"
    path.write_text("t,x,y,yaw\n0,0,0,11\n1,0,0,12\n")
    assert read_tum(path).poses[:, 2].tolist() == [11, 12]
    path.write_text("t,x,y,yaw\n0,0,0,2\n1,0,0,12\n")
    with pytest.raises(InputError, match=r"line 3, column yaw: '12' is too large for radians"):
        read_tum(path)


def test_an_estimates_lost_poses_are_no_reference(tmp_path):
    path = tmp_path / "estimates.csv"
    path.write_text("t,x,y,yaw,status\n0,9,9,0,lost\n1,2,3,0,tracking\n2,2,4,0,uncertain\n")
    assert read_tum(path).t.tolist() == [1, 2]
    for text, message in [("t,x,y,yaw,status\n0,9,9,0,lost\n", "every pose is lost"), ("t,x,y\n0,1,2\n", "named yaw")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_tum(path)


def test_numbers_keep_their_spelling_as_text(table):
    read = table("t,id,late\n1,007\n\n2,1.50,3\n3,,04\n")
    assert read.text("id").tolist() == ["007", "1.50", ""]
    assert read.where(read.numbers("t") > 1).text("late").tolist() == ["3", "04"]


@pytest.mark.parametrize(("cell", "value"), [("n/a", -1), (" 2.5 ", 2.5), ("−2", -2), ('"1,250.5"', 1250.5), ("", -1)])
def test_a_cell_far_down_may_be_spelled_in_another_way(table, cell, value):
    read = table("t,x\n" + "1,2\n" * 1000 + f"2,{cell}\n")
    assert read.numbers("x", -1)[-2:].tolist() == [2, value]


@pytest.mark.parametrize("cell", ["inf", "2x", "1e999"])
def test_a_bad_cell_far_down_is_named(table, cell):
    with pytest.raises(InputError, match=f"line 1002, column x: '{cell}'"):
        table("t,x\n" + "1,2\n" * 1000 + f"2,{cell}\n").numbers("x", -1)


def test_a_name_has_one_spelling(tmp_path):
    path = tmp_path / "names.csv"
    path.write_text("id,x\n07,1\n7.0,2\nBu\u0308ro,3\nBüro,4\n1.50,5\n,6\n", encoding="utf-8")
    assert read_table(path).labels("id").tolist() == ["7", "7", "Büro", "Büro", "1.50", ""]


def test_between_tabs_a_name_may_hold_spaces_and_numbers(tmp_path):
    path = tmp_path / "landmarks.tsv"
    path.write_text("id\tx\ty\npost 1\t2.5\t3\npost 2\t4\t5\n")
    read = read_table(path)
    assert (read.labels("id").tolist(), read.numbers("x").tolist()) == (["post 1", "post 2"], [2.5, 4])
    path.write_text("1\t2 3\t4\n5\t6 7\t8\n")
    assert read_table(path, header=False).numbers(2).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("name", "unit", "value"),
    [
        ("v_m_s", "m/s", 36),
        ("v_km_h", "m/s", 10),
        ("v km per h", "m/s", 10),
        ("v_m_s2", "m/s2", 36),
        ("v_rad_s", "rad/s", 36),
        ("v_deg_s", "rad/s", np.pi / 5),
    ],
)
def test_a_unit_of_several_words_may_end_a_name(table, name, unit, value):
    assert table(f"t,{name}\n0,36\n").numbers("v", unit=unit) == pytest.approx([value])


@pytest.mark.parametrize(
    ("header", "cell", "seconds"),
    [
        ("time (UTC),x", "1500", 1500),
        ("time (ms since boot),x", "1500", 1.5),
        ("time [GPS ms],x", "1500", 1.5),
        ("time (device),x", "1710410402250", MOMENT),
        ("time_1_s,x", "1500", 1500),
        ("field.header.stamp,x", "1500000000", 1.5),
        ("field.header.stamp,x", "1710410402.25", MOMENT),
        ("%time,field.data", "1500000000", 1.5),
        ("%time,x", "1500", 1500),
    ],
)
def test_what_a_header_says_of_its_times(table, header, cell, seconds):
    assert table(f"{header}\n{cell},1\n").times(0).tolist() == [seconds]


def test_an_unknown_unit_of_time_is_refused(table):
    with pytest.raises(InputError, match=r"column t \[ticks\]: unknown unit; give it in s"):
        table("t [ticks],x\n1500,1\n").times("t")


def test_a_short_year_between_hyphens_may_come_first_or_last(table):
    with pytest.raises(InputError, match=r"line 2.*year or day first"):
        table("t,x\n24-03-14 10:00:02.25,1\n").times("t")
    for day in "14-03-2024", "03-14-24", "14-Mar-24", "14/03/24", "14.03.24":
        assert table(f"t,x\n{day} 10:00:02.25,1\n").times("t").tolist() == [MOMENT]


def test_a_lanes_heading_in_degrees_must_say_so(tmp_path):
    path = tmp_path / "lane.csv"
    path.write_text("x,y,heading [deg]\n0,0,90\n0,1,90\n")
    assert read_lane(path)[:, 2] == pytest.approx(np.pi / 2)
    path.write_text("x,y,heading\n0,0,90\n0,1,90\n")
    with pytest.raises(InputError, match="line 2, column heading: '90' is too large for radians"):
        read_lane(path)
