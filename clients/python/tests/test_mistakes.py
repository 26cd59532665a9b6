"""A newcomer's mistakes are refused, with their causes."""

import asyncio
from datetime import timedelta

from support import ClusterCase, eventually, free_ports

import petrel


class Mistakes(ClusterCase):
    def test_a_duration_in_a_definition_needs_a_unit(self):
        client = self.connect()
        group = {"group": "g", "topics": ["t"]}
        uses = [{"lock": "l"}, {"rate": "r", "limit": 1, "per": 60}]
        for path, call, definition in [
            ("timeout", client.create_group, {**group, "timeout": 30}),
            ("tasks.a.retry.backoff", client.deploy_workflow, {"tasks": {"a": {"retry": {"backoff": 0.5}}}}),
            ("tasks.a.uses.per", client.deploy_workflow, {"tasks": {"a": {"uses": uses}}}),
            ("actions.a.maxHold", lambda one: client.create_session("s", one), {"actions": {"a": {"maxHold": 5}}}),
        ]:
            with self.subTest(path), self.raises("INVALID", f": {path}: .* needs a unit"):
                call(definition)
        client.create_group({**group, "timeout": timedelta(minutes=2), "backoff": 0})
        view = self.cluster.http("GET", "/v1/groups/g")["settings"]
        self.assertEqual((view["timeoutMs"], view["backoffMs"]), (120_000, 0))
        client.deploy_workflow({"workflow": "w", "tasks": {"timeout": {"retry": 2}, "b": {"sleep": timedelta(90)}}})

    def test_a_wrong_address_is_explained(self):
        with self.raises("UNAVAILABLE", "nothing is listening"):
            self.connect(f"127.0.0.1:{free_ports(1)}", retry_for=1)
        with self.raises("UNAVAILABLE", "it does not speak TLS"):
            self.connect(f"https://{self.cluster.endpoints[0]}", retry_for=1)

    def test_a_block_of_the_wrong_form_is_explained(self):
        lock = self.connect().lock(self.name)
        with self.assertRaisesRegex(TypeError, r"needs hold\(\)"), lock:
            pass
        # As a decorator of an async function, it would hold the lock only while the coroutine is made.
        with self.assertWarns(RuntimeWarning):
            self.assertFalse(callable(lock.hold()))
        with self.assertWarnsRegex(RuntimeWarning, "takes nothing") as caught:
            lock.hold()
        self.assertEqual(caught.filename, __file__)

        async def main():
            with self.assertRaisesRegex(TypeError, "petrel.aio"):
                async with lock.hold():
                    pass
            opening = petrel.aio.connect(self.cluster.endpoints)
            with self.assertRaisesRegex(AttributeError, "await"):
                opening.lock(self.name)
            async with opening as client:
                with self.assertRaisesRegex(TypeError, "async with"), client.lock(self.name).hold():
                    pass

        asyncio.run(main())

    def test_a_failed_task_is_logged_with_its_run_and_a_timeout_names_the_incident(self):
        client = self.connect()
        client.deploy_workflow({"workflow": "broken", "tasks": {"divide": {"retry": 1}}})
        with self.assertLogs("petrel") as logs, client.work({"divide": lambda _: 1 / 0}):
            run = client.start_run("broken", id="run-7")
            eventually(lambda: run.describe()["incidents"])
        self.assertIn("attempt 1 at the task 'divide' of the run 'run-7'", logs.output[0])
        with self.raises("TIMEOUT", "open incident"):
            run.result(timeout=2)
