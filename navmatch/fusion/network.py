"""Fusion by one ONNX network, shipped or the user's own."""

from navmatch.core.types import Array
from navmatch.fusion import centred, multifocus
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture, contrast_planes
from navmatch.models.runtime import load_network

INPUTS = {
    "fusion-grey": lambda picture: picture.filled()[None],
    centred.KIND: lambda picture: picture.pixels[None],
    "fusion-contrast": lambda picture: contrast_planes(picture.pixels, picture.valid),
}


def load(name: str, threads: int | None) -> Method:
    network = load_network(name, (*INPUTS, multifocus.KIND), threads)
    if network.kind == multifocus.KIND:
        return multifocus.load(name, threads)
    planes = INPUTS[network.kind]

    def fuse(visible: Picture, infrared: Picture) -> Array:
        width, height = visible.size
        return network(planes(visible), planes(infrared))[0][0, :height, :width]

    return centred.Centred(fuse) if network.kind == centred.KIND else fuse
