"""One flight, written in each format of log. The benchmarks time and fuzz the readers on these too."""

import math
import struct
from dataclasses import dataclass

import numpy as np
from pymavlink.dialects.v10 import ardupilotmega as mavlink_1
from pymavlink.dialects.v20 import ardupilotmega as mavlink_2
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

BOOT_S = 100  # of the flight's start, by the autopilot's clock
UNIX_S = 1_777_629_600  # the same moment: 2026-05-01 10:00:00 UTC
RATE_HZ = 10
FUSED_OFF_DEG = 0.001  # an estimator's position lies this far north of the receiver's
PITCH_DEG, ROLL_DEG = 5.0, -12.0
GIMBAL_PITCH_DEG, GIMBAL_TURN_DEG = -60.0, 25.0
RANGE_M = 40.0


@dataclass
class State:
    """It flies north at 11.1 m/s, climbing, while its nose turns through north."""

    time_s: float

    def __post_init__(self):
        self.lat = -35.5 + 1e-4 * self.time_s
        self.lon = 149.25
        self.heading = (355 + 4 * self.time_s) % 360
        self.above_takeoff = 50 + self.time_s / 10
        self.boot_us = round((BOOT_S + self.time_s) * 1e6)
        self.unix_us = round((UNIX_S + self.time_s) * 1e6)
        self.has_fix = self.time_s >= 0.5


def flight(seconds):
    return [State(index / RATE_HZ) for index in range(round(seconds * RATE_HZ))]


def quaternion(yaw_deg, pitch_deg, roll_deg):
    """w, x, y, z."""
    halves = [math.radians(angle) / 2 for angle in (yaw_deg, pitch_deg, roll_deg)]
    cy, cp, cr = map(math.cos, halves)
    sy, sp, sr = map(math.sin, halves)
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


DATAFLASH = {
    "FMT": ("BBnNZ", "Type,Length,Name,Format,Columns"),
    "PARM": ("QNf", "TimeUS,Name,Value"),
    "ATT": ("QccC", "TimeUS,Roll,Pitch,Yaw"),
    "GPS": ("QBBIHLLeff", "TimeUS,I,Status,GMS,GWk,Lat,Lng,Alt,Spd,GCrs"),
    "GPA": ("QBC", "TimeUS,I,HAcc"),
    "POS": ("QLLf", "TimeUS,Lat,Lng,RelHomeAlt"),
    "MNT": ("QBffff", "TimeUS,I,Roll,Pitch,YawB,YawE"),
    "RFND": ("QBCBB", "TimeUS,Instance,Dist,Stat,Orient"),
    "IMU": ("Qffffff", "TimeUS,GyrX,GyrY,GyrZ,AccX,AccY,AccZ"),
}
STRUCT_CODES = str.maketrans({"n": "4s", "N": "16s", "Z": "64s", "c": "h", "C": "H", "L": "i", "e": "i"})


def write_dataflash(path, seconds=3, extras=False, others=1):
    """The first receiver is fed over MAVLink, and the second is real. `others` is the messages of no use, a step."""
    packers = {name: struct.Struct("<BBB" + types.translate(STRUCT_CODES)) for name, (types, _) in DATAFLASH.items()}
    numbers = {name: 128 + index for index, name in enumerate(DATAFLASH)}
    parts = []

    def add(name, *values, count=1):
        parts.append(packers[name].pack(0xA3, 0x95, numbers[name], *values) * count)

    for name, texts in DATAFLASH.items():
        add("FMT", numbers[name], packers[name].size, name.encode(), *(text.encode() for text in texts))
    add("PARM", BOOT_S * 10**6, b"GPS1_TYPE", 14)
    for state in flight(seconds):
        now, lon = state.boot_us, round(state.lon * 1e7)
        lat, fused_lat = round(state.lat * 1e7), round((state.lat + FUSED_OFF_DEG) * 1e7)
        week, week_ms = divmod(state.unix_us // 1000 - 315_964_800_000 + 18_000, 604_800_000)
        add("ATT", now, round(ROLL_DEG * 100), round(PITCH_DEG * 100), round(state.heading * 100))
        add("GPS", now, 0, 3, week_ms, week, fused_lat, lon, 60_000, 0, 0)
        add("GPS", now, 1, 3 if state.has_fix else 1, week_ms, week, lat, lon, 60_000, 11.1, 0)
        add("GPA", now, 1, 150)
        add("POS", now, fused_lat, lon, state.above_takeoff)
        add("IMU", now, 0.1, 0.2, 0.3, 0.4, 0.5, -9.8, count=others)
        if extras:
            add("MNT", now, 0, 0, GIMBAL_PITCH_DEG, GIMBAL_TURN_DEG, math.nan)
            add("RFND", now, 0, 500, 4, 0)  # this one looks ahead
            add("RFND", now, 1, round(RANGE_M * 100), 4, 25)
    path.write_bytes(b"".join(parts))
    return path


def write_tlog(path, seconds=3, extras=False, others=1, version=2, signed=False, delay_s=lambda index: 0):
    mavlink = mavlink_2 if version == 2 else mavlink_1
    autopilot, neighbour, gimbal = (mavlink.MAVLink(None, *sender) for sender in ((1, 1), (2, 1), (1, 154)))
    if signed:
        autopilot.signing.secret_key = bytes(32)
        autopilot.signing.sign_outgoing = True
    parts = []
    for index, state in enumerate(flight(seconds)):
        now_ms, lon = state.boot_us // 1000, round(state.lon * 1e7)
        lat, fused_lat = round(state.lat * 1e7), round((state.lat + FUSED_OFF_DEG) * 1e7)
        angles = np.radians([ROLL_DEG, PITCH_DEG, (state.heading + 180) % 360 - 180])
        accuracy = {"h_acc": 1500} if version == 2 else {}
        fix = 3 if state.has_fix else 1, lat, lon, 600_000, 90, 90, 1110, 0, 12
        fused = fused_lat, lon, 600_000, round(state.above_takeoff * 1000), 0, 0, 0, 0
        messages = [
            autopilot.attitude_encode(now_ms, *angles, 0, 0, 0).pack(autopilot),
            autopilot.gps_raw_int_encode(state.boot_us, *fix, **accuracy).pack(autopilot),
            autopilot.global_position_int_encode(now_ms, *fused).pack(autopilot),
            *[autopilot.vfr_hud_encode(11, 11, 0, 50, 600, 0).pack(autopilot)] * others,
        ]
        if extras:
            turn = quaternion(GIMBAL_TURN_DEG, GIMBAL_PITCH_DEG, 0)
            messages += [
                neighbour.attitude_encode(now_ms, 1, 1, 1, 0, 0, 0).pack(neighbour),
                gimbal.gimbal_device_attitude_status_encode(0, 0, now_ms, 32, turn, 0, 0, 0, 0).pack(gimbal),
                autopilot.distance_sensor_encode(now_ms, 10, 9000, round(RANGE_M * 100), 0, 0, 25, 0).pack(autopilot),
            ]
        stamp = struct.pack(">Q", state.unix_us + round(delay_s(index) * 1e6))
        parts += [stamp + message for message in messages]
    path.write_bytes(b"".join(parts))
    return path


def write_ulog(path, seconds=3, extras=False, others=1, in_degrees=True):
    position = "double latitude_deg;double longitude_deg;double altitude_msl_m"
    position = position if in_degrees else "int32_t lat;int32_t lon;int32_t alt"
    receiver = "float eph;float vel_n_m_s;float vel_e_m_s;uint8_t fix_type;bool vel_ned_valid"
    topics = {
        "vehicle_attitude": ("float[4] q", "4f"),
        "vehicle_gps_position": (
            f"uint64_t time_utc_usec;{position};{receiver}",
            f"Q3{'d' if in_degrees else 'i'}3fBB",
        ),
        "vehicle_global_position": ("double lat;double lon", "2d"),
        "vehicle_local_position": ("float z;bool z_valid", "fB"),
        "home_position": ("float z", "f"),
        "gimbal_device_attitude_status": ("float[4] q;uint16_t device_flags", "4fH"),
        "distance_sensor": ("float min_distance;float max_distance;float current_distance;uint8_t orientation", "3fB"),
        "sensor_combined": ("float[6] values", "6f"),
    }
    numbers = {name: index for index, name in enumerate(topics)}
    parts = [b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 0)]

    def add(kind, body, count=1):
        parts.append((struct.pack("<Hc", len(body), kind) + body) * count)

    def publish(name, now, *values, count=1):
        add(b"D", struct.pack("<HQ" + topics[name][1], numbers[name], now, *values), count)

    for name, (fields, _) in topics.items():
        add(b"F", f"{name}:uint64_t timestamp;{fields};".encode())
    for name, number in numbers.items():
        add(b"A", struct.pack("<BH", 0, number) + name.encode())
    publish("home_position", BOOT_S * 10**6, -7)
    for state in flight(seconds):
        now = state.boot_us
        place = (state.lat, state.lon, 600) if in_degrees else (round(state.lat * 1e7), round(state.lon * 1e7), 600_000)
        publish("vehicle_attitude", now, *quaternion(state.heading, PITCH_DEG, ROLL_DEG))
        publish("vehicle_gps_position", now, state.unix_us, *place, 1.5, 11.1, 0, 3 if state.has_fix else 0, 1)
        publish("vehicle_global_position", now, state.lat + FUSED_OFF_DEG, state.lon)
        publish("vehicle_local_position", now, -7 - state.above_takeoff, 1)
        publish("sensor_combined", now, *range(6), count=others)
        add(b"S", bytes([0x2F, 0x73, 0x13, 0x20, 0x25, 0x0C, 0xBB, 0x12]))
        if extras:
            from_north = quaternion(state.heading + GIMBAL_TURN_DEG, GIMBAL_PITCH_DEG, 0)
            publish("gimbal_device_attitude_status", now, *from_north, 16)
            publish("distance_sensor", now, 0.1, 90, RANGE_M, 25)
    path.write_bytes(b"".join(parts))
    return path


class BagWriter:
    """A ROS 1 bag for a name that ends in .bag, and else a ROS 2 folder, of MCAP where the name says so."""

    def __init__(self, path):
        self.is_ros1 = path.suffix == ".bag"
        self.store = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)
        storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
        self.writer = rosbag1.Writer(path) if self.is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage)
        self.connections = {}

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def define(self, kind, text):
        self.store.register(get_types_from_msg(text, kind.replace("/", "/msg/")))

    def make(self, kind, *values, **named):
        return self.store.types[kind.replace("/", "/msg/")](*values, **named)

    def header(self, unix_us, frame="base_link"):
        stamp = self.make("builtin_interfaces/Time", unix_us // 10**6, unix_us % 10**6 * 1000)
        return self.make("std_msgs/Header", *([0] if self.is_ros1 else []), stamp, frame)

    def add(self, topic, unix_us, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], unix_us * 1000, serialize(message, kind))


def write_bag(path, seconds=3, others=1, raw=True):
    """As MAVROS publishes it. A message is recorded 30 ms after its stamp."""
    with BagWriter(path) as bag:
        still = bag.make("geometry_msgs/Vector3", 0, 0, 0)
        northward = bag.make("geometry_msgs/Twist", bag.make("geometry_msgs/Vector3", 0, 11.1, 0), still)
        for state in flight(seconds):
            header, recorded_us = bag.header(state.unix_us), state.unix_us + 30_000
            status = bag.make("sensor_msgs/NavSatStatus", 0 if state.has_fix else -1, 1)
            fixes = {"global": state.lat + FUSED_OFF_DEG} | ({"raw/fix": state.lat} if raw else {})
            for name, lat in fixes.items():
                fix = bag.make(
                    "sensor_msgs/NavSatFix", header, status, lat, state.lon, 600, np.eye(3).ravel() * 2.25, 2
                )
                bag.add(f"/mavros/global_position/{name}", recorded_us, fix)
            if raw:
                velocity = bag.make("geometry_msgs/TwistStamped", header, northward)
                bag.add("/mavros/global_position/raw/gps_vel", recorded_us, velocity)
            w, x, y, z = quaternion(90 - state.heading, -PITCH_DEG, ROLL_DEG)
            for topic, turn in [("/mavros/imu/data", (x, y, z, w))] + [("/mavros/imu/data_raw", (0, 0, 0, 1))] * others:
                orientation, zeros = bag.make("geometry_msgs/Quaternion", *turn), np.zeros(9)
                bag.add(
                    topic,
                    recorded_us,
                    bag.make("sensor_msgs/Imu", header, orientation, zeros, still, zeros, still, zeros),
                )
            bag.add("/mavros/global_position/rel_alt", state.unix_us, bag.make("std_msgs/Float64", state.above_takeoff))
    return path


def write_subtitles(path, seconds=3):
    """At 30 frames a second, as a Matrice 30 writes them."""

    def stamp(frame):
        ms = frame * 1000 // 30
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    with path.open("w") as file:
        for frame in range(seconds * 30):
            state = State(frame / 30)
            file.write(
                f'{frame + 1}\n{stamp(frame)} --> {stamp(frame + 1)}\n<font size="28">FrameCnt: {frame + 1}, DiffTime: 33ms\n'
                "2026-05-01 12:00:00.000\n[iso: 100] [shutter: 1/1000.0] [fnum: 2.8] [ev: 0] [color_md: default]"
                f" [focal_len: 24.00] [dzoom_ratio: 1.00], [latitude: {state.lat:.6f}] [longitude: {state.lon:.6f}]"
                f" [rel_alt: {state.above_takeoff:.3f} abs_alt: 600.000] [gb_yaw: {state.heading - 180:.1f}"
                " gb_pitch: -60.0 gb_roll: 0.0] </font>\n\n"
            )
    return path


def write_table(path, seconds=3):
    """As a flight app exports it, with 40 columns of no use."""
    header = "time(millisecond),latitude,longitude,height_above_takeoff(feet),compass_heading(degrees),pitch(degrees)"
    with path.open("w") as file:
        file.write(header + "".join(f",cell{index}(v)" for index in range(40)) + "\n")
        for state in flight(seconds):
            place = f"{state.lat:.7f},{state.lon:.7f},{state.above_takeoff / 0.3048:.2f}"
            file.write(f"{state.time_s * 1000:.0f},{place},{state.heading:.1f},{PITCH_DEG}" + ",3.85" * 40 + "\n")
    return path
