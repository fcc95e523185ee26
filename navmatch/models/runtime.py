"""Running exported networks on onnxruntime."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime

from navmatch.core.errors import InputError
from navmatch.core.types import Array

Product = Callable[[Array, Array], Array]
Padding = Literal["symmetric", "constant"]

MODEL_FORMAT = 1
MAX_BYTES = 512 << 20
SHIPPED = Path(__file__).parent


def session_of(content: bytes, threads: int | None) -> onnxruntime.InferenceSession:
    # Once glibc has freed a block this large, it keeps freed memory for reuse. Otherwise a fifth of a search's time
    # goes on page faults for its temporary arrays.
    np.empty(31 << 20, np.uint8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every frame size
    # Workers that spin after a run take the cores that OpenCV and the caller need next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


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
            self._session = session_of(content, threads)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path}: not an ONNX model, or a damaged one") from error
        self.notes: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if "navmatch.format" not in self.notes:
            raise InputError(f"{path}: not a model that `navmatch train` wrote")
        if int(self.notes["navmatch.format"]) > MODEL_FORMAT:
            raise InputError(f"{path}: written by a later navmatch; upgrade to use it")
        self.kind, self.stride = self.notes["navmatch.kind"], int(self.notes["navmatch.stride"])
        self.digest = hashlib.sha256(content).hexdigest()[:16]
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, *planes: Array, padding: Padding = "symmetric") -> list[Array]:
        """Inputs and outputs are planes x H x W. Inputs are padded on the right and below, to the network's stride."""
        feed = {name: self._padded(each, padding)[None] for name, each in zip(self._inputs, planes, strict=True)}
        return [output[0] for output in self._session.run(None, feed)]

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
