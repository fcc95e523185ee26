"""Bytes to and from an address that the user named. A broken link is opened again, and never raises."""

import logging
import re
import select
import socket
import time
from contextlib import suppress
from typing import Protocol

from navmatch.core.errors import InputError, MissingExtraError

FORMS = "udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT, or a serial device with its speed, as in /dev/ttyUSB0,115200"
NETWORK = re.compile(r"(udpout|udpin|udp|tcp):(.+):(\d{1,5})")
SERIAL_WAIT_S = 0.005
WRITE_WAIT_S = 0.05
RETRY_S = 1.0
DEFAULT_BAUD = 115200

log = logging.getLogger(__name__)


def is_address(text: str) -> bool:
    return bool(NETWORK.fullmatch(text) or re.fullmatch(r"(/dev/.+?|COM\d+)(,\d+)?", text))


class Wire(Protocol):
    """What a link needs of a port."""

    address: str

    def read(self, wait_s: float) -> bytes:
        """Whatever has come, after waiting about `wait_s` at most."""

    def write(self, content: bytes) -> None: ...


class Datagrams:
    """`listens` binds the address and answers whoever spoke last."""

    def __init__(self, address: tuple[str, int], listens: bool) -> None:
        family, _, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._listens = listens
        self._peer = None
        try:
            if listens:
                self._socket.bind(resolved)
            else:
                self._socket.connect(resolved)
        except OSError:
            self._socket.close()
            raise

    def read(self, wait_s: float) -> bytes:
        with suppress(ConnectionError, BlockingIOError):  # nobody listens yet
            if select.select([self._socket], [], [], wait_s)[0]:
                content, self._peer = self._socket.recvfrom(65535)
                return content
        return b""

    def write(self, content: bytes) -> None:
        with suppress(ConnectionError, BlockingIOError):
            if not self._listens:
                self._socket.send(content)
            elif self._peer:
                self._socket.sendto(content, self._peer)

    def close(self) -> None:
        self._socket.close()


class Serial:
    """A serial device, or a TCP connection, which pyserial treats as one."""

    def __init__(self, url: str, baud: int) -> None:
        try:
            import serial
        except ModuleNotFoundError as error:
            raise MissingExtraError("a serial or TCP link", "autopilot") from error
        self._device = serial.serial_for_url(url, baud, timeout=SERIAL_WAIT_S, write_timeout=WRITE_WAIT_S)

    def read(self, wait_s: float) -> bytes:
        """Always a short wait, since a read returns only once it is over."""
        return bytes(self._device.read(4096))

    def write(self, content: bytes) -> None:
        self._device.write(content)

    def close(self) -> None:
        self._device.close()


class Port:
    def __init__(self, address: str) -> None:
        if not is_address(address):
            raise InputError(f"{address}: not an address; use {FORMS}")
        self.address = address
        self._retry_s = 0.0
        try:
            self._stream: Datagrams | Serial | None = self._open()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"{address}: cannot be opened: {error}") from error

    def read(self, wait_s: float) -> bytes:
        if self._stream is None:
            time.sleep(wait_s)
            self._reopen()
            return b""
        try:
            return self._stream.read(wait_s)
        except OSError:
            self._lose()
            return b""

    def write(self, content: bytes) -> None:
        if self._stream is None:
            return
        try:
            self._stream.write(content)
        except OSError:
            self._lose()

    def close(self) -> None:
        if self._stream is not None:
            with suppress(OSError):
                self._stream.close()
            self._stream = None

    def _open(self) -> Datagrams | Serial:
        network = NETWORK.fullmatch(self.address)
        if network is None:
            device, _, baud = self.address.partition(",")
            return Serial(device, int(baud or DEFAULT_BAUD))
        scheme, host, port = network.groups()
        if int(port) > 65535:  # the resolver would wrap it round to another port
            raise ValueError("a port is at most 65535")
        if scheme == "tcp":
            return Serial(f"socket://{host}:{port}", DEFAULT_BAUD)
        return Datagrams((host.strip("[]"), int(port)), listens=scheme != "udpout")

    def _reopen(self) -> None:
        if time.monotonic() < self._retry_s:
            return
        self._retry_s = time.monotonic() + RETRY_S
        with suppress(OSError):
            self._stream = self._open()
            log.warning("%s: the link is back", self.address)

    def _lose(self) -> None:
        log.warning("%s: the link is lost; trying again", self.address)
        self.close()
