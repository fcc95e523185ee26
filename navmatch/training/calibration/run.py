"""Fit a model's calibration on training places, and count its false fixes on the others.

Every draw follows from one fixed seed, so a second run on the same imagery writes the same file.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.io.places import Place
from navmatch.matching.dense.features import Edges, Learned
from navmatch.matching.dense.matcher import Dense
from navmatch.training.calibration.examples import Example, examples
from navmatch.training.calibration.fitting import FALSE_RATE, Sample, fit_weights
from navmatch.verify.calibration import TERMS, Calibration
from navmatch.verify.evidence import DenseEvidence
from navmatch.verify.integrity import Verified, Verifier
from navmatch.verify.weighing import Weighing

THREADS = 1  # the pictures are too small for more to help
SEARCHES_PER_PLACE = 15
SEARCHES = 400, 2800  # the least and the most to fit on
CHECK_SHARE = 0.2  # as many again, on the held-out places
MIN_TRUE = 20
# How far from the truth a pose lies, in lengths of the frame. Radar that is not terrain-corrected needs this much.
RIGHT_WITHIN = 0.1
WRONG_BEYOND = 0.25

Progress = Callable[[Iterable[Example], str, int], Iterable[Example]]


def calibrate(
    model: Path, training: Sequence[Place], held_out: Sequence[Place], progress: Progress
) -> tuple[Calibration, dict[str, Any]]:
    """The calibration, and a report of how it was fitted and how it fared."""
    features = Learned(THREADS, model)
    count = int(np.clip(SEARCHES_PER_PLACE * len(training), *SEARCHES))
    samples = list(_samples(features, progress(_drawn(training, count, seed=0), "fitting", count)))
    true = sum(sample.is_true for sample in samples)
    if true < MIN_TRUE:
        raise InputError(f"{model}: finds only {true} frames on their maps, too few to calibrate it; train it longer")
    calibration = Calibration(features.digest, fit_weights(samples))
    checks = round(CHECK_SHARE * count)
    outcomes = _outcomes(features, calibration, progress(_drawn(held_out, checks, seed=1), "checking", checks))
    return calibration, {
        "fitted": {"places": len(training), "true": true, "false": len(samples) - true, "false_rate": FALSE_RATE},
        "held_out": {"places": len(held_out), **outcomes},
    }


def _drawn(places: Sequence[Place], count: int, seed: int) -> Iterator[Example]:
    return islice(examples(places, np.random.default_rng(seed)), count)


def _parts(example: Example, features: Learned, calibration: Calibration) -> tuple[Dense, DenseEvidence]:
    swept = Edges() if example.sweeps_edges else features
    return Dense(example.reference, swept, features, THREADS), DenseEvidence(calibration, example.sweeps_edges)


def _samples(features: Learned, drawn: Iterable[Example]) -> Iterator[Sample]:
    """A frame that is on its map, but whose leading candidate is elsewhere, teaches nothing sure and is left out."""
    unweighted = Calibration(features.digest, dict.fromkeys(TERMS, 0.0))
    for example in drawn:
        matcher, evidence = _parts(example, features, unweighted)
        weighing = Weighing(evidence, example.search, example.frame.size)
        for shortlist in matcher.shortlists(example.frame, example.search, Clock()):
            leader, *followers = (candidate for candidate in shortlist.candidates if candidate.in_area)
            look = weighing.first_look(leader, shortlist)
            is_true = example.miss(look.proposal.plane_from_frame) < RIGHT_WITHIN
            if is_true or example.true_centre_m is None:
                yield Sample(evidence.terms(look.measured.measurements, look.rank), look.threshold_nats, is_true)
            if is_true and followers:
                rival = weighing.first_look(followers[0], shortlist)
                if example.miss(rival.proposal.plane_from_frame) > WRONG_BEYOND:
                    # As if it led the search, which it would if the true place had changed.
                    scores = [each.score for each in shortlist.candidates if each not in (leader, followers[0])]
                    terms = evidence.terms(rival.measured.measurements, replace(rival.rank, other_scores=scores))
                    yield Sample(terms, rival.threshold_nats, is_true=False, is_rival=True)


def _outcomes(features: Learned, calibration: Calibration, drawn: Iterable[Example]) -> dict[str, int]:
    """What the whole integrity check makes of each search."""
    counts = Counter(on_map=0, right=0, not_on_map=0, false_fixes=0)
    for example in drawn:
        counts["not_on_map" if example.true_centre_m is None else "on_map"] += 1
        verifier = Verifier(*_parts(example, features, calibration))
        for verdict in verifier.verdicts(example.frame, example.search, Clock(), past_priors=False, near_misses=[]):
            if isinstance(verdict, Verified):
                miss = example.miss(verdict.fit.plane_from_frame)
                if miss < RIGHT_WITHIN:
                    counts["right"] += 1
                elif miss > WRONG_BEYOND:
                    counts["false_fixes"] += 1
                break
    return dict(counts)
