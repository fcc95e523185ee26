"""`navmatch preflight`."""

from contextlib import closing

import click

from navmatch.autopilot.autopilot import KINDS
from navmatch.autopilot.ports import Port
from navmatch.core.clock import now_s

LABELS = {"unsafe": "Unsafe", "change": "Change", "note": "Note"}


@click.command("preflight", epilog="Example: navmatch preflight /dev/ttyAMA0,921600")
@click.argument("link")
@click.option(
    "--autopilot", "kind", type=click.Choice(KINDS), default="auto", show_default=True, help="The output to check for."
)
def command(link: str, kind: str) -> int:
    """Check that the autopilot at LINK is set up to take navmatch's positions, and print what to change.

    LINK is udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD. Nothing on the autopilot is changed.
    Exits 0 if it is ready, 1 if something must change, and 2 if no autopilot is heard.
    """
    from navmatch.autopilot.link import Link
    from navmatch.autopilot.preflight import preflight

    with closing(Port(link)) as port:
        result = preflight(Link(port, now_s, passive=True), kind)
    for name, fact in result.facts.items():
        click.echo(f"{name:<12}{fact}")
    click.echo()
    for finding in result.findings:
        click.echo(f"{LABELS[finding.severity]:<12}{finding.text}")
    click.echo("Ready." if result.is_ready else "Not ready.")
    return 0 if result.is_ready else 1
