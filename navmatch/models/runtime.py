"""Running exported networks on onnxruntime."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import onnxruntime

from navmatch.core.errors import InputError
from navmatch.core.types import Array

Product = Callable[[Array, Array], Array]
Padding = Literal["symmetric", "constant"]

MODEL_FORMAT = 1
MAX_BYTES = 512 << 20
SHIPPED = Path(__file__).parent
CPU = "CPUExecutionProvider"
# Not TensorRT, which would build an engine for each size of frame. For the same reason CUDA must not time every
# algorithm on each new size. It keeps to float32, in which the matcher's evidence was calibrated.
GPU = "CUDAExecutionProvider"
GPU_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}

log = logging.getLogger(__name__)


def usable_cores() -> int:
    """How many cores this process may run on: its CPU affinity, within its container's quota."""
    cores = cv2.getNumberOfCPUs()  # counts both, but only as they were when OpenCV first asked
    if hasattr(os, "sched_getaffinity"):
        return min(cores, len(os.sched_getaffinity(0)))
    return cores


def session_of(content: bytes, threads: int | None, gpu: bool = False) -> onnxruntime.InferenceSession:
    # For a program that imported onnxruntime before navmatch, and for Windows builds, which ignore the variable.
    onnxruntime.disable_telemetry_events()
    # Once glibc has freed a block this large, it keeps freed memory for reuse. Otherwise a fifth of a search's time
    # goes on page faults for its temporary arrays.
    np.empty(31 << 20, np.uint8)
    options = onnxruntime.SessionOptions()
    # Left to itself, onnxruntime pins a thread to each core of the machine, whatever the process's affinity.
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every frame size
    # Workers that spin after a run take the cores that OpenCV and the caller need next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(content, options, providers=[CPU])
    # onnxruntime's own fallback prints to standard output, where the results go. Older versions can turn it off only
    # once a session exists, which is why the GPU comes second.
    session.disable_fallback()
    if gpu:
        session.set_providers([(GPU, GPU_OPTIONS), CPU])
    return session


class _Runner:
    """A model on the GPU where onnxruntime has one, and on the CPU otherwise, or from when the GPU fails."""

    def __init__(self, content: bytes, threads: int | None) -> None:
        self._content = content
        self._threads = threads
        self.session = self._on_gpu() or session_of(content, threads)

    def _on_gpu(self) -> onnxruntime.InferenceSession | None:
        if GPU not in onnxruntime.get_available_providers():
            return None
        try:
            return session_of(self._content, self._threads, gpu=True)
        except Exception as error:  # onnxruntime's errors share no base class
            _warn_of_gpu(error)
            return None

    def run(self, feed: dict[str, Array]) -> list[Array]:
        session = self.session
        try:
            return list(session.run(None, feed))
        except Exception as error:
            if GPU not in session.get_providers():
                raise
            _warn_of_gpu(error)
        self.session = session_of(self._content, self._threads)
        return list(self.session.run(None, feed))


def _warn_of_gpu(error: Exception) -> None:
    log.warning("the GPU failed, so a network runs on the CPU: %s", " ".join(str(error).split())[:200])


class Network:
    """One ONNX model that `navmatch train` wrote. Threads may share it."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path}: is larger than the limit of {MAX_BYTES >> 20} MB for a model")
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from error
        try:
            self._runner = _Runner(content, threads)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path}: not an ONNX model, or a damaged one") from error
        self.notes: dict[str, str] = self._runner.session.get_modelmeta().custom_metadata_map
        if "navmatch.format" not in self.notes:
            raise InputError(f"{path}: not a model that `navmatch train` wrote")
        if int(self.notes["navmatch.format"]) > MODEL_FORMAT:
            raise InputError(f"{path}: written by a later navmatch; upgrade to use it")
        self.kind = self.notes["navmatch.kind"]
        self.stride = int(self.notes["navmatch.stride"])
        self.digest = hashlib.sha256(content).hexdigest()[:16]
        self._inputs = [entry.name for entry in self._runner.session.get_inputs()]

    def __call__(self, *planes: Array, padding: Padding = "symmetric") -> list[Array]:
        """Inputs and outputs are planes x H x W. Inputs are padded on the right and below, to the network's stride."""
        feed = {name: self._padded(each, padding)[None] for name, each in zip(self._inputs, planes, strict=True)}
        return [output[0] for output in self._runner.run(feed)]

    def _padded(self, planes: Array, padding: Padding) -> Array:
        below, right = (-side % self.stride for side in planes.shape[1:])
        planes = np.ascontiguousarray(planes, np.float32)
        return np.pad(planes, ((0, 0), (0, below), (0, right)), padding) if below or right else planes


def load_network(name: str | Path, kinds: tuple[str, ...] | None, threads: int | None = None) -> Network:
    """A shipped network by its name, or the user's by its path. It is loaded again only when its file changes."""
    path = Path(name) if isinstance(name, Path) or name.lower().endswith(".onnx") else SHIPPED / f"{name}.onnx"
    network = _loaded(path.absolute(), path.stat().st_mtime_ns if path.exists() else 0, threads)
    if kinds and network.kind not in kinds:
        raise InputError(f"{name}: is a model of kind {network.kind}, and this needs {' or '.join(kinds)}")
    return network


@lru_cache(maxsize=16)
def _loaded(path: Path, modified_ns: int, threads: int | None) -> Network:
    return Network(path, threads)


@lru_cache(maxsize=16)
def matrix_product(threads: int | None = None) -> Product:
    """`a @ b` for float32 arrays. NumPy's speed and thread count depend on its BLAS; onnxruntime's do not."""
    session = session_of((SHIPPED / "product.onnx").read_bytes(), threads)
    return lambda a, b: session.run(None, {"a": np.ascontiguousarray(a), "b": np.ascontiguousarray(b)})[0]
