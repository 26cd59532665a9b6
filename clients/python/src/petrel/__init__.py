"""The Python client of Petrel, a fault-tolerant coordination service.

    with petrel.connect() as client, client.lock("report").hold() as grant:
        write_report(fence=grant.fence)

`petrel.aio` has the same for asyncio.
"""

from . import aio
from ._blocking import (
    Barrier,
    Client,
    Delivery,
    Election,
    Grant,
    GroupInstance,
    Holdable,
    Rate,
    Run,
    Task,
    Worker,
    connect,
)
from ._errors import NonRetryableError, PetrelError
from ._holdable import Fired, Leader, RwLock
from ._instance import Message
from ._operations import Deployment, RunResult
from ._task import DataObject, Transaction
from ._values import Duration

__all__ = [
    "Barrier",
    "Client",
    "DataObject",
    "Delivery",
    "Deployment",
    "Duration",
    "Election",
    "Fired",
    "Grant",
    "GroupInstance",
    "Holdable",
    "Leader",
    "Message",
    "NonRetryableError",
    "PetrelError",
    "Rate",
    "Run",
    "RunResult",
    "RwLock",
    "Task",
    "Transaction",
    "Worker",
    "aio",
    "connect",
]
