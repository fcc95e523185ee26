"""Each matcher with its evidence model. A new matcher gets a line here, and rows in `locate.attempts`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from navmatch.maps import ReferenceMap
from navmatch.matching.dense.features import SHIPPED_MODEL, Edges, Learned
from navmatch.matching.dense.matcher import Dense
from navmatch.matching.sift.matcher import Sift
from navmatch.verify.calibration import Calibration, read_calibration
from navmatch.verify.evidence import DenseEvidence, SiftEvidence
from navmatch.verify.integrity import Verifier


@dataclass(frozen=True)
class Models:
    """What matchers load, once and only if they need it."""

    threads: int | None
    dense_model: Path = SHIPPED_MODEL

    @cached_property
    def features(self) -> Learned:
        return Learned(self.threads, self.dense_model)

    @cached_property
    def calibration(self) -> Calibration:
        return read_calibration(self.features)


@cache
def shipped_models(threads: int | None) -> Models:
    return Models(threads)


@dataclass(frozen=True)
class Method:
    name: str  # what `Fix.method` says
    verifier: Callable[[ReferenceMap, Models], Verifier[Any]]


def _learned(reference: ReferenceMap, models: Models) -> Verifier[Any]:
    matcher = Dense(reference, models.features, models.features, models.threads)
    return Verifier(matcher, DenseEvidence(models.calibration, swept_edges=False))


def _edges(reference: ReferenceMap, models: Models) -> Verifier[Any]:
    matcher = Dense(reference, Edges(), models.features, models.threads)
    return Verifier(matcher, DenseEvidence(models.calibration, swept_edges=True))


def _sift(reference: ReferenceMap, models: Models) -> Verifier[Any]:
    return Verifier(Sift(reference, models.threads, as_fallback=False), SiftEvidence())


def _last_sift(reference: ReferenceMap, models: Models) -> Verifier[Any]:
    return Verifier(Sift(reference, models.threads, as_fallback=True), SiftEvidence())


LEARNED = Method("dense", _learned)
EDGES = Method("dense", _edges)
SIFT = Method("sift", _sift)
LAST_SIFT = Method("sift", _last_sift)
