"""The asyncio form: cancellation, blocked loops and many waiters."""

import asyncio
import functools
import random
import sys
import time
from unittest import mock

from support import PATIENCE, ClusterCase, eventually

import petrel
from petrel._clock import now


def with_client(**options):
    def decorate(test):
        async def run(self):
            async with petrel.aio.connect(self.cluster.endpoints, **options) as client:
                await asyncio.wait_for(test(self, client), 4 * PATIENCE)

        return functools.wraps(test)(lambda self: asyncio.run(run(self)))

    return decorate


class Asyncio(ClusterCase):
    def test_it_has_the_methods_of_the_blocking_form(self):
        for name in set(petrel.aio.__all__) - {"connect"}:
            forms = [{one for one in dir(getattr(form, name)) if one[0] != "_"} for form in (petrel, petrel.aio)]
            self.assertEqual(*forms)

    @with_client(ttl=2)
    async def test_a_blocked_loop_keeps_its_grant(self, client):
        async with client.lock(self.name).hold() as grant:
            time.sleep(3)
            self.assertTrue(grant.held)

    @with_client(ttl=2)
    async def test_a_block_is_cancelled_when_its_grant_is_lost(self, client):
        heard = asyncio.Queue()
        with self.raises("REVOKED"):
            async with client.lock(self.name).hold() as outer, client.lock("inner").hold():
                outer.on_lost(heard.put)
                self.cluster.revoke(self.lock, outer.fence)
                await asyncio.Event().wait()
        self.assertEqual((await heard.get()).code, "REVOKED")
        self.assertTrue(await outer.wait_lost())
        self.assertIsNotNone(await client.lock("inner").try_acquire())
        if sys.version_info >= (3, 11):
            self.assertEqual(asyncio.current_task().cancelling(), 0)

    @with_client(ttl="1h")
    async def test_a_task_that_is_cancelled_at_any_moment_leaves_nothing_held(self, client):
        lock, chance = client.lock(self.name), random.Random(1)

        async def hold():
            async with lock.hold():
                await asyncio.sleep(0.001)

        for _ in range(100):
            tasks = [asyncio.create_task(hold()) for _ in range(2)]
            await asyncio.sleep(0)
            # A blocking sleep lets the grant arrive while the task cannot yet take it.
            pause = chance.random() ** 3 * 0.03
            await asyncio.sleep(pause) if chance.random() < 0.5 else time.sleep(pause)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            grant = await lock.try_acquire()
            self.assertIsNotNone(grant)
            await grant.release()

    def test_a_request_that_is_cancelled_at_any_step_of_the_clients_loop_leaves_nothing_held(self):
        client = self.connect(ttl="1h")
        lock = client.lock(self.name)

        async def cancel_after(steps):
            job = lock._request({}).start()
            job._start()
            for _ in range(steps):
                await asyncio.sleep(0)
            job._abandon()

        for steps in range(12):
            self.assertTrue(lock.try_acquire().release())
            client._context.job(functools.partial(cancel_after, steps)).wait()
        self.assertTrue(lock.try_acquire().release())

    def test_a_connection_that_opens_as_its_call_is_cancelled_is_closed(self):
        context = self.connect()._context
        pool, node = context.sender.pool, context.nodes.current

        async def cancel_after(steps):
            pool.drop(node)
            taking = asyncio.create_task(pool.take(node, now() + PATIENCE))
            for _ in range(steps):
                await asyncio.sleep(0)
            if not taking.cancel():
                taking.result().close()
            await asyncio.wait([taking])
            return taking.cancelled()

        sockets = context.thread.loop._selector.get_map()
        steps = 0
        while context.job(functools.partial(cancel_after, steps)).wait():
            steps += 1
        # The loop keeps one socket, by which other threads wake it.
        eventually(lambda: len(sockets) == 1)

    @with_client(ttl=2)
    async def test_a_candidate_whose_term_is_lost_before_it_is_seen_campaigns_again(self, client):
        session = f"election/{self.name}"
        campaign = asyncio.create_task(client.election(self.name).campaign())
        await asyncio.sleep(0)
        (holder,) = eventually(lambda: self.cluster.session(session).get("holders"))
        self.cluster.revoke(session, holder["fence"])
        eventually(lambda: client._context._lease._recalls)
        term = await campaign
        self.assertTrue(term.held and term.fence > holder["fence"])

    @with_client(ttl="1h")
    async def test_requests_behind_many_releases_take_linear_work(self, client):
        permits, loop = client.semaphore(self.name, permits=10_000), client._context.thread.loop

        async def callbacks_for(count):
            grants = await asyncio.gather(*[permits.acquire() for _ in range(count)])
            with mock.patch.object(loop, "_call_soon", wraps=loop._call_soon) as scheduled:
                with self.cluster.frozen(self.cluster.endpoints[0]):
                    calls = asyncio.gather(*[one.release() for one in grants], *[permits.fire() for _ in grants])
                    await asyncio.sleep(0.2)
                await calls
            return scheduled.call_count / count

        self.assertLess(await callbacks_for(300), 1.5 * await callbacks_for(30))

    @with_client()
    async def test_a_rate_grant_that_waited_for_a_blocked_loop_is_replaced(self, client):
        acquiring = asyncio.create_task(client.rate(self.name, limit=1, per="10s").acquire())
        await asyncio.sleep(0)
        (holder,) = eventually(lambda: self.cluster.session(f"rate/{self.name}").get("holders"))
        time.sleep(0.9)
        self.assertGreater((await acquiring).fence, holder["fence"])

    @with_client(ttl="1h")
    async def test_a_task_that_is_cancelled_as_its_late_grant_is_replaced_leaves_nothing_held(self, client):
        both = client.all([client.lock(self.name), client.rate(self.name, limit=100, per="1s")])
        acquiring = asyncio.create_task(both.acquire())
        await asyncio.sleep(0)
        self.until_count("holders", 1)
        time.sleep(0.3)
        for _ in range(2):
            await asyncio.sleep(0)
        acquiring.cancel()
        await asyncio.wait([acquiring])
        self.assertTrue(acquiring.cancelled())
        self.until_count("holders", 0)

    @with_client(ttl=2)
    async def test_thousands_of_waiters_starve_no_renewal(self, client):
        permits, inside, peak = client.semaphore(self.name, permits=8), set(), 0

        async def work():
            nonlocal peak
            async with permits.hold() as grant:
                inside.add(grant)
                peak = max(peak, len(inside))
                await asyncio.sleep(0)
                inside.remove(grant)

        async with client.lock(self.name).hold():
            gate = await permits.acquire(count=8)
            waiters = asyncio.gather(*[work() for _ in range(2000)])
            path = f"/v1/sessions/semaphore%2F{self.name}?lists=false"
            await asyncio.to_thread(eventually, lambda: self.cluster.http("GET", path)["counts"]["waiters"] == 2000)
            await gate.release()
            await waiters
        self.assertLessEqual(peak, 8)

    @with_client()
    async def test_more_queues_than_connections_take_turns_and_time_out(self, client):
        locks = [client.lock(f"{self.name}-{at}") for at in range(400)]
        grants = await asyncio.gather(*[lock.acquire() for lock in locks])
        waiters = [asyncio.create_task(lock.acquire()) for lock in locks]
        # A timeout allows only two more seconds for answers, so the timed calls must not wait behind 400 others.
        await asyncio.sleep(0)
        self.until_count("waiters", 1, f"lock/{self.name}-399")
        timeouts = await asyncio.gather(*[lock.acquire(timeout=1) for lock in locks[::40]], return_exceptions=True)
        self.assertEqual({error.code for error in timeouts}, {"TIMEOUT"})
        await grants[-1].release()
        self.assertGreater((await waiters[-1]).fence, grants[-1].fence)
        self.assertFalse(any(waiter.done() for waiter in waiters[:-1]))
        for waiter in waiters:
            waiter.cancel()

    @with_client(ttl=2)
    async def test_handlers_run_in_the_loop_and_are_cancelled_when_recalled(self, client):
        loop, began, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def step(task):
            self.assertIs(asyncio.get_running_loop(), loop)
            await task.save_progress(1)
            if task.input["hangs"]:
                began.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    cancelled.set()
            return "ok"

        await client.deploy_workflow({"workflow": "steps", "tasks": {"step": {}}})
        async with client.work({"step": step}):
            run = await client.start_run("steps", input={"hangs": False})
            self.assertEqual((await run.result()).output, {"step": "ok"})
            run = await client.start_run("steps", input={"hangs": True})
            await began.wait()
            await run.cancel()
            await cancelled.wait()

    @with_client()
    async def test_a_group_instance(self, client):
        states = asyncio.Queue()

        async def handle(delivery):
            await states.put(delivery.state)
            return delivery.state + delivery.message.body

        await client.create_group({"group": "sums", "topics": ["numbers"]})
        instance = await client.join_group("sums", handle=handle, initial=1)
        for number in (2, 3):
            await client.publish("numbers", number)
        self.assertEqual([await states.get(), await states.get()], [1, 3])
        await instance.leave()
        self.assertTrue(await instance.wait())
        self.assertEqual(self.cluster.http("GET", "/v1/groups/sums")["slots"][0]["state"], 6)
