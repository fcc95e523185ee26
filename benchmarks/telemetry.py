"""The telemetry readers, beside the libraries for their formats.

python benchmarks/telemetry.py check FOLDER      every file there is read; logs must agree with pymavlink and pyulog
python benchmarks/telemetry.py time [MINUTES]    CPU time on generated flights of that length (6), and ten times that
"""

import csv
import logging
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from pymavlink import mavutil
from pyulog import ULog
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from navmatch.io.telemetry import read_telemetry, ulog

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.telemetry import logfiles

TOLERANCES = {"lat": 1e-9, "lon": 1e-9}  # and 0.001 for the rest
TIME_TOLERANCE_S = {".tlog": 0.5}  # the radio's jitter is taken out


def mavlink_messages(path, kinds):
    log = mavutil.mavlink_connection(str(path))
    messages = {kind: [] for kind in kinds}
    while message := log.recv_match(type=kinds):
        messages[message.get_type()].append(message)
    log.close()
    return messages


def by_pymavlink_bin(path):
    """Like the two below, it gives each column's times and values."""
    messages = mavlink_messages(path, ["ATT", "GPS", "POS"])
    messages["GPS"] = [each for each in messages["GPS"] if each.Status >= 3]
    sources = {"heading": "ATT.Yaw", "pitch": "ATT.Pitch", "roll": "ATT.Roll", "above_takeoff": "POS.RelHomeAlt"}
    sources |= {"lat": "GPS.Lat", "lon": "GPS.Lng", "altitude": "GPS.Alt"}
    columns = {}
    for name, source in sources.items():
        kind, field = source.split(".")
        columns[name] = np.array([(each.TimeUS / 1e6, getattr(each, field)) for each in messages[kind]]).T
    return columns


def by_pymavlink_tlog(path):
    messages = mavlink_messages(path, ["ATTITUDE", "GPS_RAW_INT", "GLOBAL_POSITION_INT"])
    messages["GPS_RAW_INT"] = [each for each in messages["GPS_RAW_INT"] if each.fix_type >= 3]
    sources = {
        "heading": ("ATTITUDE", "yaw", 180 / np.pi),
        "pitch": ("ATTITUDE", "pitch", 180 / np.pi),
        "roll": ("ATTITUDE", "roll", 180 / np.pi),
        "lat": ("GPS_RAW_INT", "lat", 1e-7),
        "lon": ("GPS_RAW_INT", "lon", 1e-7),
        "altitude": ("GPS_RAW_INT", "alt", 1e-3),
        "above_takeoff": ("GLOBAL_POSITION_INT", "relative_alt", 1e-3),
    }
    return {
        name: np.array([(each._timestamp, getattr(each, field) * scale) for each in messages[kind]]).T
        for name, (kind, field, scale) in sources.items()
    }


def by_pyulog(path):
    log = ULog(str(path), list(ulog.TOPICS))
    attitude, receiver = log.get_dataset("vehicle_attitude").data, log.get_dataset("vehicle_gps_position").data
    turns = Rotation.from_quat(np.column_stack([attitude[f"q[{index}]"] for index in (1, 2, 3, 0)]))
    angles = zip(("heading", "pitch", "roll"), turns.as_euler("ZYX", degrees=True).T, strict=True)
    columns = {name: (attitude["timestamp"] / 1e6, values) for name, values in angles}
    fixed = receiver["fix_type"] >= 3
    for name, newer in (("lat", "latitude_deg"), ("lon", "longitude_deg")):
        values = receiver[newer] if newer in receiver else receiver[name] / 1e7
        columns[name] = receiver["timestamp"][fixed] / 1e6, values[fixed]
    return columns


LIBRARIES = {".bin": by_pymavlink_bin, ".tlog": by_pymavlink_tlog, ".ulg": by_pyulog}


def disagreements(path, telemetry):
    for name, (times_s, values) in LIBRARIES[path.suffix.lower()](path).items():
        ours = telemetry.columns[name]
        if len(ours.values) != len(values):
            yield f"{name} has {len(ours.values)} samples, not {len(values)}"
        elif np.abs((ours.values - values + 180) % 360 - 180).max() > TOLERANCES.get(name, 1e-3):
            yield f"{name} differs"
        elif np.abs(ours.times_s - times_s).max() > TIME_TOLERANCE_S.get(path.suffix.lower(), 1e-6):
            yield f"the times of {name} differ"


def check(folder):
    failed = False
    for path in sorted(Path(folder).iterdir()):
        telemetry = read_telemetry(path)
        verdict = "read"
        if path.suffix.lower() in LIBRARIES:
            faults = list(disagreements(path, telemetry))
            failed |= bool(faults)
            verdict = "; ".join(faults) or "agrees with the library"
        print(f"{path.name:24}{len(telemetry.times_s):6} samples, {len(telemetry.columns):2} columns: {verdict}")
    return failed


def by_rosbags(path):
    with AnyReader([path]) as bag:
        return [bag.deserialize(content, each.msgtype) for each, _, content in bag.messages()]


def by_csv(path):
    with path.open(newline="") as file:
        return np.array([row[:6] for row in csv.reader(file)][1:], float)


def by_re(path):
    return re.findall(r"(\w+): ([-\d.]+)", path.read_text())


# Autopilots log about 20 messages of other kinds for each one that is of use here.
TIMED = {
    "flight.csv": (logfiles.write_table, "csv", by_csv),
    "flight.srt": (logfiles.write_subtitles, "re", by_re),
    "flight.bin": (partial(logfiles.write_dataflash, others=60), "pymavlink", by_pymavlink_bin),
    "flight.tlog": (partial(logfiles.write_tlog, others=10), "pymavlink", by_pymavlink_tlog),
    "flight.ulg": (partial(logfiles.write_ulog, others=60), "pyulog", by_pyulog),
    "flight.bag": (logfiles.write_bag, "rosbags", by_rosbags),
}


def cpu_s(read, path):
    start_s = time.process_time()
    read(path)
    return time.process_time() - start_s


def timings(minutes=6):
    print(f"{'file':12}{'minutes':>8}{'MB':>7}{'navmatch, s':>13}{'library, s':>12}")
    for name, (write, library, by_library) in TIMED.items():
        for seconds in (1, 60 * int(minutes), 600 * int(minutes)):
            with tempfile.TemporaryDirectory() as folder:
                path = write(Path(folder, name), seconds)
                ours_s, theirs_s = cpu_s(read_telemetry, path), cpu_s(by_library, path)
                if seconds > 1:  # the first round only imports
                    size_mb = path.stat().st_size / 1e6
                    print(f"{name:12}{seconds // 60:8}{size_mb:7.1f}{ours_s:13.2f}{theirs_s:12.2f}  {library}")


if __name__ == "__main__":
    logging.disable()
    sys.exit({"check": check, "time": timings}[sys.argv[1]](*sys.argv[2:]))
