"""The XMP tags that drones' cameras write."""

import html
import math
import re
from typing import Any

PREFIXES = r"(?:drone-dji|drone-parrot|drone|Camera)"
# A tag is an attribute, an element with text, or an element with a list. Cameras write XMP that is not well formed,
# and use one prefix for several namespaces, so an XML parser would lose tags that these find.
PLAIN = re.compile(rf"""[\s<]({PREFIXES}:\w+)\s*(?:=\s*["']|>)([^"'<]*)""")
LISTED = re.compile(rf"<({PREFIXES}:\w+)>\s*<rdf:Seq>((?:\s*<rdf:li>[^<]*</rdf:li>)+)")


class Xmp:
    def __init__(self, packet: bytes | str) -> None:
        text = " " + (packet if isinstance(packet, str) else packet.decode(errors="replace"))
        self._values = {name: html.unescape(value).strip() for name, value in PLAIN.findall(text) if value.strip()}
        for name, items in LISTED.findall(text):
            self._values[name] = ",".join(re.findall(r"<rdf:li>([^<]*)", items))

    def text(self, name: str) -> str:
        return self._values.get(name, "")

    def number(self, *names: str) -> float | None:
        """That of the first of these tags that holds one."""
        numbers = (finite(self.text(name)) for name in names)
        return next((number for number in numbers if number is not None), None)

    def numbers(self, name: str) -> list[float]:
        """A list between commas, after any date and semicolon; empty unless all are numbers."""
        parts = [finite(part) for part in self.text(name).rpartition(";")[2].split(",")]
        numbers = [part for part in parts if part is not None]
        return numbers if len(numbers) == len(parts) else []


def finite(value: Any) -> float | None:
    """A tag's number, which text may give as a fraction."""
    try:
        if isinstance(value, str) and "/" in value:
            above, below = value.split("/")
            value = float(above) / float(below)
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None
