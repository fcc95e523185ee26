"""What is said of a feed once the flight is over."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedSummary:
    """What an autopilot was sent. `failure` says why the flight cannot have relied on it, and is None if it could."""

    text: str
    failure: str | None = None
