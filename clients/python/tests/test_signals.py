"""A signal handler may run between any two lines of the library. A trace function stands in for it."""

import itertools
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from support import Background, ClusterCase

import petrel

LIBRARY = str(Path(petrel.__file__).parent)


def interrupt(work, line, handler):
    """Calls the handler before the work's given line in the library. Returns whether the work got that far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            handler()
        return trace if frame.f_code.co_filename.startswith(LIBRARY) and frame.f_code.co_name != "__del__" else None

    def run():
        with suppress(KeyboardInterrupt, petrel.PetrelError):
            sys.settrace(trace)
            work()
        sys.settrace(None)

    Background(run).result()
    return next(lines) > line


class Signals(ClusterCase):
    def hold(self, lock):
        def work():
            with lock.hold() as grant:
                grant.check()

        return work

    def test_a_handler_may_close_the_client_at_any_line(self):
        for line in itertools.count():
            client = petrel.connect(self.cluster.endpoints, ttl="1h")
            if not interrupt(self.hold(client.lock(f"{self.name}-{line}")), line, client.close):
                break
        client.close()
        self.assertGreater(line, 100)

    def test_an_interrupt_at_any_line_of_a_block_leaves_nothing_held(self):
        def handler():
            raise KeyboardInterrupt

        # An interrupt may come between `hold()` and the start of its block.
        warnings.filterwarnings("ignore", r"hold\(\) takes nothing")
        lock = self.connect(ttl="1h").lock(self.name)
        for line in itertools.count():
            if not interrupt(self.hold(lock), line, handler):
                break
            self.assertTrue(lock.acquire(timeout=5).release(), line)
        self.assertGreater(line, 100)
