"""Why a stretch of a flight had no fix, and what would help, in a pilot's words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    title: str
    why: str
    remedy: str


# The texts may name the fields of `diagnosis.Circumstances`. What the user would type stands in backquotes.
CAUSES = {
    "waiting": Cause(
        "Waiting for a match to be confirmed",
        "navmatch reports a place only once enough of the flight agrees with it, which takes a few frames.",
        "Nothing, if it was brief. A start from GPS, or `--near` with a small `--radius`, shortens a long wait.",
    ),
    "no_frame": Cause(
        "No picture",
        "The camera sent no frame, or the frame could not be read.",
        "Check the camera's cable and the recording.",
    ),
    "frozen": Cause(
        "The picture froze",
        "The picture stood still or repeated itself while the aircraft moved, so it was not believed.",
        "Check the video link and the encoder; many repeat their last frame when the signal drops.",
    ),
    "too_steep": Cause(
        "The camera looked at the horizon",
        "The camera pointed more than 65 degrees from straight down, where too little ground is near enough to match.",
        "Point the camera further down. If it did point down, the logged pitch or `--mount` is wrong.",
    ),
    "cloud": Cause(
        "Cloud or glare",
        "The frames were bright and showed no detail, as in cloud, fog, snow or overexposure.",
        "Fly below the cloud, or shorten the exposure. An infrared camera (`--ir`) sees through haze, but not cloud.",
    ),
    "dark": Cause(
        "Too dark",
        "The frames were nearly black.",
        "Lengthen the exposure, or add an infrared camera with `--ir`.",
    ),
    "blank": Cause(
        "No detail in the picture",
        "The frames showed no detail, as over water or bare ground, in fog, or out of focus.",
        "Fly higher, or route along shores, roads and field edges. Check the lens and its focus.",
    ),
    "off_map": Cause(
        "Off the map",
        "The map has no picture of the ground that the camera saw.",
        "Use a map that covers the route, with a margin of a frame's length on each side.",
    ),
    "too_low": Cause(
        "The map is too coarse for this height",
        "A frame covered too few of the map's pixels, which are {map_gsd_m:.2g} m wide, to be recognised.",
        "{enough_height}A finer map or a wider lens also helps.",
    ),
    "plain_map": Cause(
        "The map shows little here",
        "The map has almost no detail at this place, so there is nothing to recognise.",
        "Route over ground with more detail, which `navmatch map info --plot` shows, or fly higher.",
    ),
    "repeating": Cause(
        "The ground repeats",
        "More than one place fits, as over orchards, car parks or a straight road, and navmatch does not guess.",
        "Fly higher, so that a frame takes in the pattern's edges, or route past something unique.",
    ),
    "wrong_start": Cause(
        "The start was wrong",
        "The flight began {start_miss_m:.0f} m from the position given with `--near`, which is outside its radius.",
        "Correct `--near`, or widen `--radius`.",
    ),
    "contradicted": Cause(
        "A prior was contradicted",
        "The frames fitted the map, but at a position, heading or height that the options or the telemetry rule out.",
        "Check that heights are metres above the ground, that the heading is the camera's, and `--clock-offset`.",
    ),
    "unreachable": Cause(
        "A match lay out of reach",
        "The frames fitted a place that the aircraft cannot have got to, so the match was refused.",
        "Nothing, if it was brief: similar ground does this. If it lasts, check the frames' times and `--fps`.",
    ),
    "out_of_time": Cause(
        "The search ran out of time",
        "The deadline came before a match was verified.",
        "Raise `--deadline-ms`, or prepare the map with `navmatch map build`.",
    ),
    "preparing": Cause(
        "The map was still being prepared",
        "navmatch works out the map's features as it first needs them, a little in each search so that no frame waits.",
        "Prepare them beforehand with `navmatch map build`.",
    ),
    "no_camera": Cause(
        "The camera is unknown",
        "The frames were not recognised. Without a camera model they cannot be levelled, so a tilt distorts them.",
        "Give `--hfov` or `--camera`, and the tilt with `--gimbal-pitch`, `--mount` or telemetry.",
    ),
    "no_tilt": Cause(
        "The camera's tilt is unknown",
        "The frames were not recognised. Nothing said where the camera pointed, so it was taken to look straight down.",
        "If it looked ahead, give `--gimbal-pitch` or `--mount`, or telemetry that has its pitch.",
    ),
    "oblique": Cause(
        "The view differs from the map's",
        "The map has detail here, but the frames were not recognised. The camera looked {tilt_deg:.0f} degrees from"
        " straight down, so walls and trees hide ground that the map shows from above. Or the ground has changed.",
        "Fly higher or point the camera further down. On hills, give an elevation model with `--dem`.",
    ),
    "changed": Cause(
        "The ground does not look like the map",
        "The frames were not recognised. Building work, crops, snow or shadows may have changed the ground, or"
        " buildings and trees stand tall against the flight's height.",
        "Compare a frame with the map above. If they differ, use a newer map, of the same season; if not, fly higher.",
    ),
}
