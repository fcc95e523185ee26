"""A trained network as the ONNX file that flies."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx.utils import Extractor
from torch import Tensor, nn

from navmatch.core.errors import InputError
from navmatch.io.output import replacing
from navmatch.models.runtime import MODEL_FORMAT, Network
from navmatch.training.autoencoders import Autoencoder
from navmatch.training.recipe import Recipe

TRAINING_ONLY = {"log_sharpness"}  # parameters of a loss, which an exported model lacks
HALVED_FROM = 256  # weights in a tensor; smaller ones, such as biases, keep full precision


def export(recipe: Recipe, path: Path, notes: Mapping[str, str]) -> None:
    """An autoencoder's halves are also written on their own, beside it, for strategies that run between them."""
    network = recipe.network.eval()
    side = recipe.stride * -(-16 // recipe.stride)
    device = next(network.parameters()).device
    inputs = {name: torch.zeros(1, planes, 2 * side, 3 * side, device=device) for name, planes in recipe.inputs.items()}
    model = _trace(network, inputs, recipe.outputs, recipe.stride)
    if "fine" in recipe.outputs:  # onnxruntime would run the deeper layers too, whichever output is asked for
        fine = Extractor(model).extract_model(list(inputs), ["fine"])
        _write(fine, path.with_suffix(".fine.onnx"), recipe.kind, recipe.stride, notes)
    _write(model, path, recipe.kind, recipe.stride, notes)
    if isinstance(network, Autoencoder):
        with torch.no_grad():
            levels = {f"level{index}": level for index, level in enumerate(network.encoder(inputs["visible"]))}
        encoder = _trace(network.encoder, {"image": inputs["visible"]}, tuple(levels), recipe.stride)
        _write(encoder, path.with_suffix(".encoder.onnx"), "encoder", recipe.stride, notes)
        _write(
            _trace(network.decoder, levels, recipe.outputs, recipe.stride),
            path.with_suffix(".decoder.onnx"),
            "decoder",
            1,
            notes,
        )


def load_weights(network: nn.Module, path: Path) -> None:
    """Give a network the weights of a model that `export` wrote from one of its shape."""
    Network(path)  # refuses what is not a model
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    weights = {tensor.name.removesuffix(".half"): tensor for tensor in tensors}
    for name, parameter in network.named_parameters():
        if name in TRAINING_ONLY:
            continue
        if name not in weights or tuple(weights[name].dims) != parameter.shape:
            raise InputError(f"{path}: is not a model of this kind and width; its {name} does not fit")
        with torch.no_grad():
            parameter.copy_(torch.tensor(numpy_helper.to_array(weights[name])))


def _write(model: onnx.ModelProto, path: Path, kind: str, stride: int, notes: Mapping[str, str]) -> None:
    for node in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer, *model.graph.input):
        node.ClearField("metadata_props")  # stack traces, with the trainer's own paths in them
    _halve_weights(model.graph)
    facts = {"navmatch.format": str(MODEL_FORMAT), "navmatch.kind": kind, "navmatch.stride": str(stride)}
    helper.set_model_props(model, {**facts, **notes})
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def _trace(network: nn.Module, inputs: Mapping[str, Tensor], outputs: tuple[str, ...], stride: int) -> onnx.ModelProto:
    """The first input's sides are any multiples of `stride`, and the others' keep their proportion to them."""
    examples, shapes = tuple(inputs.values()), torch.export.ShapesCollection()
    units = {axis: torch.export.Dim(name, min=1) for axis, name in ((2, "rows"), (3, "columns"))}
    for example in examples:
        multiple = stride * example.shape[2] // examples[0].shape[2]
        shapes[example] = {axis: unit if multiple == 1 else multiple * unit for axis, unit in units.items()}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that are absent
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            examples,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(network, examples),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store weights as float16. The runtime widens them once, on loading."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if (
            values.dtype == np.float32
            and values.size >= HALVED_FROM
            and np.abs(values).max() < np.finfo(np.float16).max
        ):
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def product_model() -> bytes:
    """The content of `models/product.onnx`: one matrix product, of any rank."""
    a, b, c = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "abc")
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["c"])], "product", [a, b], [c])
    content: bytes = helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]
    ).SerializeToString()
    return content
