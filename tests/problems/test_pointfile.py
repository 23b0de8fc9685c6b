import numpy as np
import pytest

from pinnsweep import InputError
from pinnsweep.problems.pointfile import read_points

DOMAIN = {"z": (0, 2000), "t": (0, 1)}


def read(tmp_path, content):
    (tmp_path / "at.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_points(tmp_path / "at.csv", DOMAIN)


@pytest.mark.parametrize(
    "content",
    [
        "z,t\n0.5,0.25\n1,1\n",
        "\ufeffz,t\r\n0.5,0.25\r\n\r\n1,1\r\n,\r\n",
        "t;z;note\n0,25;0,5;a, b\n1;1;\n",
        "z\tt\n0.5\t0.25\n1\t1",
        "Points in z and t\n\n Z , T \n0.5, 2.5e-1\n1, 1\n",
        "# z t\n0.5   0.25\n  1 1\n",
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
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
