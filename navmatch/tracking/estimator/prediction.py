"""Carrying an estimate from one frame to the next: by odometry, or without it by the velocity."""

import cmath
import math
from dataclasses import replace

import numpy as np

from navmatch.core.types import Array
from navmatch.tracking.estimator.settings import NOISE
from navmatch.tracking.estimator.state import (
    COMPASS,
    DIRECTION,
    HEIGHT_BIAS,
    LEAN,
    LOCAL_MAP,
    MAP,
    MOUNT,
    POSITION,
    RECEIVER,
    SCALE,
    STATES,
    VELOCITY,
    Estimate,
    as_pair,
    as_rotation,
)  # fmt: skip
from navmatch.tracking.odometry.motion import Motion

LOWEST_M = 1.0
STANDING_M_S = 0.1
RECENTRE_M = 500.0  # so that the plane of north and east stays true
HEIGHTS_PER_RADIAN = 0.2  # a turn renews the landmarks as flying does


def stepped(estimate: Estimate, time_s: float, motion: Motion) -> Estimate:
    step = motion.position - estimate.motion.position
    climb = motion.altitude - estimate.motion.altitude
    heights = math.hypot(abs(step), climb) / motion.height
    mean, jacobian, noise = _decayed(estimate, time_s, heights * estimate.height_m, motion)
    # Where odometry's vertical leans, a climb that it takes to be straight drifts to the side.
    for change, by_state in (estimate.in_metres(step), estimate.tilt_offset(-estimate.scale * climb)):
        mean[POSITION] += as_pair(change)
        jacobian[POSITION] += by_state
    noise += _drift(estimate, motion, heights)

    # While the direction's mean is zero, the Jacobian misses what the scale's error does to the way flown.
    unoriented = 0.0 if estimate.oriented else estimate.unoriented_heights + heights
    grown = max(0.0, unoriented**2 - estimate.unoriented_heights**2)
    noise[POSITION, POSITION] += (estimate.scale_error * estimate.height_m) ** 2 * grown * np.eye(2)
    carried = estimate.transformed(mean, jacobian, noise)
    carried = replace(carried, time_s=time_s, motion=motion, unoriented_heights=unoriented)
    return with_odometrys_velocity(_recentred(carried))


def coasted(estimate: Estimate, time_s: float, climb_m: float, acceleration_m_s2: float) -> Estimate:
    """Odometry's run ends here. `time_s` may lie in the past, where the next run is of a stream that lags."""
    estimate = _in_cameras_units(estimate)
    dt = time_s - estimate.time_s
    span_s = abs(dt)
    distance_m = abs(estimate.vector(VELOCITY)) * span_s
    mean, jacobian, noise = _decayed(estimate, time_s, distance_m, estimate.motion)
    mean[POSITION] += estimate.mean[VELOCITY] * dt
    jacobian[POSITION, VELOCITY] = dt * np.eye(2)
    wander = np.array([[span_s**3 / 3, dt * span_s / 2], [dt * span_s / 2, span_s]])
    noise[: VELOCITY.stop, : VELOCITY.stop] = acceleration_m_s2**2 * np.kron(wander, np.eye(2))

    kept = math.exp(-(math.radians(NOISE.blind_turn_deg) ** 2) * span_s / 2)
    mean[DIRECTION] *= kept
    jacobian[DIRECTION] *= kept
    noise[DIRECTION, DIRECTION] = (1 - kept**2) * np.eye(2)
    mean[SCALE] = max(mean[SCALE] + climb_m, LOWEST_M)
    noise[SCALE, SCALE] = NOISE.relief_share**2 * distance_m * estimate.scale + NOISE.blind_climb_m**2 * span_s
    return _recentred(replace(estimate.transformed(mean, jacobian, noise), time_s=time_s))


def standing(estimate: Estimate, time_s: float) -> Estimate:
    """On the ground."""
    return replace(_in_cameras_units(estimate).reset(VELOCITY, STANDING_M_S, 0), time_s=time_s)


def begun(estimate: Estimate, motion: Motion) -> Estimate:
    """At the first frame of a run, whose vertical owes nothing to the last run's."""
    return replace(estimate.reset(LEAN, 1, 0), motion=motion)


def with_odometrys_velocity(estimate: Estimate) -> Estimate:
    motion = estimate.motion
    if not math.isfinite(motion.velocity_variance):
        return estimate
    mean = estimate.mean.copy()
    jacobian = np.eye(STATES)
    velocity, jacobian[VELOCITY] = estimate.in_metres(motion.velocity)
    mean[VELOCITY] = as_pair(velocity)
    noise = np.zeros((STATES, STATES))
    noise[VELOCITY, VELOCITY] = estimate.scale**2 * motion.velocity_variance * np.eye(2)
    return estimate.transformed(mean, jacobian, noise)


def _drift(estimate: Estimate, motion: Motion, heights: float) -> Array:
    """The noise that one step of odometry adds."""
    turn_rad = abs(math.remainder(motion.heading_rad - estimate.motion.heading_rad, math.tau))
    climbed = abs(motion.altitude - estimate.motion.altitude) / motion.height
    way = (heights + HEIGHTS_PER_RADIAN * turn_rad) * max(1.0, NOISE.usual_inliers / motion.inliers)
    breaks = motion.scale_breaks - estimate.motion.scale_breaks
    variances = np.zeros(STATES)
    variances[POSITION] = estimate.height_m**2 * (NOISE.position_heights**2 * way + NOISE.climb_heights**2 * climbed)
    variances[DIRECTION] = math.radians(NOISE.heading_deg) ** 2 * way + (NOISE.turn_share * turn_rad) ** 2
    variances[SCALE] = estimate.scale**2 * (NOISE.scale_share**2 * way + NOISE.relief_share**2 * breaks)
    return np.diag(variances)


def _decayed(estimate: Estimate, time_s: float, distance_m: float, motion: Motion) -> tuple[Array, Array, Array]:
    """The mean, Jacobian and noise of a step in which the slow errors lose a little of their past."""
    decay = np.zeros(STATES)
    decay[MAP] = distance_m / NOISE.map_m
    decay[LOCAL_MAP] = distance_m / NOISE.local_map_m
    decay[MOUNT] = distance_m / (NOISE.mount_heights * estimate.height_m)
    decay[LEAN] = distance_m / (NOISE.lean_heights * estimate.height_m)
    decay[RECEIVER] = decay[COMPASS] = decay[HEIGHT_BIAS] = abs(time_s - estimate.time_s) / NOISE.instrument_s
    # A sigma that changes means that odometry has learnt or forgotten something, so the error is partly a new one.
    decay[MOUNT] += _change(estimate.motion.mount_sigma_rad, motion.mount_sigma_rad)
    decay[LEAN] += _change(estimate.motion.lean_sigma_rad, motion.lean_sigma_rad)
    kept = np.exp(-decay)
    return estimate.mean * kept, np.diag(kept), np.diag(1 - kept**2)


def _change(before: float, after: float) -> float:
    return 2 * abs(math.log(after / before)) if before and after else 0.0


def _in_cameras_units(estimate: Estimate) -> Estimate:
    jacobian = np.eye(STATES)
    jacobian[DIRECTION, DIRECTION] = as_rotation(cmath.exp(1j * estimate.motion.heading_rad))
    jacobian[SCALE, SCALE] = estimate.motion.height
    return replace(estimate.transformed(jacobian @ estimate.mean, jacobian), motion=Motion())


def _recentred(estimate: Estimate) -> Estimate:
    position = estimate.vector(POSITION)
    if estimate.origin is None or abs(position) < RECENTRE_M:
        return estimate
    mean = estimate.mean.copy()
    mean[POSITION] = 0
    return replace(estimate, origin=estimate.lon_lat(position), mean=mean)
