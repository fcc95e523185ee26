"""A simulated mission through take-off, loss of GNSS, 10 s of cloud and GNSS's return, fed to every output at once.

python benchmarks/autopilots.py [--seed N]      # on a simulated clock
python benchmarks/autopilots.py --no-gnss       # from a known take-off point, with no GNSS at all
python benchmarks/autopilots.py --real-time     # over UDP, with one core kept busy; about two minutes

The autopilots are the mocks of navmatch.simulation. Exits 1 if a gate is missed or the stated errors are too small.
"""

import argparse
import math
import multiprocessing
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

import navmatch
from navmatch.autopilot.feeder import Feeder
from navmatch.autopilot.link import Link
from navmatch.core.geo import moved
from navmatch.simulation.autopilot import MockAutopilot, SimulatedWire, served
from navmatch.simulation.mission import CAMERA, TAKEOFF_ALTITUDE_M, Plan, Route, Scenery

FRAME_S = 0.2
WORK_S = 0.1  # that a frame takes on the simulated clock
RENDER_S = 0.1  # a frame is drawn this long before it is due
HELD_SIGMAS = 2.448  # the circle that should hold 95%
LEAST_HELD = 0.9
EXTERNAL = {"VISO_TYPE": 1, "EK3_SRC1_POSXY": 6, "EK3_SRC1_VELXY": 6, "VISO_VEL_M_NSE": 0.7}
SETUPS = {
    "ArduPilot, ardupilot": ("ardupilot", {"GPS2_TYPE": 14}, None),
    "ArduPilot, vision": ("ardupilot", EXTERNAL, None),
    "PX4, px4": ("px4", {"EKF2_AGP0_ID": 1, "EKF2_AGP0_CTRL": 1, "EKF2_EV_CTRL": 4}, None),
    "PX4, vision": ("px4", {"EKF2_EV_CTRL": 5}, (1, 16, 0)),
}


def make_mocks(route):
    return [MockAutopilot(firmware, route.truth_at, *setup, route.plan.seed) for firmware, *setup in SETUPS.values()]


def known_start(route):
    """Nothing where there is GNSS; else the take-off point, to a few metres."""
    truth = route.truth_at(0)
    if truth.gnss_error_en_m is not None:
        return navmatch.Prior()
    lon, lat = moved(np.array([truth.lon, truth.lat]), np.array([1.5, -1.0]))
    return navmatch.Prior(lat=lat, lon=lon, radius_m=5, takeoff_elevation_m=TAKEOFF_ALTITUDE_M)


def fly_simulated(route, scenery, locator):
    mocks = make_mocks(route)
    wires = [SimulatedWire(mock, delay_s=0.005) for mock in mocks]
    links = [Link(wire, wire.now_s) for wire in wires]
    feeders = [Feeder(link, "auto", known_start(route).takeoff_elevation_m) for link in links]
    for feeder in feeders:
        feeder.connect()

    def run_until(time_s):
        for feeder, mock in zip(feeders, mocks, strict=True):
            while mock.now_s < time_s:
                feeder.step()

    with navmatch.Tracker(locator, known_start(route)) as tracker:
        for time_s in np.arange(3, route.plan.end_s, FRAME_S):
            run_until(time_s)
            exposed_s = mocks[0].boot_unix_s + time_s
            vehicle = links[0].vehicle
            reading = vehicle.receivers.reading_at(exposed_s)
            frame = scenery.frame_at(time_s)
            point = tracker.update(time_s, frame, prior=vehicle.prior_at(exposed_s), gnss=reading and reading.gnss)
            run_until(time_s + WORK_S)
            for feeder in feeders:
                feeder.feed.give(point, exposed_s)
    return [scored(mock, route.plan) for mock in mocks], [feeder.summary() for feeder in feeders]


def serve(plan, pipe):
    """In a process of its own, as an autopilot is."""
    route = Route(plan)
    mocks = make_mocks(route)
    pipe.recv()
    with ExitStack() as stack:
        pipe.send(([stack.enter_context(served(mock)) for mock in mocks], mocks[0].boot_unix_s))
        pipe.recv()
    pipe.send([scored(mock, route.plan) for mock in mocks])


def keep_busy():
    end_s = time.monotonic() + Plan().end_s + 60
    while time.monotonic() < end_s:
        pass


def fly_in_real_time(route, scenery, locator):
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    server = context.Process(target=serve, args=(route.plan, far_end), daemon=True)
    burner = context.Process(target=keep_busy, daemon=True)
    server.start()
    burner.start()
    pipe.send("start")
    addresses, boot_s = pipe.recv()
    autopilots = [navmatch.Autopilot(address, camera=CAMERA, start=known_start(route)) for address in addresses]
    with navmatch.Session(locator, outputs=autopilots, start=known_start(route), use_gps=True) as session:
        time_s = 0.0
        while time_s < route.plan.end_s:
            time_s = max(time_s + FRAME_S, navmatch.now_s() - boot_s + RENDER_S)
            frame = scenery.frame_at(time_s)
            if (wait_s := boot_s + time_s - navmatch.now_s()) >= 0:
                time.sleep(wait_s)
                session.update(time_s, frame)
        pipe.send("stop")
        scores = pipe.recv()
    burner.terminate()
    return scores, [autopilot.summary() for autopilot in autopilots]


def scored(mock, plan):
    rules = mock.rules
    places = [each for each in rules.measurements if each.miss_m is not None]
    speeds = [each for each in rules.measurements if each.speed_miss_m_s is not None]
    alone = [each for each in places if rules.truth_at(each.time_s).gnss_error_en_m is None]
    clear = [each for each in alone if not plan.cloud_s[0] < each.time_s < plan.cloud_s[1] + 5]
    own_m = [miss_m for time_s, miss_m in rules.misses_m if rules.truth_at(time_s).gnss_error_en_m is None]
    return {
        "gates": [f"{gate.name} at {time_s:.1f} s" for gate, time_s in rules.breaches.items()],
        "located_s": rules.misses_m[0][0] if rules.misses_m else math.inf,
        "held": share(np.hypot(*each.miss_m) <= HELD_SIGMAS * each.sigma_m for each in places),
        "held_alone": share(np.hypot(*each.miss_m) <= HELD_SIGMAS * each.sigma_m for each in alone),
        "speed_held": share(np.hypot(*each.speed_miss_m_s) <= HELD_SIGMAS * each.speed_sigma_m_s for each in speeds),
        "sigma_m": np.median([each.sigma_m for each in clear] or [math.nan]),
        "miss_m": np.median([np.hypot(*each.miss_m) for each in clear] or [math.nan]),
        "worst_own_m": max(own_m, default=math.nan),
    }


def share(outcomes):
    return float(np.mean(list(outcomes) or [0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-gnss", action="store_true")
    parser.add_argument("--real-time", action="store_true")
    options = parser.parse_args()
    plan = Plan(seed=options.seed)
    if options.no_gnss:
        plan = replace(plan, without_gnss_s=(-math.inf, math.inf))
    route = Route(plan)
    scenery = Scenery(route)
    with tempfile.TemporaryDirectory() as folder:
        scenery.write_map(Path(folder) / "map.tif")
        with navmatch.open_map(Path(folder) / "map.tif") as reference:
            locator = navmatch.Locator(reference, camera=CAMERA, threads=1)
            scores, summaries = (fly_in_real_time if options.real_time else fly_simulated)(route, scenery, locator)
    print(f"The map is off by {np.hypot(*scenery.map_offset_m):.1f} m. Take-off is at {plan.takeoff_s:g} s.")
    passed = True
    for name, score, summary in zip(SETUPS, scores, summaries, strict=True):
        print(f"\n{name}: {summary.text}")
        print(f"  gates missed: {', '.join(score['gates']) or 'none'}; a position from {score['located_s']:.0f} s on")
        print(
            f"  inside the stated 95% circle: {score['held']:.0%} of positions, {score['held_alone']:.0%} of those"
            f" without GNSS, {score['speed_held']:.0%} of velocities"
        )
        print(f"  medians without GNSS or cloud: stated {score['sigma_m']:.1f} m, missed by {score['miss_m']:.1f} m")
        print(f"  the mock estimator's worst error without GNSS: {score['worst_own_m']:.1f} m")
        if summary.failure:
            print(f"  failure: {summary.failure}")
        is_honest = min(score["held"], score["held_alone"], score["speed_held"]) >= LEAST_HELD
        passed &= is_honest and not score["gates"] and not summary.failure and score["located_s"] < plan.takeoff_s
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
