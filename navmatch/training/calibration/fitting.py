"""From measured searches to weights: a logistic regression, and a threshold from the tail of the false ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from navmatch.core.types import Array
from navmatch.verify.calibration import TERMS

# Of searches for a frame that is not on the map, those whose first look passes. A refused frame takes about ten
# searches, and a closer look then stops most of these.
FALSE_RATE = 1e-5
TAIL_SHARE = 0.04
MIN_TAIL = 20
RIDGE = 0.3  # holds the weights finite where a few places separate perfectly
DECIMALS = 2
# The terms go together so closely that a free fit may turn one round, and it would then fail on other imagery.
SPEAK_FOR = "block_peak", "consensus", "edge_peak", "edge_peak_over_sidelobe", "lead_over_next", "lead_over_rest"
BOUNDS = dict.fromkeys(SPEAK_FOR, (0, np.inf)) | {"edge_sidelobe": (-np.inf, 0)}


@dataclass(frozen=True)
class Sample:
    """The first look at one candidate."""

    terms: dict[str, float]
    threshold_nats: float
    is_true: bool
    is_rival: bool = False  # the runner-up to a true place: the likeliest to deceive, but it may be a real twin


def fit_weights(samples: Sequence[Sample]) -> dict[str, float]:
    """Nats for each term, such that false samples pass their thresholds at FALSE_RATE."""
    terms = np.array([[sample.terms[name] for name in TERMS] for sample in samples])
    thresholds = np.array([sample.threshold_nats for sample in samples])
    is_true = np.array([sample.is_true for sample in samples])
    surely_false = np.array([not sample.is_true and not sample.is_rival for sample in samples])
    weights = np.round(_regression(terms, thresholds, is_true), DECIMALS)
    margins = terms @ weights - thresholds
    weights[TERMS.index("constant")] -= tail_quantile(margins[surely_false], FALSE_RATE)
    return {name: round(float(weight), DECIMALS) for name, weight in zip(TERMS, weights, strict=True)}


def _regression(terms: Array, thresholds: Array, is_true: Array) -> Array:
    """The log odds of a true place are its nats less its threshold, since a larger search has more false ones."""
    penalty = RIDGE * terms.var(axis=0)  # the same in any units, and none on the constant
    penalty[(penalty == 0) & ~terms.any(axis=0)] = RIDGE  # a term that never occurs stays at zero

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        odds = terms @ weights - thresholds
        loss = np.logaddexp(0, np.where(is_true, -odds, odds)).sum() + penalty @ weights**2 / 2
        return float(loss), terms.T @ (expit(odds) - is_true) + penalty * weights

    bounds = [BOUNDS.get(name, (-np.inf, np.inf)) for name in TERMS]
    settled = {"ftol": 1e-14, "gtol": 1e-6}
    return np.asarray(minimize(loss_and_gradient, np.zeros(len(TERMS)), jac=True, bounds=bounds, options=settled).x)


def tail_quantile(values: Array, rate: float) -> float:
    """The value that is exceeded at `rate`, by extending the highest ones as an exponential tail."""
    ordered = np.sort(values)[::-1]
    count = max(MIN_TAIL, round(TAIL_SHARE * len(ordered)))
    scale = (ordered[:count] - ordered[count]).mean()
    return float(ordered[count] + scale * math.log(count / len(ordered) / rate))
