"""`fpnfuse` and `densefuse` under another strategy than their own: encoder, then NumPy, then decoder."""

from collections.abc import Callable
from functools import partial

from navmatch.core.types import Array
from navmatch.fusion.attention import add, attend, max_pool, nuclear_pool
from navmatch.fusion.centred import Centred
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture
from navmatch.models.runtime import load_network

STRATEGIES: dict[str, Callable[[Array, Array], Array]] = {
    "add": add,
    "max": partial(attend, pool=max_pool),
    "nuclear": partial(attend, pool=nuclear_pool),
}


def load(name: str, threads: int | None) -> Method:
    model, _, strategy = name.partition("-")
    encoder, decoder = (load_network(f"{model}.{part}", (part,), threads) for part in ("encoder", "decoder"))

    def fuse(visible: Picture, infrared: Picture) -> Array:
        levels = zip(*(encoder(picture.pixels[None]) for picture in (visible, infrared)), strict=True)
        blended = [STRATEGIES[strategy](first[None], second[None])[0] for first, second in levels]
        return decoder(*blended)[0][0, : visible.size[1], : visible.size[0]]

    return Centred(fuse)
