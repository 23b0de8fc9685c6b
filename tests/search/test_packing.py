from pinnsweep.scheduling.packing import Packer
from pinnsweep.search.sweep import load_sweep


def packer_for(name, **overrides):
    sweep = load_sweep(name, overrides)
    packer = Packer(sweep.formulation)
    packer.add((request.run, 0, request.until, False) for request in next(sweep.stages[0].search(None)))
    return packer


def test_the_papers_grid_goes_to_a_core_run_by_run_and_to_a_gpu_in_hundreds():
    packer = packer_for("afpinn-grid")
    assert len(packer.take("cpu", {"cpu": 2}).runs) == 1
    first = packer.take("gpu", {"gpu": 1})
    assert len(first.runs) > 100
    packer.measured("gpu", first, 3.0 * len(first.runs))
    assert len(packer.take("gpu", {"gpu": 1}).runs) in (99, 100)  # five minutes
    packer.memory["gpu"] = 20 * first.cost.memory_bytes
    assert len(packer.take("gpu", {"gpu": 1}).runs) == 10


def test_a_small_round_is_shared_out_among_all_workers():
    packer = packer_for("quickstart")
    assert [len(packer.take("gpu", {"gpu": 4}).runs) for _ in range(4)] == [16] * 4
    assert not packer


def test_a_core_takes_no_run_that_would_keep_the_gpus_waiting():
    assert packer_for("quickstart").take("cpu", {"cpu": 8, "gpu": 1}) is None
    assert packer_for("afpinn-grid").take("cpu", {"cpu": 8, "gpu": 1}) is not None
