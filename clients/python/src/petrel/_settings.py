"""Checks the options of `connect`, and fills them in from the environment variables that every client reads."""

from __future__ import annotations

import os
import re
import socket
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict
from urllib.parse import urlsplit

from ._errors import invalid
from ._values import Duration, to_seconds

#: True trusts the system's certificate authorities, and {"ca": pem} trusts only the given certificates.
Tls = bool | Mapping[str, str | bytes] | ssl.SSLContext

_DEFAULT_ENDPOINTS = "127.0.0.1:7401,127.0.0.1:7402,127.0.0.1:7403"
_SCHEME = re.compile(r"(?:http|ws)(s?)://", re.IGNORECASE)
_ENDPOINT = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d+)?(?:/[\w.~%-]+)*", re.ASCII)
_TOKEN_PREFIX = "petrel_"
_MAX_FILE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    #: The path under which a gateway serves the node.
    prefix: str

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_endpoint(text: str) -> Endpoint:
    scheme = _SCHEME.match(text)
    rest = text[scheme.end() if scheme else 0 :].removesuffix("/")
    try:
        url = urlsplit(f"//{rest}")
        port = (443 if scheme[1] else 80) if scheme and url.port is None else url.port
        if _ENDPOINT.fullmatch(rest) and url.hostname and url.hostname.encode("idna") and port:
            return Endpoint(url.hostname, port, url.path)
    except ValueError:
        pass
    raise invalid(f"endpoints: {text!r} is not of the form host:port, or https://host/path for a gateway")


def process_name() -> str:
    return f"{socket.gethostname()[:100]}:{os.getpid()}"


class ConnectOptions(TypedDict, total=False):
    #: The name under which operators see this client. The default is PETREL_CLIENT_NAME, or else HOST:PID.
    name: str | None
    #: How long the client's waits and grants last after it dies, from 1 s to 24 h. The default is 10 s.
    ttl: Duration
    #: How long `connect` and each call keep trying while no majority of the nodes answers. The default is 10 s.
    retry_for: Duration
    #: The secret of an access token. The default is PETREL_TOKEN, or else the content of PETREL_TOKEN_FILE.
    token: str | None
    #: The default trusts the file that PETREL_CA names, or the system's authorities if PETREL_TLS is 1.
    tls: Tls | None
    #: False keeps the client to `endpoints`. That is the default if an endpoint has a path.
    discover: bool | None


class Settings:
    """The checked options of one client. It is no dataclass, because a generated repr would show the token."""

    def __init__(
        self,
        endpoints: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        ttl: Duration = 10,
        retry_for: Duration = 10,
        token: str | None = None,
        tls: Tls | None = None,
        discover: bool | None = None,
    ) -> None:
        texts = _split(os.environ.get("PETREL_ENDPOINTS") or _DEFAULT_ENDPOINTS if endpoints is None else endpoints)
        self.endpoints = list(dict.fromkeys(map(parse_endpoint, texts)))
        self.name = os.environ.get("PETREL_CLIENT_NAME") or process_name() if name is None else name
        if not isinstance(self.name, str) or not 0 < len(self.name) <= 128:
            raise invalid("name: expected text of 1 to 128 characters")
        self.ttl = to_seconds(ttl, "ttl")
        if not 1 <= self.ttl <= 86_400:
            raise invalid(f"ttl: {self.ttl:g} s is outside the range of 1s to 24h")
        self.retry_for = to_seconds(retry_for, "retry_for")
        if self.retry_for == 0:
            raise invalid("retry_for: must be above zero")
        self.token = _check_token(token)
        # An https URL turns TLS on, so that a token meant for that URL is never sent in the clear.
        has_https = any((scheme := _SCHEME.match(text)) and scheme[1] for text in texts)
        self.tls = _tls_context((_tls_from_environment() if tls is None else tls) or has_https)
        self.discover = not any(one.prefix for one in self.endpoints) if discover is None else discover


def _split(endpoints: str | Sequence[str]) -> list[str]:
    listed = [endpoints] if isinstance(endpoints, str) else endpoints
    if not isinstance(listed, Sequence) or not all(isinstance(text, str) for text in listed):
        raise invalid("endpoints: expected a list of host:port")
    texts = " ".join(listed).replace(",", " ").split()
    if not texts:
        raise invalid("endpoints: the list is empty")
    return texts


def _read_file(variable: str) -> str | None:
    path = os.environ.get(variable)
    if not path:
        return None
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_FILE_BYTES)
    except OSError as error:
        # A secret that was given in place of its file would otherwise be logged.
        is_secret = path.startswith(_TOKEN_PREFIX)
        problem = "expected the name of a file, and not a token" if is_secret else str(error)
    raise invalid(f"{variable}: {problem}")


def _check_token(token: str | None) -> str | None:
    if token is None:
        token = os.environ.get("PETREL_TOKEN") or _read_file("PETREL_TOKEN_FILE")
    if token is None:
        return None
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,256}", token.strip()):
        raise invalid('the token or its file is empty, or not the one word that "petrel token create" prints')
    return token.strip()


def _tls_from_environment() -> Tls:
    ca = _read_file("PETREL_CA")
    return os.environ.get("PETREL_TLS") == "1" if ca is None else {"ca": ca}


def _tls_context(tls: Tls) -> ssl.SSLContext | None:
    if isinstance(tls, ssl.SSLContext):
        return tls
    if isinstance(tls, bool):
        return ssl.create_default_context() if tls else None
    if not isinstance(tls, Mapping) or set(tls) != {"ca"}:
        raise invalid('tls: expected True, {"ca": pem} or an ssl.SSLContext')
    ca = tls["ca"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # A bundle may have comments in any script between its certificates, and `cadata` must be ASCII.
        context.load_verify_locations(cadata=(ca.encode() if isinstance(ca, str) else ca).decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError, AttributeError):
        raise invalid("ca: expected the PEM text of the authority's certificate, such as ca.crt holds") from None
    return context
