"""The weights of the dense matcher's evidence: a data file that belongs to one model, and lies beside it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from navmatch.core.errors import InputError
from navmatch.io.output import write_text
from navmatch.io.text import read_text
from navmatch.matching.dense.features import Learned

FORMAT = 1
MAX_BYTES = 1 << 20
TERMS = (
    "constant",
    "block_peak",
    "consensus",
    "edge_peak",
    "edge_sidelobe",
    "edge_peak_over_sidelobe",
    "lead_over_next",
    "lead_over_rest",
    "log_surfaces",
    "swept_edges",
)


@dataclass(frozen=True)
class Calibration:
    model_digest: str
    weights: Mapping[str, float]  # nats for one unit of each of TERMS


def calibration_path(model: Path) -> Path:
    return model.with_suffix(".calibration.json")


def read_calibration(features: Learned) -> Calibration:
    """Weights that were fitted for other features would pass wrong places, so they are refused."""
    path = calibration_path(features.model)
    advice = f"run `navmatch calibrate FOLDER --features {features.model}`"
    if not path.exists():
        raise InputError(f"{features.model}: has no calibration beside it ({path.name}); {advice}")
    try:
        record = json.loads(read_text(path, MAX_BYTES))
        if record["format"] > FORMAT:
            raise InputError(f"{path}: written by a later navmatch; upgrade to use it")
        calibration = Calibration(record["model_digest"], {name: float(record["weights"][name]) for name in TERMS})
        if not all(map(math.isfinite, calibration.weights.values())):
            raise ValueError("a weight is not finite")
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
        raise InputError(f"{path}: not a calibration, or a damaged one; {advice}") from error
    if calibration.model_digest != features.digest:
        raise InputError(f"{path}: was fitted for another model than {features.model.name}; {advice}")
    return calibration


def write_calibration(path: Path, calibration: Calibration, report: Mapping[str, Any]) -> None:
    """`report` says how it was fitted and how it fared, for people to read."""
    record = {"format": FORMAT, "model_digest": calibration.model_digest, "weights": calibration.weights, **report}
    write_text(path, json.dumps(record, indent=2) + "\n")
