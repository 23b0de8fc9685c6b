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
    packer.memory["gpu"] = first.cost.stash_bytes + 20 * first.cost.memory_bytes
    assert len(packer.take("gpu", {"gpu": 1}).runs) == 10


def test_a_small_round_is_shared_out_among_all_workers():
    packer = packer_for("quickstart")
    assert [len(packer.take("gpu", {"gpu": 4}).runs) for _ in range(4)] == [16] * 4
    assert not packer


def test_a_core_takes_no_run_that_would_keep_the_gpus_waiting():
    assert packer_for("quickstart").take("cpu", {"cpu": 8, "gpu": 1}) is None
    assert packer_for("afpinn-grid").take("cpu", {"cpu": 8, "gpu": 1}) is not None


def test_a_gpu_leaves_finishes_and_tiny_packs_to_the_cores():
    slots, packer = {"cpu": 2, "gpu": 1}, packer_for("afpinn-grid", finish="lbfgs", finish_steps=10)
    pack = packer.take("gpu", slots)
    assert (pack.leg, pack.stop) == (25_000, 25_010)
    assert packer.take("gpu", {"gpu": 1}).leg == 25_010  # there is no one else
    packer.clear()
    packer.add((run, pack.leg, pack.stop, False) for run in list(pack.runs)[:2])
    assert packer.take("gpu", slots) is None
    assert [len(packer.take("cpu", slots).runs) for _ in range(2)] == [1, 1]
    tiny = packer_for("quickstart", epochs=20)
    assert tiny.take("gpu", slots) is None
    assert tiny.take("cpu", slots) is not None


def test_a_gpu_that_proves_unusable_gets_packs_for_a_core():
    packer = packer_for("afpinn-grid")
    assert packer.needs_gpu("gpu", packer.take("gpu", {"gpu": 1}))
    packer.take_gpus_for_cores()
    pack = packer.take("gpu", {"gpu": 1})
    assert (len(pack.runs), packer.needs_gpu("gpu", pack)) == (1, False)
