"""Bytes to and from an address that the user named. A broken link is opened again, and never raises."""

import logging
import re
import select
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from navmatch.core.errors import InputError, MissingExtraError

FORMS = "udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT, or a serial device with its speed, as in /dev/ttyUSB0,115200"
NETWORK = re.compile(r"(udpout|udpin|udp|tcp):(.+):(\d{1,5})")
WAIT_S, RETRY_S = 0.05, 1.0

log = logging.getLogger(__name__)


def is_address(text: str) -> bool:
    return bool(NETWORK.fullmatch(text) or re.fullmatch(r"(/dev/.+?|COM\d+)(,\d+)?", text))


class Datagrams:
    """`listens` binds the address and answers whoever spoke last."""

    def __init__(self, address: tuple[str, int], listens: bool) -> None:
        family, _, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
        self._socket, self._listens, self._peer = socket.socket(family, socket.SOCK_DGRAM), listens, None
        (self._socket.bind if listens else self._socket.connect)(resolved)

    def read(self, size: int) -> bytes:
        with suppress(ConnectionError):  # nobody listens yet
            if select.select([self._socket], [], [], WAIT_S)[0]:
                content, self._peer = self._socket.recvfrom(65535, getattr(socket, "MSG_DONTWAIT", 0))
                return content
        return b""

    def write(self, content: bytes) -> None:
        with suppress(ConnectionError):
            if not self._listens:
                self._socket.send(content)
            elif self._peer:
                self._socket.sendto(content, self._peer)

    def close(self) -> None:
        self._socket.close()


class Port:
    def __init__(self, address: str) -> None:
        if not is_address(address):
            raise InputError(f"{address}: not an address; use {FORMS}")
        self.address, self._lock, self._retry_s = address, threading.Lock(), 0.0
        try:
            self._stream: Any = self._open()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"{address}: cannot be opened: {error}") from error

    def _open(self) -> Any:
        network = NETWORK.fullmatch(self.address)
        if network and network[1] != "tcp":
            return Datagrams((network[2].strip("[]"), int(network[3])), listens=network[1] != "udpout")
        try:
            import serial
        except ModuleNotFoundError as error:
            raise MissingExtraError("a serial or TCP link", "autopilot") from error
        device, _, speed = (f"socket://{network[2]}:{network[3]}" if network else self.address).partition(",")
        return serial.serial_for_url(device, int(speed or 115200), timeout=WAIT_S / 10, write_timeout=WAIT_S)

    def read(self) -> bytes:
        """Waits briefly. It is the reading thread that reopens a lost link, since that may take seconds."""
        if (stream := self._stream) is None:
            time.sleep(WAIT_S)
            if time.monotonic() > self._retry_s:
                self._retry_s = time.monotonic() + RETRY_S
                with suppress(OSError):
                    self._stream = self._open()
                    log.warning("%s: the link is back", self.address)
            return b""
        try:
            return bytes(stream.read(4096))
        except BlockingIOError:
            return b""
        except (OSError, ValueError, TypeError):  # the last two where another thread has just closed it
            self._lose(stream)
            return b""

    def write(self, content: bytes) -> None:
        if (stream := self._stream) is not None:
            try:
                with self._lock:
                    stream.write(content)
            except OSError:
                self._lose(stream)

    def _lose(self, stream: Any) -> None:
        if self._stream is stream:
            self._stream = None
            log.warning("%s: the link is lost; trying again", self.address)
            with suppress(OSError):
                stream.close()

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
