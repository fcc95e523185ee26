import os
import subprocess
import sys

import numpy as np
import pytest

from navmatch.models import runtime
from navmatch.models.runtime import GPU, SHIPPED, Network

PLANES = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_telemetry_is_off_before_onnxruntime_loads():
    # The process ends at that import, so a failure here sends nothing either.
    code = """
import os, sys

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ["ORT_DISABLE_TELEMETRY"])
            sys.exit()

sys.meta_path.insert(0, Watch())
import navmatch
navmatch.Locator
import navmatch.models.runtime
"""
    assert python(code, ORT_DISABLE_TELEMETRY="0").stdout == "1\n"


def test_only_the_runtime_imports_onnxruntime():
    importers = [
        path.name
        for path in SHIPPED.parent.rglob("*.py")
        if any(words in path.read_text("utf-8") for words in ("import onnxruntime", "from onnxruntime"))
    ]
    assert importers == ["runtime.py"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_default_threads_follow_the_affinity():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from navmatch.models.runtime import SHIPPED, session_of
import cv2
session = session_of((SHIPPED / "dense.onnx").read_bytes(), None)
print(session.get_session_options().intra_op_num_threads, cv2.getNumThreads())
"""
    assert python(code).stdout == "1 1\n"


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_asking_for_the_gpu_works_on_any_machine_and_prints_nothing(capfd):
    session = runtime.session_of((SHIPPED / "dense.onnx").read_bytes(), 1, gpu=True)
    assert session.run(None, {"planes": PLANES[None]})[0].shape == (1, 16, 4, 4)
    assert session.get_session_options().intra_op_num_threads == 1
    assert not capfd.readouterr().out


class FailingGpu:
    """A CPU session that claims to be on the GPU, and runs out of memory on its second run."""

    def __init__(self, session):
        self._session = session
        self.runs = 0

    def __getattr__(self, name):
        return getattr(self._session, name)

    def get_providers(self):
        return [GPU, runtime.CPU]

    def run(self, *arguments):
        self.runs += 1
        if self.runs > 1:
            raise RuntimeError("out of memory")
        return self._session.run(*arguments)


def with_gpu(monkeypatch, open_gpu):
    open_cpu = runtime.session_of

    def session_of(content, threads, gpu=False):
        return open_gpu(open_cpu(content, threads)) if gpu else open_cpu(content, threads)

    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [GPU, runtime.CPU])
    monkeypatch.setattr(runtime, "session_of", session_of)


def test_a_gpu_is_used_until_it_fails_and_then_the_cpu(monkeypatch, caplog, capsys):
    gpus = []
    with_gpu(monkeypatch, lambda session: gpus.append(FailingGpu(session)) or gpus[-1])
    network = Network(SHIPPED / "dense.onnx", 1)
    first, second, third = (network(PLANES)[0] for _ in range(3))
    assert np.array_equal(first, second) and np.array_equal(first, third)
    assert [gpu.runs for gpu in gpus] == [2]
    assert caplog.messages == ["the GPU failed, so a network runs on the CPU: out of memory"]
    assert not capsys.readouterr().out


def test_a_gpu_that_does_not_open_leaves_the_cpu(monkeypatch, caplog):
    def no_driver(session):
        raise RuntimeError("no driver")

    with_gpu(monkeypatch, no_driver)
    assert Network(SHIPPED / "dense.onnx", 1)(PLANES)[0].shape == (16, 4, 4)
    assert "no driver" in caplog.text
