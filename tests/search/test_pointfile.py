import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pinnsweep import InputError
from pinnsweep.search.pointfiles import read_samples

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
        'z,t\n# in metres, and "seconds\n0.5,0.25\n#0.7,0.7\n1,1\n% end\n',
        "id,z,t\n#1,0.5,0.25\n# a, b, c\n#2,1,1\n",
        "# z t\n5.0e-01,2.5e-01\n1.0e+00,1.0e+00\n",
        "# z,t\n5.0e-01 2.5e-01\n1.0e+00 1.0e+00\n",
        "z t\n0,5 0,25\n1 1\n",
        "z t\n 5.0D-01 0.25d0\n 1.0D+00 1.D0\n",
        'z (m),t [s],L/z,note\n0.5,0.25,9,a 6" pipe\n1,1,9,"two,\nlines"\n',
        "# t against z\n# z t other\n0.5 0.25 9\n1 1 9\n",
        "# Profile of t along z\n# z,t\n0.5,0.25\n1,1\n",
        "Run 3, z (axial), t, 2024\nz,t\n0.5,0.25\n1,1\n",
        "# z t\n# z in m, t in s\n0.5 0.25\n1 1\n",
        "id,z,t,note\n# 1,0.5,0.25\n% ok,1,1,hi\n",
        'z,t,note\n0.5,0.25,"cold, wet\n#3 windy, dark, late"\n1,1,\n',
        'id z t\n"#1 top" 0.5 0.25\n# 7 7 7\nB 1 1\n',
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
        ("z [mm],t [s]\n0,0\n", r"the column 'z \[mm\]' is in mm"),
        ("z,t (min)\n0,0\n", "is in min"),
        ("z/H,t\n0,0\n", "may be a ratio"),
        ('z,t,note,by\n0,0,"\n1,1,ok\n2,1,"\n3,1\n', "row 2 opens a quote"),
        ("% Length unit:  cm\n% z t\n0 0\n", "the length is in cm"),
        ("z,t\n0,NaN\n", "row 2: the coordinate 't' is empty"),
        ("z,t\n0,0\n#N/A,1\n", "row 3: '#N/A' in column 'z'"),
        ('z,t,note\n0,0,\n1,1,"a 6 pipe\n2,1,\n', "row 3 opens a quote"),
        ('z,t,note\n0,0,"a\n1,1,\n2,1,6"\n3,1,\n', "row 2 opens a quote"),
        ('z,t,note\n0,0,"two\nlines"\nten,1,\n', "row 4: 'ten'"),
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
        ("z,t,T (degC),q\n0,0,1,1\n", "the column 'T .degC.' is in degC"),
        ("z,t,T,Q [kW/m^2]\n0,0,1,1\n", r"is in kW/m\^2"),
        ("% z t T @ h=1  T @ h=2\n0 0 1 1\n", "2 columns are named 'T'"),
        ("z,t,temperature\n0,0,1\n", "no column has values of T or q"),
    ],
)
def test_no_observation_is_dropped_silently(tmp_path, content, message):
    (tmp_path / "data.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "data.csv", DOMAIN, ["T", "q"])


@pytest.mark.parametrize("gap", ["NaN", "nan", "NA", "-nan"])
def test_a_gap_may_be_spelt_out(tmp_path, gap):
    (tmp_path / "data.txt").write_text(f"z t T q\n1 0 {gap} 5\n2 1 300 {gap}\n")
    samples = read_samples(tmp_path / "data.txt", DOMAIN, ["T", "q"])
    np.testing.assert_equal(samples.values, {"T": [np.nan, 300], "q": [5, np.nan]})


def test_a_dataframe_keeps_its_gaps_and_every_digit():
    values = np.random.default_rng(0).random(3)
    table = pd.DataFrame(
        {"z": [1, 2, 3], "t": values, "T": pd.array([1.5, pd.NA, 2], "Float64"), "q": [None, pd.NA, 1]}
    )
    samples = read_samples(table, DOMAIN, ["T", "q"])
    np.testing.assert_equal(samples.points[1], values)
    np.testing.assert_equal(samples.values, {"T": [1.5, np.nan, 2], "q": [np.nan, np.nan, 1]})


COMSOL = """% Model:              rod.mph
% Dimension:          1
% Description:        温度, heat flux
% Length unit:        m
% Z                       T (K) @ t=0              q (W/(m^2)) @ t=0        T (K) @ t=0.5, h=2 q (W/(m^2)) @ t=0.5, h=2
0                         293                      1.5E-6                   300                      NaN
12.5                      294                      -2                       301                      4
"""


def test_a_comsol_export_has_a_column_for_each_time(tmp_path):
    (tmp_path / "rod.dat").write_text(COMSOL, encoding="utf-8")
    samples = read_samples(tmp_path / "rod.dat", DOMAIN, ["T", "q"])
    np.testing.assert_equal(samples.points, [[0, 12.5, 0, 12.5], [0, 0, 0.5, 0.5]])
    np.testing.assert_equal(samples.values, {"T": [293, 294, 300, 301], "q": [1.5e-6, -2, np.nan, 4]})
    assert samples.ignored == ()


@pytest.mark.parametrize("header", ["% z  t  u @ Re=100  p (Pa) @ Re=100", "% z,t,u (m/s),p (1)"])
def test_a_steady_comsol_export(tmp_path, header):
    row = "1 0.5 2 3".replace(" ", "," if "," in header else "    ")
    (tmp_path / "flow.dat").write_text(f"% Length unit:        null\n{header}\n{row}\n")
    np.testing.assert_equal(read_samples(tmp_path / "flow.dat", DOMAIN, ["u", "p"]).values, {"u": [2], "p": [3]})


@pytest.mark.parametrize("stored", [None, "0"])
def test_a_formula_that_was_never_calculated_is_no_gap(tmp_path, stored):
    workbook = openpyxl.Workbook()
    for row in (["z", "t", "T", "note"], [1, 0, 300, "=1+1"], [2, 1, "=C2+1"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "saved.xlsx")
    with zipfile.ZipFile(tmp_path / "saved.xlsx") as saved, zipfile.ZipFile(tmp_path / "data.xlsx", "w") as data:
        for name in saved.namelist():  # some writers store a 0
            data.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>" if stored else b"", saved.read(name)))
    with pytest.raises(InputError, match="row 3: column 'T' holds a formula without a stored value"):
        read_samples(tmp_path / "data.xlsx", DOMAIN, ["T"])


def test_bare_points_come_in_the_order_of_the_domain_but_values_need_a_header(tmp_path):
    with pytest.warns(UserWarning, match="no header; its columns are taken as z, t"):
        np.testing.assert_array_equal(read(tmp_path, "5.0e-01 2.5e-01\n1 1\n"), [[0.5, 1], [0.25, 1]])
    with pytest.raises(InputError, match="no header row"):
        read_samples(tmp_path / "at.csv", DOMAIN, ["T"])
