"""Choosing a layer and a level from a WMTS server's capabilities (OGC 07-057r7)."""

import math
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlencode, urljoin, urlsplit
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pyproj
from defusedxml import ElementTree
from pyproj.exceptions import ProjError

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.maps.service import PLACEHOLDER, Service, is_web_address
from navmatch.maps.tile_folder import MERCATOR
from navmatch.maps.tiles import EQUATOR_M, TileGrid
from navmatch.maps.web import Client, host_of

PIXEL_M = 0.00028  # the screen pixel that scale denominators refer to
FORMATS = ("image/jpeg", "image/jpg", "image/jpgpng", "image/png", "image/webp")
OWN_PARAMETERS = ("service", "request", "version", "acceptversions", "layer")
HREF = "{http://www.w3.org/1999/xlink}href"


@dataclass(frozen=True)
class Matrix:
    set_name: str
    name: str
    grid: TileGrid
    columns: int
    rows: int
    tile_px: int


def is_wmts(address: str) -> bool:
    is_raster = re.search(r"\.(tiff?|jp2|vrt|gpkg|mbtiles)(\?|$)", address, re.IGNORECASE)
    says_so = re.search(r"wmts|capabilities|\.xml(\?|$)", address, re.IGNORECASE)
    return is_web_address(address) and says_so is not None and is_raster is None


def wmts_service(address: str, layer_name: str | None, zoom: int, lon_lat: Array, client: Client) -> Service:
    """The level whose pixels at `lon_lat` are nearest in size to those of a web map's `zoom`."""
    host = host_of(address)
    try:
        content = client.get(_capabilities_url(address))
        if content is None:
            raise InputError(f"{host}: has no WMTS capabilities at that address")
        with np.errstate(all="raise"):
            return parse_service(content, address, layer_name, zoom, lon_lat)
    except (ParseError, ValueError, LookupError, ArithmeticError, ProjError):
        raise InputError(f"{host}: its answer is not a WMTS capabilities document that can be used") from None


def parse_service(content: bytes, address: str, layer_name: str | None, zoom: int, lon_lat: Array) -> Service:
    root = ElementTree.fromstring(content)
    asked = {name.lower(): value for name, value in parse_qsl(urlsplit(address).query)}
    layer = _layer(root, layer_name or asked.get("layer"), host_of(address))
    matrix = _nearest(_matrices(root, layer), zoom, lon_lat)
    template = _with_key(_template(root, layer, matrix, address), address)
    return Service(template, zoom, matrix.grid, matrix.columns, matrix.rows)


def _capabilities_url(address: str) -> str:
    base, _, query = address.partition("?")
    if base.lower().endswith(".xml") or "getcapabilities" in query.lower():
        return address
    return f"{base}?{urlencode([*_key_parameters(address), ('SERVICE', 'WMTS'), ('REQUEST', 'GetCapabilities')])}"


def _key_parameters(address: str) -> list[tuple[str, str]]:
    return [pair for pair in parse_qsl(urlsplit(address).query) if pair[0].lower() not in OWN_PARAMETERS]


def _with_key(template: str, address: str) -> str:
    """The user's key and login go with each request, but only to the server that they were given for."""
    given, target = urlsplit(address), urlsplit(template)
    if not is_web_address(template):
        raise ValueError("not a web address")
    if target.hostname != given.hostname or target.port != given.port:
        return template
    present = {name.lower() for name, _ in parse_qsl(target.query)}
    added = urlencode([pair for pair in _key_parameters(address) if pair[0].lower() not in present])
    query = "&".join(part for part in (target.query, added) if part)
    # Servers behind a proxy often name themselves with http, which would send the key in the clear.
    scheme = "https" if given.scheme == "https" else target.scheme
    return target._replace(scheme=scheme, netloc=given.netloc, query=query).geturl()


def _text(element: Element, name: str) -> str:
    text = element.findtext(f"{{*}}{name}")
    if text is None:
        raise LookupError(name)
    return text.strip()


def _layer(root: Element, name: str | None, host: str) -> Element:
    layers = {_text(layer, "Identifier"): layer for layer in root.iterfind("{*}Contents/{*}Layer")}
    if not layers:
        raise LookupError("no layers")
    if name is None and len(layers) == 1:
        return next(iter(layers.values()))
    if name is None or name not in layers:
        examples = ", ".join(list(layers)[:12])
        raise InputError(f"{host}: choose one of its {len(layers)} layer(s) with --layer: {examples}")
    return layers[name]


def _matrices(root: Element, layer: Element) -> list[Matrix]:
    """The levels that a layer has: in Web Mercator if it is offered, else in its first CRS."""
    sets = {_text(each, "Identifier"): each for each in root.iterfind("{*}Contents/{*}TileMatrixSet")}
    links = layer.findall("{*}TileMatrixSetLink")
    in_mercator = [link for link in links if MERCATOR.search(_text(sets[_text(link, "TileMatrixSet")], "SupportedCRS"))]
    link = (in_mercator or links)[0]
    set_name = _text(link, "TileMatrixSet")
    crs = "EPSG:3857" if in_mercator else _text(sets[set_name], "SupportedCRS")
    matrices = [_matrix(each, set_name, crs) for each in sets[set_name].iterfind("{*}TileMatrix")]
    offered = {_text(limits, "TileMatrix") for limits in link.iterfind(".//{*}TileMatrixLimits")}
    return [matrix for matrix in matrices if matrix.name in offered] or matrices


def _matrix(element: Element, set_name: str, crs_name: str) -> Matrix:
    crs = pyproj.CRS(crs_name)
    left, top = map(float, _text(element, "TopLeftCorner").split())
    if crs.axis_info[0].direction == "north":  # a corner is in the CRS's own order of axes
        left, top = top, left
    unit_m = EQUATOR_M / 360 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    pixel = float(_text(element, "ScaleDenominator")) * PIXEL_M / unit_m
    tile_px = int(_text(element, "TileWidth"))
    grid = TileGrid(crs_name, left, top, pixel * tile_px, pixel * int(_text(element, "TileHeight")))
    if crs_name == "EPSG:3857":
        grid = _snapped(grid)
    columns, rows = int(_text(element, "MatrixWidth")), int(_text(element, "MatrixHeight"))
    if not (0 < min(columns, rows) <= max(columns, rows) < 2**31 and grid.tile_width > 0 and grid.tile_height > 0):
        raise ValueError("the matrix has no extent")
    return Matrix(set_name, _text(element, "Identifier"), grid, columns, rows, tile_px)


def _snapped(grid: TileGrid) -> TileGrid:
    """A scale that is rounded in its seventh digit would move tiles by metres, 20,000 km from the corner."""
    usual = TileGrid.web_mercator(round(math.log2(EQUATOR_M / grid.tile_width)))
    ours, theirs = ([each.left, each.top, each.tile_width, each.tile_height] for each in (grid, usual))
    return usual if np.allclose(ours, theirs, rtol=1e-3, atol=0) else grid


def _nearest(matrices: list[Matrix], zoom: int, lon_lat: Array) -> Matrix:
    wanted_m = EQUATOR_M * math.cos(math.radians(lon_lat[1])) / (256 * 2**zoom)

    def mismatch(matrix: Matrix) -> float:
        georeference = matrix.grid.near(lon_lat)
        return abs(math.log(georeference.gsd_m(georeference.pixels(lon_lat)) / matrix.tile_px / wanted_m))

    return min(matrices, key=mismatch)


def _template(root: Element, layer: Element, matrix: Matrix, address: str) -> str:
    """A tile's address with only {x} and {y} left open."""
    styles = layer.findall("{*}Style")
    default_styles = [style for style in styles if style.get("isDefault") == "true"] or styles
    values = {
        "layer": _text(layer, "Identifier"),
        "style": _text(default_styles[0], "Identifier") if styles else "default",
        "tilematrixset": matrix.set_name,
        "tilematrix": matrix.name,
    }
    for dimension in layer.iterfind("{*}Dimension"):  # such as the year
        values[_text(dimension, "Identifier").lower()] = dimension.findtext("{*}Default") or _text(dimension, "Value")
    resources = [each for each in layer.iterfind("{*}ResourceURL") if each.get("resourceType") == "tile"]
    if resources:
        template = min(resources, key=lambda each: _rank(each.get("format", ""))).attrib["template"]
        filled = {name: quote(value, safe=":") for name, value in values.items()} | {"tilerow": "{y}", "tilecol": "{x}"}
        return urljoin(address, PLACEHOLDER.sub(lambda found: filled[found[1].lower()], template))
    get = root.find(".//{*}Operation[@name='GetTile']//{*}Get")
    base, _, query = (address.partition("?")[0] if get is None else get.attrib[HREF]).partition("?")
    image_format = min(((each.text or "").strip() for each in layer.iterfind("{*}Format")), key=_rank)
    values |= {"service": "WMTS", "request": "GetTile", "version": "1.0.0", "format": image_format}
    kept = [pair for pair in parse_qsl(query) if pair[0].lower() not in values]
    parameters = [*kept, *((name.upper(), value) for name, value in values.items())]
    return f"{base}?{urlencode(parameters)}&TILEROW={{y}}&TILECOL={{x}}"


def _rank(image_format: str) -> int:
    return FORMATS.index(image_format) if image_format in FORMATS else len(FORMATS)
