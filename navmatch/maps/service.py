"""One zoom level of a tile server that the user names. No provider is built in."""

import hashlib
import re
from dataclasses import dataclass, field

from navmatch.core.errors import InputError
from navmatch.maps.tiles import TileGrid
from navmatch.maps.web import host_of

PLACEHOLDER = re.compile(r"\$?\{([^{}]*)\}")
SPELLINGS = {
    "zoom": "z", "level": "z", "tilematrix": "z", "col": "x", "tilecol": "x", "row": "y", "tilerow": "y",
    "!y": "-y", "quadkey": "q",
}  # fmt: skip
SECRETS = re.compile(
    r"(?<=://)[^/]*@|[?&]([^=&]*(key|token|secret|sig|pass|auth|session)[^=&]*|tk)=[^&]*", re.IGNORECASE
)


@dataclass(frozen=True)
class Service:
    template: str = field(repr=False)  # it may hold a key
    zoom: int
    grid: TileGrid
    columns: int
    rows: int

    @property
    def host(self) -> str:
        return host_of(self.url(0, 0))

    @property
    def fingerprint(self) -> str:
        """Tells this layer's tiles from another's, and stays the same under a new key."""
        return hashlib.sha256(ascii((SECRETS.sub("", self.template), self.grid)).encode()).hexdigest()[:16]

    def url(self, column: int, row: int) -> str:
        return PLACEHOLDER.sub(lambda found: self._value(found[1], column % self.columns, row), self.template)

    def _value(self, placeholder: str, column: int, row: int) -> str:
        name = _name(placeholder)
        if name.startswith("switch:"):
            return placeholder.partition(":")[2].split(",")[0]
        if name == "q":
            return "".join(str((column >> bit & 1) + 2 * (row >> bit & 1)) for bit in reversed(range(self.zoom)))
        values = {"z": self.zoom, "x": column, "y": row, "-y": self.rows - 1 - row, "s": "a", "r": ""}
        if name not in values:
            # It is not quoted, since a key pasted between the braces is the likeliest cause.
            raise InputError("the tile URL has braces around something other than z, x, y, -y, q or s; fill that in")
        return str(values[name])


def is_template(address: str) -> bool:
    return is_web_address(address) and PLACEHOLDER.search(_with_braces(address)) is not None


def is_web_address(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def template_service(address: str, zoom: int) -> Service:
    service = Service(_with_braces(address), zoom, TileGrid.web_mercator(zoom), 2**zoom, 2**zoom)
    names = {_name(placeholder) for placeholder in PLACEHOLDER.findall(service.template)}
    host = service.host  # which tries each placeholder
    if "q" not in names and not ({"z", "x"} <= names and names & {"y", "-y"}):
        raise InputError(f"{host}: a tile URL needs {{z}}, {{x}} and {{y}} or {{-y}}, or else {{q}}")
    return service


def _name(placeholder: str) -> str:
    return SPELLINGS.get(placeholder.lower(), placeholder.lower())


def _with_braces(address: str) -> str:
    """A browser's address bar escapes them."""
    return re.sub(r"%7B([\w!-]+)%7D", r"{\1}", address, flags=re.IGNORECASE)
