"""Frames and a search in; verified matches, or the reason why there is none, out."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.core.results import NoFix
from navmatch.locate import plan
from navmatch.locate.attempts import ATTEMPTS, METHODS, Attempt, Stage
from navmatch.locate.sensors import Frames, Order, Sensors
from navmatch.maps import ReferenceMap
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal, Search, TooLarge
from navmatch.verify.integrity import FINAL, NO_TEXTURE, NOT_ON_MAP
from navmatch.verify.methods import Models
from navmatch.verify.weighing import Hypothesis

__all__ = ["Finder", "Frames", "Match"]

ADVICE = "give a position prior, a smaller radius or a scale prior"


@dataclass(frozen=True, eq=False)
class Match:
    """A place that passed the integrity check. Its points are in the pixels of the frame's view."""

    method: str
    sensors: tuple[str, ...]
    search: Search  # the one that found it, which may be wider than the one asked for
    proposal: Proposal
    fit: Fit
    margin_nats: float  # by which its evidence passed the threshold


class Finder:
    """`features` is a dense model of the user's own, with its calibration beside it."""

    def __init__(
        self,
        reference: ReferenceMap,
        method: str,
        order: Order,
        threads: int | None,
        exhaustive: bool,
        features: str | PathLike[str] | None = None,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"unknown method '{method}'; choose {', '.join(METHODS)}")
        self._path = reference.path
        self._order = order
        self._threads = threads
        self._exhaustive = exhaustive
        self._attempts = ATTEMPTS[method]
        models = Models(threads) if features is None else Models(threads, Path(features))
        self._verifiers = {each.matcher: each.matcher.verifier(reference, models) for each in self._attempts}

    def find(self, frames: Frames, search: Search, clock: Clock, brief: bool) -> Iterator[Match | NoFix]:
        """Matches, for as long as the caller turns them down. The last item is always the refusal."""
        sensors = Sensors(frames, self._order, clock, self._threads)
        if not sensors.show_texture:
            yield NO_TEXTURE
            return
        refusal = NOT_ON_MAP
        for result in self._results(sensors, search, clock, brief):
            if isinstance(result, Match):
                yield result
            elif result in FINAL:
                refusal = result
                break
            elif refusal is NOT_ON_MAP:
                refusal = result
        yield refusal

    def _results(self, sensors: Sensors, stated: Search, clock: Clock, brief: bool) -> Iterator[Match | NoFix]:
        near_misses: list[Hypothesis[Any]] = []
        for number, (attempt, search) in enumerate(self._schedule(stated, brief)):
            if search.gsd_m is not None and not attempt.at_known_scale.include(sensors.in_colour):
                continue
            try:
                yield from self._try(attempt, sensors, search, clock, near_misses)
            except TooLarge as limit:
                if number == 0:  # a later attempt is only a fallback
                    raise InputError(f"{self._path}: one search covers at most {limit}; {ADVICE}") from None

    def _schedule(self, stated: Search, brief: bool) -> Iterator[tuple[Attempt, Search]]:
        if brief:
            stages = [(Stage.BRIEF, stated)]
        else:
            wider = plan.later_searches(stated, self._exhaustive)
            stages = [(Stage.STATED, stated), *((Stage.WIDER, search) for search in wider)]
        for stage, search in stages:
            yield from ((attempt, search) for attempt in self._attempts if attempt.stage is stage)

    def _try(
        self, attempt: Attempt, sensors: Sensors, search: Search, clock: Clock, near_misses: list[Hypothesis[Any]]
    ) -> Iterator[Match | NoFix]:
        verifier = self._verifiers[attempt.matcher]
        past_priors = attempt.stage is Stage.WIDER
        for choice in sensors.choices(attempt.frames):
            for verdict in verifier.verdicts(choice.source, search, clock, past_priors, near_misses):
                if isinstance(verdict, NoFix):
                    yield verdict
                else:
                    name = attempt.matcher.name
                    yield Match(name, choice.sensors, search, verdict.proposal, verdict.fit, verdict.margin_nats)
