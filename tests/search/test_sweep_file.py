import pytest
from helpers import biot_sweep
from hypothesis import given
from hypothesis import strategies as st

from pinnsweep import InputError
from pinnsweep.search.space import Dimension, grid, sample
from pinnsweep.search.sweep import load_sweep
from pinnsweep.search.sweepfile import bundled_sweeps

GRID = "problem: biot\nstages:\n- method: grid\n  space: "


def load(tmp_path, content, **overrides):
    (tmp_path / "mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_sweep(tmp_path / "mine.yaml", overrides)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("problem: biot\nseedz: 3", "unknown key 'seedz'; did you mean 'seeds'"),
        ("problem: boit", "problem: unknown problem 'boit'; did you mean 'biot'"),
        ("problem: gone.py:p", "no such file"),
        ("seeds: 1", "'problem' is missing"),
        ("problem: biot\nsettings: {widht: 3}", "settings: unknown setting 'widht'; did you mean 'width'"),
        ("problem: biot\nsettings: {width: 2.5}", "width: expected a whole number"),
        ("problem: biot\nsettings: {width: 1e9}", "width: must be at most 4,096"),
        ("problem: biot\nsettings: {lr: .nan}", "lr: expected a finite number"),
        ("problem: biot\nsettings: {activation: tahn}", "did you mean 'tanh'"),
        ("problem: biot\nobjective: l2_stack", "did you mean 'l2_stacked'"),
        ("problem: biot\nname: ../up", "cannot name a sweep"),
        ("problem: biot\nseeds: 0", "seeds: must be at least 1"),
        ("problem: biot\nproblem: biot", "line 2: found duplicate key"),
        ("problem: [biot", "not valid YAML"),
        (b"\x89PNG\x00", "not valid YAML"),
        ("just words", "expected `key: value` pairs"),
        ("problem: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("problem: biot\nstages: [{method: gird}]", "did you mean 'grid'"),
        ("problem: biot\nstages: [{method: random, space: {lr: [1]}}]", "'calls' is missing"),
        ("problem: biot\nstages: [{method: replicate}]", "needs an earlier stage"),
        ("problem: biot\nstages: [{method: compare, variants: {a: {}}}]", "at least two"),
        ("problem: biot\nstages: [{method: compare, variants: {a: {}, b: {const.a: 1}}}]", "no part of the method"),
        ("problem: biot\nstages: [{method: bayes, calls: 9, batch: 33, space: {lr: [1]}}]", "at most 32"),
        (GRID + "{lr: [1]}\n- {method: replicate, from: gird}", "did you mean 'grid'"),
        ("problem: biot\nsettings: {unshared: all}", "needs regions"),
        ("problem: biot\nsettings: {noise: 0.1}", "needs synthetic observations"),
        ("problem: slab\nsettings: {unshared: [1, 9]}", "there is no layer 9"),
        ("problem: slab\nsettings: {width: 64, finish: slsqp}", "at most 2,000 parameters.*use broyden or lbfgs"),
        (GRID + "{width: [8, 128]}\n  settings: {finish: gauss-newton}", "at most 6,000 parameters"),
        ("problem: slab-inverse\ntruth: {b: 1}", "unknown parameter 'b'"),
        ("problem: slab-inverse\nobservations: {measured: [T], points: 4}", "need an exact solution.*`truth`"),
        ("problem: burgers-inverse\nsettings: {guess.nu: -1}", "guess.nu: .*strictly between"),
        ("problem: biot\nstages: [{method: genetic}]", "needs a problem with unknowns"),
        ("problem: biot\ntime_limit: soon", "expected a time such as"),
        ("problem: biot\nstages: [{method: halving, calls: 9, space: {const.a: {log: [1, 2]}}}]", "needs `num`"),
        (GRID + "{lr: [1]}\n- {method: polish, settings: {width: 3}}", "width cannot change"),
        (GRID + "{}", r"stages\[1\]: space: it is empty"),
        (GRID + "{lr: []}", "lr: the list of choices is empty"),
        (GRID + "{w_u: {log: [-1, 1], num: 3}}", "w_u: log: a log range cannot reach or cross 0"),
        (GRID + "{w_u: {log: [1, 2]}}", "needs `num`"),
        (GRID + "{w_u: {lgo: [1, 2]}}", "did you mean 'log'"),
        (GRID + "{w_u: {linear: [2, 1], num: 2}}", "is empty"),
        (GRID + "{log_every: [1, 2]}", "cannot be searched"),
        (GRID + "{w_u: &r {log: [1, 2], num: 200}, w_p: *r, b_u: *r}", "8,000,000 points"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_key(tmp_path, content, message):
    with pytest.raises(InputError, match=f"mine.yaml: .*{message}"):
        load(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_numbers_however_the_file_is_saved(tmp_path, encoding):
    sweep = load(tmp_path, "problem: biot\r\nsettings: {lr: 1e-5, epochs: 2e3}  # µ\r\n".encode(encoding))
    assert (sweep.name, sweep.context.objective) == ("mine", "l2")
    assert (sweep.context.settings["lr"], sweep.context.settings["epochs"]) == (1e-5, 2000)


def test_set_wins_over_the_whole_file():
    stage = {"method": "grid", "seeds": 5, "settings": {"width": 9}, "space": {"lr": [1, 2], "w_u": [1, 2, 3]}}
    sweep = load_sweep(biot_sweep(stage), {"lr": 0.5, "width": 4, "seeds": 2, "name": "other"})
    requests = next(sweep.stages[0].search(None))
    assert (sweep.name, len(requests)) == ("other", 6)
    assert {(request.run.config["lr"], request.run.config["width"]) for request in requests} == {(0.5, 4)}
    with pytest.raises(InputError, match="--set: unknown setting 'epoch'; did you mean 'epochs'"):
        load_sweep("quickstart", {"epoch": 1})


@pytest.mark.parametrize("name", bundled_sweeps())
def test_bundled_sweeps_load(name):
    if name == "afpinn-transfer-tpm":
        with pytest.raises(InputError, match="from: unknown earlier stage or stored sweep 'afpinn-biot'"):
            load_sweep(name)
    else:
        assert load_sweep(name).name == name


def test_the_papers_grid():
    sweep = load_sweep("afpinn-grid")
    (stage,) = sweep.stages
    assert stage.runs == 12288
    assert stage.space["b_p"].choices == (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10, 100)
    assert [sweep.context.settings[name] for name in ("layers", "width", "epochs", "const.a")] == [12, 40, 25000, 0.1]


def test_grids_hold_round_distinct_values():
    space = {"b_u": {"linear": [-0.3, 0.1], "num": 5}, "layers": {"log": [1, 3], "num": 9}}
    stage = load_sweep(biot_sweep({"method": "grid", "space": space})).stages[0]
    assert [each.choices for each in stage.space.values()] == [(-0.3, -0.2, -0.1, 0, 0.1), (1, 2, 3)]
    assert len(grid(stage.space)) == 15


@given(st.integers(0, 1000), st.integers(1, 40))
def test_random_points_are_in_range_distinct_and_extend(seed, count):
    space = {
        "a": Dimension((), (1e-5, 10), log=True),
        "n": Dimension((), (2, 4), whole=True),
        "c": Dimension(("x", "y")),
    }
    points = sample(space, count, seed)
    assert points == sample(space, count + 5, seed)[:count]
    assert len({point["a"] for point in points}) == count
    assert all(1e-5 <= point["a"] <= 10 and point["n"] in (2, 3, 4) for point in points)


def test_a_log_range_is_uniform_in_the_exponent_and_a_small_space_runs_out():
    points = sample({"a": Dimension((), (1e-4, 1), log=True)}, 4000, 0)
    assert sum(point["a"] < 1e-3 for point in points) == pytest.approx(1000, abs=90)
    assert len(sample({"c": Dimension((1, 2, 3))}, 10, 0)) == 3
