import numpy as np
import openpyxl
import pytest

from pinnsweep import InputError
from pinnsweep.problems.pointfile import read_samples

DOMAIN = {"z": (0, 2000), "t": (0, 1)}


def read(tmp_path, content):
    (tmp_path / "at.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_samples(tmp_path / "at.csv", DOMAIN).points


@pytest.mark.parametrize(
    "content",
    [
        "z,t\n0.5,0.25\n1,1\n",
        "\ufeffz,t\r\n0.5,0.25\r\n\r\n1,1\r\n,\r\n",
        "t;z;note\n0,25;0,5;a, b\n1;1;\n",
        "z\tt\n0.5\t0.25\n1\t1",
        "Points in z and t\n\n Z , T \n0.5, 2.5e-1\n1, 1\n",
        "# z t\n0.5   0.25\n  1 1\n",
        "% Model: rod.mph\n% z   t   u\n0.5 0.25 0.75\n1 1 0\n",
        'z,t,T\n"0,5","0,25",300\n1,1,300\n',
        "z,t,°C\n0.5,0.25,1\n1,1,2\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    np.testing.assert_array_equal(read(tmp_path, content), [[0.5, 1], [0.25, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("z,t\n0,0\n\nten,1\n", "row 4: 'ten' in column 'z'"),
        ("z,t\n0,1.5\n", "row 2: t = 1.5 lies outside"),
        ("z,t\n0,\n", "row 2: the coordinate 't' is empty"),
        ("z,t\n0,5,0,25\n", "decimal commas"),
        ("z;t\n1,250;1\n", "ambiguous"),
        ("z;t\n1.250;0,5\n", "ambiguous"),
        ("z,t,z\n0,0,1\n", "2 columns are named 'z'"),
        ("x,y\n0,0\n", "no header row names the columns z, t"),
        ("z,t\n", "no rows"),
        ("probe z t\n0.5 0.25\n", "row 2 has fewer cells"),
        ("z [m],t [s]\n0,0\n", "without units"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_observations_keep_their_gaps_and_tell_t_from_T(tmp_path):
    (tmp_path / "data.csv").write_text("Run 7\nZ;T;t; Q ;note\n1;300,5;0,5;;a\n;;;;\n2;;1;-2e3;b\n")
    samples = read_samples(tmp_path / "data.csv", DOMAIN, ["T", "q", "k"])
    np.testing.assert_array_equal(samples.points, [[1, 2], [0.5, 1]])
    np.testing.assert_equal(samples.values, {"T": [300.5, np.nan], "q": [np.nan, -2000]})


def test_a_workbook_reads_like_a_csv_file(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("data")
    for row in (["Probe readings"], [], ["z", "t", "T"], [1.25, "0.5", 300], [], [2, 1, None]):
        sheet.append(row)
    workbook.save(tmp_path / "data.xlsx")
    samples = read_samples(tmp_path / "data.xlsx", DOMAIN, ["T"])
    np.testing.assert_equal([samples.points, samples.values["T"]], [[[1.25, 2], [0.5, 1]], [300, np.nan]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("z,t,T\n0,0,n/a\n", "row 2: 'n/a' in column 'T'"),
        ("z,t,T (K),q\n0,0,1,1\n", "name the column 'T .K.' just 'T'"),
        ("z,t,T,Q [W]\n0,0,1,1\n", "just 'q'"),
        ("z,t,temperature\n0,0,1\n", "no column has values of T or q"),
    ],
)
def test_no_observation_is_dropped_silently(tmp_path, content, message):
    (tmp_path / "data.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "data.csv", DOMAIN, ["T", "q"])
