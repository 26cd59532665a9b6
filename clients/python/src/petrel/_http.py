"""A small HTTP/1.1 client with kept-alive connections. The standard library has none for asyncio.

It connects straight to the node, and ignores HTTP_PROXY and the like, as the JavaScript library does.
"""

from __future__ import annotations

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ._clock import now
from ._jobs import in_thread
from ._lifetime import Overdue, bounded
from ._settings import Endpoint, Settings

CLOSED_BY_NODE = "the connection was closed"

_MAX_IDLE = 64


class NoAnswer(Exception):
    """An attempt got no answer from a Petrel node. The message says why, and has no secret."""


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes = field(repr=False)


class Connection:
    def __init__(self, endpoint: Endpoint, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.endpoint = endpoint
        self._reader = reader
        self.writer = writer

    @property
    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self.writer.is_closing())

    def close(self) -> None:
        self.writer.transport.abort()

    async def exchange(self, method: str, path: str, headers: dict[str, str], body: bytes, until: float) -> Response:
        """Sends a request and reads its response. The connection is closed if that fails, or lasts past `until`."""
        fields = {"Host": self.endpoint.address, "Content-Length": str(len(body)), **headers}
        lines = [f"{method} {self.endpoint.prefix}{path} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        timer = asyncio.get_running_loop().call_later(until - now(), self.close)
        is_reusable = False
        try:
            self.writer.write("\r\n".join(lines).encode() + body)
            response = await self._read_response()
            is_reusable = response.headers.get("connection", "").lower() != "close" and response.status != 413
            return response
        except (OSError, EOFError):
            raise NoAnswer("no answer in time" if now() >= until else CLOSED_BY_NODE) from None
        except (ValueError, IndexError, asyncio.LimitOverrunError):
            raise NoAnswer("the answer is not HTTP") from None
        finally:
            timer.cancel()
            if not is_reusable:
                self.close()

    async def _read_response(self) -> Response:
        status_line, *lines = (await self._reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        status = int(status_line.split()[1])
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if headers.get("transfer-encoding", "").lower() == "chunked":
            body = await self._read_chunks()
        elif "content-length" in headers:
            body = await self._reader.readexactly(int(headers["content-length"]))
        else:
            body = await self._reader.read()
        return Response(status, headers, body)

    async def _read_chunks(self) -> bytes:
        chunks = []
        while size := int((await self._reader.readuntil(b"\r\n")).partition(b";")[0], 16):
            chunks.append((await self._reader.readexactly(size + 2))[:-2])
        while await self._reader.readuntil(b"\r\n") != b"\r\n":
            pass
        return b"".join(chunks)


class ConnectionPool:
    """The idle connections of one event loop. asyncio sets TCP_NODELAY on each."""

    def __init__(self, settings: Settings, addresses: dict[str, list[str]]) -> None:
        self._tls = settings.tls
        self._idle: dict[Endpoint, list[Connection]] = {}
        self._addresses = addresses
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._is_closed = False

    async def take(self, endpoint: Endpoint, until: float) -> Connection:
        idle = self._idle.get(endpoint, [])
        while idle:
            if (connection := idle.pop()).is_open:
                return connection
            connection.close()
        opened: list[Connection] = []

        async def connect() -> None:
            opened.append(await self._connect(endpoint))

        try:
            await bounded(connect(), until=until)
            return opened.pop()
        except Overdue:
            raise NoAnswer("no connection in time") from None
        except OSError as error:
            raise NoAnswer(_describe(error)) from None
        finally:
            # The caller may be cancelled after the connection has opened, and before it is handed over.
            for unwanted in opened:
                unwanted.close()

    def put_back(self, connection: Connection) -> None:
        idle = self._idle.setdefault(connection.endpoint, [])
        if connection.is_open and len(idle) < _MAX_IDLE and not self._is_closed:
            idle.append(connection)
        else:
            connection.close()

    def drop(self, endpoint: Endpoint) -> None:
        """Closes the idle connections to a node that has failed, since each might cost another attempt."""
        for connection in self._idle.pop(endpoint, []):
            connection.close()

    def close(self) -> None:
        self._is_closed = True
        for endpoint in list(self._idle):
            self.drop(endpoint)

    async def _connect(self, endpoint: Endpoint) -> Connection:
        failure = OSError(f"the name {endpoint.host} could not be resolved")
        addresses = await self._resolve(endpoint.host)
        for address in addresses:
            # The address goes to the back until it has worked, so that a silent one is not always tried first.
            self._reorder(endpoint.host, address.__eq__)
            try:
                streams = await asyncio.open_connection(
                    address, endpoint.port, ssl=self._tls, server_hostname=endpoint.host if self._tls else None
                )
            except OSError as error:
                failure = error
            else:
                self._reorder(endpoint.host, address.__ne__)
                return Connection(endpoint, *streams)
        raise failure

    def _reorder(self, host: str, goes_last: Callable[[str], bool]) -> None:
        if addresses := self._addresses.get(host):
            self._addresses[host] = sorted(addresses, key=goes_last)

    async def _resolve(self, host: str) -> list[str]:
        """Looks a name up again for each new connection, but waits for that only if no earlier answer is known."""
        with suppress(ValueError):
            return [str(ipaddress.ip_address(host))]
        lookup = self._lookups.get(host)
        if not lookup or lookup.done():
            lookup = self._lookups[host] = asyncio.create_task(self._look_up(host))
        if host not in self._addresses:
            await asyncio.shield(lookup)
        return self._addresses.get(host, [])

    async def _look_up(self, host: str) -> None:
        # RuntimeError means that no thread can be started, as while the interpreter exits.
        with suppress(OSError, RuntimeError):
            found = await in_thread(lambda: socket.getaddrinfo(host, None, type=socket.SOCK_STREAM), "petrel-dns")
            addresses = [str(address[0]) for *_, address in found]
            if set(addresses) != set(self._addresses.get(host, [])):
                self._addresses[host] = addresses


def _describe(error: OSError) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is refused: {error.verify_message}; PETREL_CA names the authority to trust"
    if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "it does not speak TLS"
    return str(error) or type(error).__name__
