"""The order in which searches, matchers and frames are tried: the cheapest that is likely to work comes first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.locate import plan
from navmatch.locate.sensors import Choice, Sensors
from navmatch.maps import ReferenceMap
from navmatch.matching import MATCHERS, Entry
from navmatch.matching.search import Proposal, Search, TooLarge

METHODS = ("auto", *dict.fromkeys(entry.method for entry in MATCHERS))
LATER_SEARCH_NATS = 1.0  # an answer that contradicts a prior needs more evidence
ADVICE = "give a position prior, a smaller radius or a scale prior"


@dataclass(frozen=True, eq=False)
class Attempt:
    method: str
    choice: Choice
    search: Search
    proposal: Proposal


class Attempts:
    def __init__(self, reference: ReferenceMap, method: str, threads: int | None, exhaustive: bool) -> None:
        if method not in METHODS:
            raise InputError(f"unknown method '{method}'; choose {', '.join(METHODS)}")
        self._path, self._exhaustive = reference.path, exhaustive
        chosen = (entry for entry in MATCHERS if method in (entry.method, "auto"))
        self._matchers = [(entry, entry.make(reference, threads)) for entry in chosen]

    def __call__(self, sensors: Sensors, first: Search, clock: Clock, brief: bool) -> Iterator[Attempt]:
        """`brief` stays within the priors, and leaves out the attempts that seldom pay."""
        for search in (first,) if brief else (first, *plan.later_searches(first, self._exhaustive)):
            later_nats = 0 if search is first else LATER_SEARCH_NATS
            for rank, (entry, matcher) in enumerate(self._matchers):
                leads = rank == 0 and search is first
                unlikely = brief or search is not first
                try:
                    for choice in sensors if leads else _few(sensors, entry if rank else None, search, unlikely):
                        for found in matcher.propose(choice.source, replace(search, hard=rank > 0), clock):
                            found = replace(found, log_poses=found.log_poses + later_nats)
                            yield Attempt(entry.method, choice, search, found)
                except TooLarge as limit:
                    if leads:
                        raise InputError(f"{self._path}: one search covers at most {limit}; {ADVICE}") from None


def _few(sensors: Sensors, fallback: Entry | None, search: Search, unlikely: bool) -> Iterator[Choice]:
    if fallback and search.gsd_m is not None and not fallback.at_known_scale(sensors.in_colour, unlikely):
        return iter(())
    return islice(sensors.few, fallback.frames if fallback else 2)
