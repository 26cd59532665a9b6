"""The Python client of Petrel, a fault-tolerant coordination service.

    with petrel.connect() as client, client.lock("report").hold() as grant:
        write_report(fence=grant.fence)

`petrel.aio` has the same for asyncio.
"""

from . import aio
from ._blocking import Barrier, Client, Election, Grant, Holdable, Rate, Run, connect
from ._errors import NonRetryableError, PetrelError
from ._holdable import Fired, Leader, RwLock
from ._operations import Deployment, RunResult
from ._values import Duration

__all__ = [
    "Barrier",
    "Client",
    "Deployment",
    "Duration",
    "Election",
    "Fired",
    "Grant",
    "Holdable",
    "Leader",
    "NonRetryableError",
    "PetrelError",
    "Rate",
    "Run",
    "RunResult",
    "RwLock",
    "aio",
    "connect",
]
