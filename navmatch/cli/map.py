"""`navmatch map build` and `navmatch map verify`."""

from contextlib import closing
from pathlib import Path

import click

from navmatch.cli import options
from navmatch.cli.common import with_progress
from navmatch.cli.map_info import info
from navmatch.core.errors import InputError
from navmatch.io.rasters import public_name
from navmatch.maps import open_map
from navmatch.maps.audit import Audit
from navmatch.maps.build import Build, terrain_share
from navmatch.maps.download import Download
from navmatch.maps.region import Region, read_region
from navmatch.maps.service import Service, is_template, template_service
from navmatch.maps.tiles import MAX_ZOOM
from navmatch.maps.web import Client
from navmatch.maps.wmts import is_wmts, wmts_service
from navmatch.matching.dense.features import SHIPPED_MODEL, Learned
from navmatch.matching.prepare import USUAL_SPANS_PX, feature_jobs

CACHE_MB = 160


@click.group("map", epilog="Example: navmatch map build tiles/ -o county")
def command() -> None:
    """Build an onboard map library, check one, or describe a map."""


command.add_command(info)


@command.command(epilog="Example: navmatch map build tiles/ extra.jp2 -o county --area mission.plan --dem srtm/")
@click.argument("sources", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=options.PATH, metavar="LIBRARY", required=True, help="A new folder, or a library to remake."
)
@options.file("--area", "GeoJSON or a mission plan: keep its polygons, and a corridor around its lines and points.")
@options.number("--corridor", 1, 1e6, "M", "To each side of a route.", default=500, show_default=True)
@click.option("--near", type=options.Numbers("LAT,LON", (-90, 90), (-180, 180)), help="Keep a circle around this.")
@options.number("--radius", 1, 1e6, "M", "Of that circle.", default=500, show_default=True)
@options.file("--dem", "An elevation model, or a folder of them, for the library to carry.")
@click.option("--zoom", type=click.IntRange(0, MAX_ZOOM), default=18, show_default=True, help="Of a server's tiles.")
@click.option("--layer", metavar="NAME", help="Of a WMTS server that has several.")
@options.number("--rate", 0.01, 1000, "N", "Requests a second, at most.", default=8, show_default=True)
@click.option("--max-tiles", type=click.IntRange(1), default=50_000, show_default=True, help="Refuse to fetch more.")
@click.option("--dry-run", is_flag=True, help="Count the tiles, and neither fetch nor write any.")
@click.option(
    "--spans",
    type=options.Numbers("LEAST,MOST", (50, 1e6), (50, 1e6)),
    default="{:g},{:g}".format(*USUAL_SPANS_PX),
    show_default=True,
    help="Prepare features for frames whose side covers this many map pixels.",
)
@options.file("--features", "Prepare the features of this model, from `navmatch train --model dense`.")
@click.option("--no-features", is_flag=True, help="Leave all features to be worked out when first needed.")
@options.threads
def build(
    sources: tuple[str, ...],
    output: Path,
    area: Path | None,
    corridor: float,
    near: tuple[float, float] | None,
    radius: float,
    dem: Path | None,
    zoom: int,
    layer: str | None,
    rate: float,
    max_tiles: int,
    dry_run: bool,
    spans: tuple[float, float],
    features: Path | None,
    no_features: bool,
    threads: int | None,
) -> None:
    """Make one library of SOURCES: rasters, folders, a tile URL with {z}, {x} and {y}, or a WMTS address.

    Run it again to resume a build, or to mend a library.
    """
    region = _region(area, corridor, near, radius)
    learned = Learned(threads, features or SHIPPED_MODEL)  # a bad model shows before the work, not after
    addresses = [source for source in sources if is_template(source) or is_wmts(source)]
    job = Build([Path(source) for source in sources if source not in addresses], output, region, dem)
    with closing(Client(rate)) as client:
        downloads = []
        for address in addresses:
            if region is None:
                raise click.UsageError("a tile server needs --area or --near, to say which tiles to fetch")
            downloads.append(Download(_service(address, layer, zoom, region, client), region, output, max_tiles))
            click.echo(_count(downloads[-1], rate), err=not dry_run)
        if dry_run:
            return
        with job.locked():
            for download in downloads:
                _fetch(download, client)
                job.add_level(download.level())
            for _ in with_progress(job.cut(), "cutting tiles", job.piece_count):
                pass
            spans_px = None if no_features else (min(spans), max(spans))
            click.echo(_prepare(job, output, spans_px, learned, threads))
    for download in downloads:
        if download.failed:
            holes = f"{len(download.failed)} tile(s) are holes in the library; run the same command again to fill them"
            raise InputError(f"{download.last_failure}. {holes}")


def _region(area: Path | None, corridor_m: float, near: tuple[float, float] | None, radius_m: float) -> Region | None:
    if area and near:
        raise click.UsageError("give --area or --near, not both")
    if near:
        return Region.around(*near, radius_m)
    return read_region(area, corridor_m) if area else None


def _service(address: str, layer: str | None, zoom: int, region: Region, client: Client) -> Service:
    if is_template(address):
        return template_service(address, zoom)
    return wmts_service(address, layer, zoom, region.start_lon_lat, client)


def _count(download: Download, rate: float) -> str:
    wanted = len(download.cells) - len(download.held)
    seconds = wanted / rate
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
    return f"{download.service.host}: {len(download.cells)} tile(s), {wanted} still to fetch in {duration} or more"


def _fetch(download: Download, client: Client) -> None:
    for _ in with_progress(download.fetch(client), "fetching tiles", len(download.cells) - len(download.held)):
        pass
    if missing := len(download.cells) - len(download.held):
        counted = f"{missing} of {len(download.cells)} tile(s) are missing"
        click.echo(f"{download.service.host}: {counted}; {download.missing_list} lists them", err=True)


def _prepare(
    job: Build, library: Path, spans_px: tuple[float, float] | None, learned: Learned, threads: int | None
) -> str:
    """Work out the features and finish the build. Returns what there is to say of the library."""
    with open_map(library, CACHE_MB) as reference:
        jobs = feature_jobs(reference, spans_px, learned, threads) if spans_px else []
        for work in with_progress(jobs, "features", len(jobs)):
            work()
        if reference.damage:
            raise InputError(reference.damage[0])
        assert reference.store
        job.finish(reference.store)
        tiles = sum(sheet.file_count for sheet in reference.sheets)
        megabytes = sum(path.stat().st_size for path in library.rglob("*") if path.is_file()) / 1e6
        summary = f"{library}: {tiles} tile(s) in {len(reference.sheets)} sheet(s), {megabytes:.1f} MB"
        if reference.terrain:
            summary += f", terrain under {terrain_share(library):.0%} of it (datum: {reference.terrain.datum})"
    return summary


@command.command(epilog="Example: navmatch map verify county")
@click.argument("path", type=options.PATH, metavar="MAP")
def verify(path: Path) -> None:
    """Read all of MAP, and name each damaged file. The exit status is 2 if there is one."""
    with closing(Audit(path)) as audit:
        checks = audit.checks
        for check in with_progress(checks, "verifying", len(checks)):
            check()
    for fault in audit.faults:
        click.echo(fault)
    if audit.faults:
        raise InputError(f"{public_name(path)}: {len(audit.faults)} fault(s) found")
    if audit.has_digests:
        click.echo(f"{path}: whole; {len(checks)} file(s) match their digests")
    else:
        click.echo(f"{public_name(path)}: all its pixels can be read; it has no digests to hold them against")
