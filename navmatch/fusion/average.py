"""`average`: the mean of the two frames."""

from navmatch.fusion.methods import Method


def load(name: str, threads: int | None) -> Method:
    return lambda visible, infrared: (visible.filled() + infrared.filled()) / 2
