"""Asking a tile server politely. An address may hold a key, so no message or log here names more than its host."""

import time
import urllib.request
from importlib.metadata import version
from urllib.parse import unquote, urlsplit

import urllib3

from navmatch.core.errors import InputError

TRIES = 4
FIRST_PAUSE_S = 0.5  # doubled after each failure
LONGEST_PAUSE_S = 120.0
TIMEOUT = urllib3.Timeout(connect=10, read=30)
MAX_BYTES = 64 << 20
ABSENT = (204, 404, 410)
BUSY = (408, 429, 500, 502, 503, 504)
# urllib3's own retries would log the address, and would not keep to the rate.
ONLY_REDIRECTS = urllib3.Retry(
    total=None, connect=False, read=False, other=0, status=0, redirect=5, respect_retry_after_header=False
)


class FetchError(InputError):
    """One request failed. Others may still succeed."""


def host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or "the tile server"
    except ValueError:
        return "the tile server"


class Client:
    """One request at a time, and at most `rate` of them a second."""

    def __init__(self, rate: float) -> None:
        self._interval_s = 1 / rate
        self._next_s = 0.0
        self._pools: dict[str | None, urllib3.PoolManager] = {}

    def get(self, url: str) -> bytes | None:
        """None where the server says that it has no such thing."""
        for attempt in range(TRIES):
            time.sleep(max(0.0, self._next_s - time.monotonic()))
            self._next_s = time.monotonic() + self._interval_s
            pause_s = FIRST_PAUSE_S * 2**attempt
            try:
                response, content = self._request(url)
            except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
                cause = _cause(error)
            else:
                if response.status == 200:
                    return content
                if response.status in ABSENT:
                    return None
                cause = f"it answered with status {response.status}"
                if response.status not in BUSY:
                    hint = "; check the address's key" if response.status in (401, 403) else ""
                    raise FetchError(f"{host_of(url)}: {cause}{hint}")
                pause_s = max(pause_s, self._asked_pause_s(url, response))
            self._next_s = max(self._next_s, time.monotonic() + pause_s)
        raise FetchError(f"{host_of(url)}: {cause}")

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def _request(self, url: str) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        headers = urllib3.make_headers(user_agent=f"navmatch/{version('navmatch')}", basic_auth=_login(url))
        response = self._pool(url).request(
            "GET", url, headers=headers, timeout=TIMEOUT, retries=ONLY_REDIRECTS, preload_content=False
        )
        content = response.read(MAX_BYTES)
        if response.read(1):  # which also notices an answer that was cut short
            response.close()
            raise FetchError(f"{host_of(url)}: its answer is larger than {MAX_BYTES >> 20} MB")
        response.release_conn()
        return response, content

    def _pool(self, url: str) -> urllib3.PoolManager:
        host = host_of(url)
        is_direct = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        proxy = None if is_direct else urllib.request.getproxies().get(urlsplit(url).scheme)
        if proxy not in self._pools:
            if proxy is None:
                self._pools[proxy] = urllib3.PoolManager()
            else:
                login = urllib3.make_headers(proxy_basic_auth=_login(proxy))
                self._pools[proxy] = urllib3.ProxyManager(proxy, proxy_headers=login)
        return self._pools[proxy]

    def _asked_pause_s(self, url: str, response: urllib3.BaseHTTPResponse) -> float:
        try:
            pause_s = ONLY_REDIRECTS.get_retry_after(response) or 0.0
        except urllib3.exceptions.InvalidHeader:
            return 0.0
        if pause_s > LONGEST_PAUSE_S:
            raise InputError(f"{host_of(url)}: asks for a pause of {pause_s:.0f} s; run the same command again then")
        return pause_s


def _login(url: str) -> str | None:
    parts = urlsplit(url)
    return None if parts.username is None else unquote(f"{parts.username}:{parts.password or ''}")


def _cause(error: Exception) -> str:
    """In our own words, since urllib3's quote the address."""
    reason = getattr(error, "reason", None) or error
    causes = {
        urllib3.exceptions.NewConnectionError: "it cannot be reached",
        urllib3.exceptions.TimeoutError: "it did not answer in time",
        urllib3.exceptions.SSLError: "no secure connection could be made; is its certificate valid?",
        urllib3.exceptions.ProxyError: "the proxy cannot be reached",
        urllib3.exceptions.ResponseError: "it redirects too often",
        ValueError: "the address is not a valid one",
    }
    return next((text for kind, text in causes.items() if isinstance(reason, kind)), "the connection broke")
