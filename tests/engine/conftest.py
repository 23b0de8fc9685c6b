import ptx_interpreter
import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def ptx_runs_anywhere():
    with pytest.MonkeyPatch.context() as monkeypatch:
        if not torch.cuda.is_available():
            ptx_interpreter.use_it(monkeypatch)
        yield
