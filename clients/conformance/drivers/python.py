"""The driver of the Python client. Its argument, `blocking` or `asyncio`, chooses the form that it drives."""

from __future__ import annotations

import argparse
import asyncio
import base64
import json
import os
import re
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import petrel

from python_forms import AsyncioForm, BlockingForm, ThrownError

Json = dict[str, Any]


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def options_of(fields: Json, *names: str) -> Json:
    """Turns the named fields, or else all, into keyword arguments. A field such as `ttlMs` becomes `ttl` in seconds."""
    given = {snake_case(name): value for name, value in fields.items() if name in names or not names}
    return {name.removesuffix("_ms"): value / 1000 if name.endswith("_ms") else value for name, value in given.items()}


def holdable_of(client: Any, target: Json) -> Any:
    if "all" in target:
        return client.all([holdable_of(client, one) for one in target["all"]])
    if "session" in target:
        return client.action(target["session"], target["action"])
    if "rwLock" in target:
        return getattr(client.rw_lock(target["rwLock"]), target["action"])
    figures = {name: value / 1000 if name == "per" else value for name, value in target.items()}
    recipe = next(name for name in ("lock", "semaphore", "rate", "barrier", "election") if name in target)
    return getattr(client, recipe)(figures.pop(recipe), **figures)


def log_error(error: BaseException) -> None:
    print(f"a handler has failed: {error!r}", file=sys.stderr)


def describe_delivery(delivery: petrel.Delivery) -> Json:
    topic, body = delivery.message.topic, delivery.message.body
    content = {"bytes": base64.b64encode(body).decode()} if isinstance(body, bytes) else {"body": body}
    return {"topic": topic, **content, "state": delivery.state, "attempt": delivery.attempt, "fence": delivery.fence}


def describe_task(task: petrel.Task) -> Json:
    names = ("task", "input", "output", "key", "attempt", "fence", "progress")
    return {"run": task.run_id, **{name: getattr(task, name) for name in names}}


@dataclass
class Consumer:
    """A worker or a group instance, with the calls of its handler that `next` has yet to take."""

    calls: asyncio.Queue[tuple[Any, Future[object]]]
    describe: Callable[[Any], Json]
    stop: Callable[[], object]


class Driver:
    """Each `do_` method is a command. It gets the object that `on` names, and the command itself."""

    def __init__(self, form: BlockingForm | AsyncioForm) -> None:
        self.form = form
        self.call = form.call
        #: These are all keyed by the id of the command that made them.
        self.objects: dict[int, Any] = {}
        self.outcomes: dict[int, Future[object]] = {}
        self.tasks: dict[int, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            command = json.loads(line)
            self.tasks[command["id"]] = asyncio.create_task(self.answer(command))
        # An ordinary exit would wait for the threads of commands that never end.
        os._exit(0)

    async def answer(self, command: Json) -> None:
        try:
            method = getattr(self, f"do_{snake_case(command['op'])}")
            reply = {"result": await method(self.objects.get(command.get("on", 0)), command)}
        except petrel.PetrelError as error:
            reply = {"error": {"code": error.code, "message": error.message}}
        except asyncio.CancelledError:
            reply = {"error": {"code": "CANCELLED", "message": "the task was cancelled"}}
        except Exception as error:
            code = "THROWN" if isinstance(error, ThrownError) else "DRIVER"
            reply = {"error": {"code": code, "message": traceback.format_exc()}}
        print(json.dumps({"id": command["id"], **reply}), flush=True)

    def keep_grant(self, command: Json, grant: Any) -> Json | None:
        self.objects[command["id"]] = grant
        return {"fence": grant.fence} if grant else None

    def remote_handler(self) -> tuple[Callable[[Any], object], asyncio.Queue[tuple[Any, Future[object]]]]:
        """Returns a handler that runs until `return` or `throw` ends it, and the queue of its calls."""
        loop = asyncio.get_running_loop()
        calls: asyncio.Queue[tuple[Any, Future[object]]] = asyncio.Queue()

        def announce(given: Any) -> Future[object]:
            outcome: Future[object] = Future()
            loop.call_soon_threadsafe(calls.put_nowait, (given, outcome))
            return outcome

        return self.form.handler(announce), calls

    async def do_hello(self, _: None, command: Json) -> Json:
        return {"features": self.form.features}

    async def do_connect(self, _: None, command: Json) -> None:
        options = options_of(command, "endpoints", "token", "name", "ttlMs", "retryForMs", "discover")
        tls = {"ca": command["ca"]} if "ca" in command else None
        self.objects[command["id"]] = await self.form.connect(**options, tls=tls)

    async def do_close(self, client: Any, command: Json) -> None:
        await self.call(client.close)

    async def do_busy(self, _: object, command: Json) -> None:
        until = time.monotonic() + command["ms"] / 1000
        while time.monotonic() < until:
            pass

    async def do_acquire(self, client: Any, command: Json) -> Json | None:
        holdable = holdable_of(client, command["target"])
        method = holdable.campaign if "election" in command["target"] else holdable.acquire
        return self.keep_grant(command, await self.call(method, **options_of(command["options"])))

    async def do_cancel(self, _: object, command: Json) -> None:
        self.tasks[command["on"]].cancel()

    async def do_try(self, client: Any, command: Json) -> Json | None:
        holdable = holdable_of(client, command["target"])
        return self.keep_grant(command, await self.call(holdable.try_acquire, **options_of(command["options"])))

    async def do_fire(self, client: Any, command: Json) -> Json:
        holdable = holdable_of(client, command["target"])
        method = holdable.wait if "barrier" in command["target"] else holdable.fire
        return {"fence": (await self.call(method, **options_of(command["options"]))).fence}

    async def do_hold(self, client: Any, command: Json) -> Json:
        return {"fence": await self.form.hold(holdable_of(client, command["target"]), command["body"])}

    async def do_release(self, grant: Any, command: Json) -> object:
        return await self.call(grant.release)

    async def do_abort(self, grant: Any, command: Json) -> object:
        return await self.call(grant.abort)

    async def do_charge(self, grant: Any, command: Json) -> None:
        grant.charge(command["rate"], command["cost"])

    async def do_held(self, guard: Any, command: Json) -> object:
        return guard.held

    async def do_lost(self, guard: Any, command: Json) -> object:
        await self.call(guard.wait_lost)
        return guard.error.code

    async def do_leader(self, client: Any, command: Json) -> Json | None:
        leader = await self.call(client.election(command["election"]).leader)
        return {"value": leader.value, "fence": leader.fence} if leader else None

    async def do_create_session(self, client: Any, command: Json) -> None:
        await self.call(client.create_session, command["session"], command["protocol"], params=command["params"])

    async def do_create_group(self, client: Any, command: Json) -> None:
        await self.call(client.create_group, command["definition"])

    async def do_publish(self, client: Any, command: Json) -> None:
        body = base64.b64decode(command["bytes"]) if "bytes" in command else command["body"]
        await self.call(client.publish, command["topic"], body, **options_of(command, "timeoutMs", "optional"))

    async def do_join_group(self, client: Any, command: Json) -> None:
        handler, calls = self.remote_handler()
        options = {"handle": handler, "initial": command["initial"], "on_error": log_error}
        instance = await self.call(client.join_group, command["group"], **options)
        self.objects[command["id"]] = Consumer(calls, describe_delivery, instance.leave)

    async def do_deploy_workflow(self, client: Any, command: Json) -> Json:
        return {"version": (await self.call(client.deploy_workflow, command["definition"])).version}

    async def do_start_run(self, client: Any, command: Json) -> Json:
        run = await self.call(client.start_run, command["workflow"], id=command.get("run"), input=command.get("input"))
        self.objects[command["id"]] = run
        return {"run": run.id, "created": run.created}

    async def do_result(self, run: Any, command: Json) -> Json:
        result = await self.call(run.result, **options_of(command, "timeoutMs"))
        return {"status": result.status, "output": result.output}

    async def do_signal_run(self, client: Any, command: Json) -> Json:
        arguments = (command["run"], command["signal"], command["body"])
        return {"duplicate": not await self.call(client.signal_run, *arguments, id=command.get("signalId"))}

    async def do_work(self, client: Any, command: Json) -> None:
        handler, calls = self.remote_handler()
        handlers = dict.fromkeys(command["tasks"], handler)
        worker = await self.call(
            client.work, handlers, on_error=log_error, **options_of(command, "workflow", "concurrency")
        )
        self.objects[command["id"]] = Consumer(calls, describe_task, worker.stop)

    async def do_next(self, consumer: Consumer, command: Json) -> Json:
        given, self.outcomes[command["id"]] = await consumer.calls.get()
        self.objects[command["id"]] = given
        return consumer.describe(given)

    async def do_stop(self, consumer: Consumer, command: Json) -> None:
        await self.call(consumer.stop)

    async def do_emit(self, delivery: Any, command: Json) -> None:
        delivery.emit(command["topic"], command["body"])

    async def do_save_progress(self, task: Any, command: Json) -> None:
        await self.call(task.save_progress, command["value"])

    async def do_return(self, _: object, command: Json) -> None:
        self.outcomes[command["on"]].set_result(command["value"])

    async def do_throw(self, _: object, command: Json) -> None:
        kind = petrel.NonRetryableError if command["final"] else ThrownError
        self.outcomes[command["on"]].set_exception(kind(command["message"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=["blocking", "asyncio"])
    asyncio.run(Driver(BlockingForm() if parser.parse_args().form == "blocking" else AsyncioForm()).serve())
