"""Runs, signals and workers."""

import asyncio
import json
import queue
import threading
from unittest import mock

from support import PATIENCE, Background, ClusterCase, FalsyError, eventually

import petrel

RETRY = {"attempts": 3, "backoff": "1ms"}


class Workers(ClusterCase):
    def setUp(self):
        super().setUp()
        self.errors = queue.Queue()

    def start(self, client, tasks, handlers, input=None, concurrency=16, **definition):
        client.deploy_workflow({"workflow": self.name, "tasks": tasks, **definition})
        self.worker = client.work(handlers, workflow=self.name, concurrency=concurrency, on_error=self.errors.put)
        return client.start_run(self.name, id=f"{self.name}/?ü", input=input)

    def output_of(self, run):
        result = run.result(timeout=PATIENCE)
        self.assertEqual((result.status, result.cause), ("done", None))
        return result.output

    def incident_of(self, run):
        incidents = lambda: [one for one in self.cluster.http("GET", "/v1/incidents") if one["runId"] == run.id]  # noqa: E731
        return eventually(incidents)[0]["cause"]

    def test_a_run_with_inputs_outputs_data_and_a_signal(self):
        client = self.connect()
        tasks = {
            "first": {"writes": "total"},
            "paid": {"after": "first", "waitFor": "a payment"},
            "last": {"after": "paid", "reads": "total"},
        }
        handlers = {
            "first": lambda task: task.data["total"].set([task.data["total"].get(), task.input["n"]]),
            "last": lambda task: [task.output["paid"], task.data["total"].get(), task.run_id],
        }
        run = self.start(client, tasks, handlers, {"n": 2}, data={"total": {}})
        self.assertEqual((run.created, client.start_run(self.name, id=run.id, input={"n": 2}).created), (True, False))
        with self.raises("TIMEOUT"):
            run.result(timeout=0.1)
        self.assertEqual([client.signal_run(run.id, "a payment", 7, id="p") for _ in range(2)], [True, False])
        self.assertEqual(self.output_of(client.get_run(run.id))["last"], [7, [None, 2], run.id])
        self.assertEqual(run.describe()["workflow"], self.name)

    def test_a_retry_gets_the_progress(self):
        def step(task):
            if task.attempt == 1:
                task.save_progress({"next": 5})
                raise SystemExit
            if task.attempt == 2:
                raise FalsyError
            return task.progress

        run = self.start(self.connect(), {"step": {"retry": RETRY}}, {"step": step})
        self.assertEqual(self.output_of(run), {"step": {"next": 5}})

    def test_a_final_failure_and_an_output_that_is_not_json_get_no_retry(self):
        attempts = []

        def step(task):
            attempts.append(task.attempt)
            if task.input:
                raise petrel.NonRetryableError("no stock")
            return float("inf")

        client = self.connect()
        run = self.start(client, {"step": {"retry": RETRY}}, {"step": step}, {"raises": True})
        self.assertIn("NonRetryableError: no stock", self.incident_of(run))
        self.assertIn("holds inf", self.incident_of(client.start_run(self.name)))
        self.assertEqual(attempts, [1, 1])

    def test_a_charge_replaces_the_cost(self):
        client, rate = self.connect(), {"limit": 10, "per": "1h", "cost": 9}
        tasks = {"step": {"uses": {"rate": self.name, **rate}}}
        self.output_of(self.start(client, tasks, {"step": lambda task: task.charge(self.name, 1)}))
        self.assertIsNotNone(client.rate(self.name, **rate).try_acquire())

    def test_items_run_side_by_side_and_get_long_shared_values(self):
        client, proxy = self.connect_by_proxy()
        together = threading.Barrier(3, timeout=PATIENCE)

        def each(task):
            together.wait()
            return [task.index, task.item, len(task.input.pop("text"))]

        tasks = {"each": {"forEach": "input.list", "concurrency": 6}}
        run = self.start(client, tasks, {"each": each}, {"list": list("abcdef"), "text": "x" * 100_000}, 3)
        eventually(lambda: run.describe()["status"] == "done")
        self.assertEqual(len(proxy.seen("GET /v1/runs/.*lists=false$")), 1)
        self.assertEqual(self.output_of(run), {"each": [[at, item, 100_000] for at, item in enumerate("abcdef")]})

    def test_a_recalled_job_keeps_its_lock_until_its_handler_has_stopped(self):
        client, tasks, proceed = self.connect(ttl=4), queue.Queue(), threading.Event()
        handlers = {"step": lambda task: tasks.put(task) or proceed.wait(PATIENCE)}
        run = self.start(client, {"step": {"uses": {"lock": self.name}}}, handlers)
        task = tasks.get(timeout=PATIENCE)
        run.cancel(cause="unwanted")
        self.assertTrue(task.wait_lost(PATIENCE))
        self.assertIsNone(client.lock(self.name).try_acquire())
        proceed.set()
        client.lock(self.name).acquire(timeout=PATIENCE)
        self.assertEqual(run.result().status, "cancelled")

    def test_an_interrupted_stop_gives_up_on_a_handler_whose_lock_outlasts_the_close(self):
        client, tasks, proceed = self.connect(ttl="1h"), queue.Queue(), threading.Event()
        handlers = {"step": lambda task: tasks.put(task) or proceed.wait(PATIENCE)}
        self.start(client, {"step": {"uses": {"lock": self.name}}}, handlers)
        task = tasks.get(timeout=PATIENCE)
        second_interrupt = mock.patch("petrel._latch.Outcome.wait", side_effect=KeyboardInterrupt)
        with self.assertRaises(KeyboardInterrupt), second_interrupt, self.worker:
            pass
        self.assertTrue(task.wait_lost(PATIENCE))
        client.close()
        rival = self.connect().lock(self.name)
        self.assertIsNone(rival.try_acquire())
        proceed.set()
        rival.acquire(timeout=PATIENCE)

    def test_a_job_that_is_recalled_before_it_arrives_is_not_run(self):
        client, proxy = self.connect_by_proxy(ttl=2)
        called = []

        def hold_back_until_recalled(exchange):
            answer = exchange.forward()
            for job in json.loads(answer[2]).get("jobs", []):
                client.get_run(job["runId"]).cancel()
                eventually(lambda: client._context._lease._recalls)
            return answer

        proxy.on("/receive", hold_back_until_recalled)
        self.start(client, {"step": {}}, {"step": called.append})
        eventually(lambda: proxy.seen("/failed"))
        self.assertEqual(called, [])

    def test_a_timeout_fails_the_attempt(self):
        tasks = {"step": {"timeout": "300ms", "retry": RETRY}}
        run = self.start(self.connect(), tasks, {"step": lambda task: task.wait_lost() if task.attempt == 1 else 2})
        self.assertEqual(self.output_of(run), {"step": 2})

    def test_a_worker_outlasts_its_lease_and_only_a_job_that_holds_something_is_stopped(self):
        client, proxy = self.connect_by_proxy(ttl=2)
        begun, proceed = queue.Queue(), threading.Event()

        def step(task):
            begun.put(task)
            proceed.wait(PATIENCE)
            return task.attempt

        tasks = {"free": {}, "holding": {"uses": {"lock": self.name}, "retry": RETRY}}
        run = self.start(client, tasks, dict.fromkeys(tasks, step))
        first = {task.task: task for task in (begun.get(timeout=PATIENCE), begun.get(timeout=PATIENCE))}
        proxy.cut()
        self.until_count("holders", 0)
        self.assertEqual((first["free"].held, first["holding"].error.code), (True, "LEASE_LOST"))
        proxy.heal()
        eventually(lambda: "resumed" in [event["type"] for event in run.describe()["history"]])
        proceed.set()
        self.assertEqual(self.output_of(run), {"free": 1, "holding": 2})

    def test_stopping_finishes_the_running_task_and_takes_no_other(self):
        client, began, proceed = self.connect(), threading.Event(), threading.Event()
        run = self.start(client, {"step": {}}, {"step": lambda _: began.set() or proceed.wait(PATIENCE)}, None, 1)
        began.wait(PATIENCE)
        later = client.start_run(self.name)
        stopping = Background(self.worker.stop)
        self.assertFalse(self.worker.wait(0.2))
        proceed.set()
        stopping.result()
        self.assertEqual(run.describe()["output"], {"step": True})
        client.work({"step": lambda task: task.attempt}, workflow=self.name)
        self.assertEqual(self.output_of(later), {"step": 1})

    def test_stopping_does_not_wait_for_an_outage_to_end(self):
        client, proxy = self.connect_by_proxy(ttl="1h", retry_for=1)
        worker = client.work({"step": print}, workflow=self.name)
        proxy.cut()
        Background(worker.stop).result()
        with self.raises("UNAVAILABLE"):
            client.work({"step": print}, workflow=self.name)

    def test_a_transaction_rolls_back_a_failed_attempt_and_repeats_a_failed_commit(self):
        calls = []

        def record(step, task):
            calls.append((step, task.attempt, task.prepared))
            if calls[-1] in (("prepare", 1, None), ("commit", 2, "ready")) and calls.count(calls[-1]) == 1:
                raise OSError
            return "ready"

        steps = [lambda task, step=step: record(step, task) for step in ("prepare", "commit", "rollback")]
        tasks = {"step": {"transactional": True, "retry": RETRY}}
        run = self.start(self.connect(), tasks, {"step": petrel.Transaction(*steps)})
        self.assertEqual(self.output_of(run), {"step": "ready"})
        expected = [("prepare", 1, None), ("rollback", 1, None), ("prepare", 2, None), *[("commit", 2, "ready")] * 2]
        self.assertCountEqual(calls, expected)

    def test_a_commit_that_only_returns_a_coroutine_is_not_confirmed(self):
        handler = petrel.Transaction(lambda _: 1, lambda _: asyncio.sleep(0), lambda _: None)
        run = self.start(self.connect(), {"step": {"transactional": True}}, {"step": handler})
        self.assertIn("returned a coroutine", str(self.errors.get(timeout=PATIENCE)))
        self.assertEqual(run.describe()["status"], "running")

    def test_a_handler_of_the_wrong_kind_is_refused(self):
        async def asynchronous(task):
            pass

        client = self.connect()
        with self.raises("INVALID", "petrel.aio"):
            client.work({"step": asynchronous})
        run = self.start(client, {"step": {"transactional": True}}, {"step": print})
        self.assertIn("petrel.Transaction", self.incident_of(run))
