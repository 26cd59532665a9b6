"""Real clusters for the tests, and a proxy that loses or delays chosen answers."""

import gc
import http.client
import http.server
import json
import logging
import os
import random
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import petrel

ROOT = Path(__file__).resolve().parents[3]
PETREL = ["node", str(ROOT / "dist/src/cli/main.js")]
#: No step of a test should take this long. It only turns a hang into a failure.
PATIENCE = 30

for variable in [name for name in os.environ if name.startswith("PETREL_")]:
    del os.environ[variable]


def eventually(condition):
    until = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > until:
            raise AssertionError("the condition did not come true")
        time.sleep(0.02)
    return result


def free_ports(count):
    """Returns the first of some free ports below the ephemeral range. Their peer ports are free too."""
    while True:
        first = random.randrange(10_000, 30_000)
        with suppress(OSError):
            for port in [first + offset + peer for offset in range(count) for peer in (0, 100)]:
                socket.create_server(("127.0.0.1", port)).close()
            return first


class FalsyError(Exception):
    """An error that is also an empty collection, as some libraries' lists of faults are."""

    def __len__(self):
        return 0


class Cluster:
    def __init__(self, nodes=1, *, secure=False, port=None):
        self._folder = tempfile.TemporaryDirectory()
        self.dir = Path(self._folder.name) / "cluster"
        self.port = port or free_ports(nodes)
        self.endpoints = [f"127.0.0.1:{self.port + at}" for at in range(nodes)]
        shape = ["--nodes", str(nodes), "--port", str(self.port)]
        if secure:
            init = ["init", "--dir", self.dir, "--alias", "localhost", *self.endpoints]
            subprocess.run([*PETREL, *init], check=True, capture_output=True)
        command = [*PETREL, "up", "--no-watchdog", "--dir", self.dir, *([] if secure else shape)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.pids = {}
        for line in self._process.stdout:
            if found := re.search(r"clients (\S+),.* pid (\d+)", line):
                self.pids[found[1]] = int(found[2])
            if line.startswith("ready"):
                return
        raise AssertionError("the cluster did not start")

    def stop(self):
        self._process.terminate()
        self._process.communicate()
        self._folder.cleanup()

    @contextmanager
    def frozen(self, *endpoints):
        for endpoint in endpoints:
            os.kill(self.pids[endpoint], signal.SIGSTOP)
        try:
            yield
        finally:
            for endpoint in endpoints:
                os.kill(self.pids[endpoint], signal.SIGCONT)

    @contextmanager
    def killed(self, endpoint):
        os.kill(self.pids[endpoint], signal.SIGKILL)
        yield

    def http(self, method, path, body=None, headers=()):
        with closing(http.client.HTTPConnection(self.endpoints[0], timeout=PATIENCE)) as connection:
            connection.request(method, path, body and json.dumps(body), dict(headers))
            return json.load(connection.getresponse())

    def session(self, name):
        return self.http("GET", f"/v1/sessions/{quote(name, safe='')}")

    def count(self, name, kind):
        return len(self.session(name).get(kind, []))

    def revoke(self, name, fence):
        answer = self.http("POST", f"/v1/sessions/{quote(name, safe='')}/release", {"fence": fence, "as": "rollback"})
        assert "error" not in answer, answer

    def leader(self):
        view = self.http("GET", "/v1/members")
        return next(member["endpoint"] for member in view["members"] if member["id"] == view["leader"])


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict
    body: bytes
    target: str

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}")

    def forward(self):
        with closing(http.client.HTTPConnection(self.target, timeout=PATIENCE)) as connection:
            connection.request(self.method, self.path, self.body, self.headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()


class Proxy(http.server.ThreadingHTTPServer):
    """Passes each call through `rule`, which returns the answer, or None to close the connection without one."""

    request_queue_size = 512

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target = target
        self.endpoint = f"127.0.0.1:{self.server_port}"
        self.rule = Exchange.forward
        self.exchanges = []
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, pattern, rule, times=sys.maxsize):
        """Applies a rule to the next calls that match, before any earlier rule."""
        earlier, turns = self.rule, iter(range(times))
        self.rule = lambda call: rule(call) if call.matches(pattern) and next(turns, -1) >= 0 else earlier(call)

    def cut(self):
        self.rule = lambda _: None

    def heal(self):
        self.rule = Exchange.forward

    def seen(self, pattern):
        return [exchange for exchange in self.exchanges if exchange.matches(pattern)]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)

    def stop(self):
        self.shutdown()
        self.server_close()


def lose_answer(exchange):
    exchange.forward()


class _Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        exchange = Exchange(self.command, self.path, headers, body, self.server.target)
        self.server.exchanges.append(exchange)
        if not (answer := self.server.rule(exchange)):
            self.close_connection = True
            return
        status, headers, body = answer
        self.send_response_only(status)
        if "next-cursor" in headers:
            self.send_header("Next-Cursor", headers["next-cursor"])
        # A node gives a length, so chunks are what only a gateway sends.
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:1], body[1:], b"")))

    do_POST = do_DELETE = do_GET


class ClusterCase(unittest.TestCase):
    """The tests of a class share one cluster. Each test has a `name` of its own for what it creates."""

    nodes = 1
    secure = False

    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster(cls.nodes, secure=cls.secure)
        cls.addClassCleanup(cls.cluster.stop)

    def setUp(self):
        self.name = self._testMethodName[5:65]
        self.lock = f"lock/{self.name}"
        self.watch_background()

    def watch_background(self):
        """Fails the test for what would only be printed: an unclosed socket, or an error that nobody has awaited."""
        problems = []
        handler = logging.Handler(logging.ERROR)
        handler.emit = lambda record: problems.append(handler.format(record))
        self.addCleanup(self.assertEqual, problems, [])
        for logger in map(logging.getLogger, ("asyncio", "petrel")):
            logger.addHandler(handler)
            self.addCleanup(logger.removeHandler, handler)
        stack = ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: problems.append(str(message))
        self.addCleanup(gc.collect)

    def connect(self, endpoints=None, **options):
        client = petrel.connect(endpoints or self.cluster.endpoints, **options)
        self.addCleanup(client.close)
        return client

    def new_proxy(self):
        proxy = Proxy(self.cluster.endpoints[0])
        self.addCleanup(proxy.stop)
        return proxy

    def connect_by_proxy(self, **options):
        proxy = self.new_proxy()
        client = self.connect(proxy.endpoint, discover=False, **options)
        self.addCleanup(proxy.heal)
        return client, proxy

    @contextmanager
    def raises(self, code, pattern=""):
        with self.assertRaisesRegex(petrel.PetrelError, f"^{code}: .*{pattern}") as caught:
            yield caught

    def until_count(self, kind, count, session=None):
        eventually(lambda: self.cluster.count(session or self.lock, kind) == count)

    def start_program(self, code, **environment):
        environment = {**os.environ, "PETREL_ENDPOINTS": ",".join(self.cluster.endpoints), **environment}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-u", "-W", "error::ResourceWarning", "-c", code, self.name]
        program = subprocess.Popen(command, env=environment, text=True, **pipes)
        self.addCleanup(program.__exit__, None, None, None)
        self.addCleanup(program.kill)
        return program

    def next_line(self, program):
        self.assertTrue(select.select([program.stdout], [], [], PATIENCE)[0])
        return program.stdout.readline().strip()

    def finish_program(self, program):
        output, errors = program.communicate(timeout=PATIENCE)
        self.assertEqual((errors, program.returncode), ("", 0))
        return output


class Background(threading.Thread):
    """Calls a function on a thread. `result` returns what it returned, or raises what it raised."""

    def __init__(self, function, *arguments, **options):
        super().__init__(daemon=True)
        self._call = lambda: function(*arguments, **options)
        self._error = None
        self.start()

    def run(self):
        try:
            self._value = self._call()
        except BaseException as error:
            self._error = error

    def result(self):
        self.join(PATIENCE)
        assert not self.is_alive(), "the call has not returned"
        if self._error:
            raise self._error
        return self._value
