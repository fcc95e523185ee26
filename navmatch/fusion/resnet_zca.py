"""`resnet-zca`: a mean weighted by whitened ResNet-50 features (Li, Wu and Durrani, 2019)."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from navmatch.core.errors import MissingExtraError
from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture
from navmatch.models.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, pretrained_weights
from navmatch.models.runtime import session_of

MODEL = "timm/resnet50.a1_in1k"
BLOCKS = (3, 4, 6, 3)


@lru_cache(maxsize=1)
def load(name: str, threads: int | None) -> Method:
    session = session_of(resnet50_graph(pretrained_weights(MODEL, name)), threads)

    def activity(image: Array) -> Array:
        planes = (image - np.reshape(IMAGENET_MEAN, (3, 1, 1))) / np.reshape(IMAGENET_DEVIATION, (3, 1, 1))
        features = session.run(None, {"image": planes[None].astype(np.float32)})[0][0]
        strength = cv2.blur(np.abs(whitened(features)).sum(axis=0), (5, 5))
        return np.maximum(cv2.resize(strength, image.shape[::-1], interpolation=cv2.INTER_CUBIC), 1e-6)

    def fuse(visible: Picture, infrared: Picture) -> Array:
        first, second = visible.filled(), infrared.filled()
        ours, theirs = activity(first), activity(second)
        return (first * ours + second * theirs) / (ours + theirs)

    return fuse


def whitened(features: Array) -> Array:
    """ZCA of each channel's rows."""
    values, vectors = np.linalg.eigh(features @ features.transpose(0, 2, 1))
    return (vectors / np.sqrt(np.maximum(values, 0) + 1e-5)[:, None]) @ vectors.transpose(0, 2, 1) @ features


def resnet50_graph(weights: Mapping[str, Array]) -> bytes:
    """The convolutional part of a timm ResNet-50, as ONNX."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ModuleNotFoundError as error:
        raise MissingExtraError("resnet-zca", "train") from error
    nodes: list[Any] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"n{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def layer(source: str, convolution: str, norm: str, stride: int = 1) -> str:
        pads = [weights[f"{convolution}.weight"].shape[-1] // 2] * 4
        summed = node("Conv", source, f"{convolution}.weight", pads=pads, strides=[stride] * 2)
        return node(
            "BatchNormalization",
            summed,
            *(f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")),
        )

    last = node(
        "MaxPool", node("Relu", layer("image", "conv1", "bn1", 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    for stage, block in ((stage, block) for stage, count in enumerate(BLOCKS, 1) for block in range(count)):
        name, stride, inner = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1, last
        for step in (1, 2, 3):
            inner = layer(inner, f"{name}.conv{step}", f"{name}.bn{step}", stride if step == 2 else 1)
            inner = node("Relu", inner) if step < 3 else inner
        last = node(
            "Relu",
            node("Add", inner, last if block else layer(last, f"{name}.downsample.0", f"{name}.downsample.1", stride)),
        )
    used = {name for each in nodes for name in each.input} & weights.keys()
    image, features = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, None, None]) for name in ("image", last)
    )
    graph = helper.make_graph(
        nodes, "resnet50", [image], [features], [numpy_helper.from_array(weights[name], name) for name in used]
    )
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()
    )
