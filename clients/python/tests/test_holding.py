"""The blocking form's locks and other holdables, on a healthy cluster."""

import asyncio
import socket
import time
from datetime import timedelta

from support import PATIENCE, Background, ClusterCase, FalsyError, eventually

PROTOCOL = {
    "protocol": "stock",
    "places": {"items": 5, "sold": 0},
    "actions": {"sell": {"take": "items", "give": "sold"}},
}


class Holding(ClusterCase):
    def test_threads_that_share_a_client_exclude_each_other(self):
        lock, inside, fences = self.connect().lock(self.name), [], []

        def work():
            for _ in range(5):
                with lock.hold() as grant:
                    inside.append(grant)
                    time.sleep(0.001)
                    self.assertEqual(inside, [grant])
                    fences.append(inside.pop().fence)

        for thread in [Background(work) for _ in range(20)]:
            thread.result()
        self.assertEqual(fences, sorted(set(fences)))
        self.assertEqual(len(fences), 100)

    def test_a_blocked_request_tries_or_times_out(self):
        lock = self.connect().lock(self.name)
        grant = lock.acquire(label="first")
        self.assertIsNone(lock.try_acquire())
        for timeout in (0, 0.05, "50ms", timedelta(milliseconds=50)):
            with self.raises("TIMEOUT", "not granted within (0|50) ms"):
                lock.acquire(timeout=timeout)
        self.assertEqual(self.cluster.count(self.lock, "waiters"), 0)
        self.assertEqual((grant.release(), grant.abort(), grant.held, grant.error), (True, True, False, None))
        self.assertFalse(grant.wait_lost())
        with self.raises("CLOSED", "released"):
            grant.check()
        self.assertTrue(lock.acquire(timeout=0).held)

    def test_a_block_finishes_its_action_and_an_exception_aborts_it(self):
        client = self.connect()
        client.create_session(self.name, PROTOCOL, force=True)
        sell = client.action(self.name, "sell")
        with sell.hold():
            pass
        for error in (KeyError, FalsyError):
            with self.assertRaises(error), sell.hold():
                raise error
        self.assertGreater(sell.fire().fence, 0)
        self.assertEqual(self.cluster.session(self.name)["marking"], {"items": 3, "sold": 2})

    def test_semaphores_rw_locks_and_all(self):
        client = self.connect()
        permits, sides = client.semaphore(self.name, permits=3), client.rw_lock(self.name)
        with permits.hold(count=2), sides.read.hold(), sides.read.hold():
            self.assertIsNone(permits.try_acquire(count=2))
            self.assertIsNone(client.all([permits, sides.write]).try_acquire())
            self.assertTrue(permits.try_acquire().release())
        with client.all([permits, sides.write]).hold():
            self.assertIsNone(sides.read.try_acquire())

    def test_a_barrier_opens_for_its_parties(self):
        barrier = self.connect().barrier(self.name, parties=2)
        with self.raises("TIMEOUT"):
            barrier.wait(timeout=0.05)
        first = Background(barrier.wait)
        self.assertNotEqual(barrier.wait().fence, first.result().fence)

    def test_an_election_reports_its_leader(self):
        election = self.connect(name="candidate").election("a/b?c #ü%")
        self.assertIsNone(election.leader())
        with election.campaign(value={"port": 1}) as grant:
            leader = election.leader()
            self.assertEqual((leader.value, leader.fence, leader.client), ({"port": 1}, grant.fence, "candidate"))
        self.assertIsNone(election.leader())

    def test_a_rate_is_spent_charged_and_paused(self):
        rate = self.connect().rate("a/b c", limit=10, per="1h", cost=6)
        with rate.hold() as grant:
            self.assertIsNone(rate.try_acquire())
            with self.raises("INVALID", "other"):
                grant.charge("other", 1)
            grant.charge("a/b c", 4)
        rate.pause("1h")
        self.assertIsNone(rate.try_acquire())
        rate.resume()
        rate.fire(timeout=5)
        self.assertIsNone(rate.try_acquire())

    def test_priority_and_supersede(self):
        lock = self.connect().lock(self.name)
        grant = lock.acquire()
        replaced = Background(lock.acquire, supersede="k", fair={"key": "a", "weight": 2})
        self.until_count("waiters", 1)
        low = Background(lambda: lock.fire(supersede="k").fence)
        with self.raises("SUPERSEDED"):
            replaced.result()
        high = Background(lambda: lock.fire(priority=1).fence)
        self.until_count("waiters", 2)
        grant.release()
        self.assertLess(high.result(), low.result())

    def test_an_owned_grant_outlives_its_client(self):
        with self.connect() as client:
            fence = client.lock(self.name).acquire(owner="me").fence
        self.assertEqual(self.connect().lock(self.name).acquire(owner="me").fence, fence)

    def test_closing_ends_grants_waits_and_later_calls(self):
        client = self.connect(ttl="1h")
        grant = client.lock(self.name).acquire()
        waiter = Background(client.lock(self.name).acquire)
        self.until_count("waiters", 1)
        client.close()
        self.assertEqual((grant.held, grant.error.code, grant.release()), (False, "CLOSED", False))
        for call in (waiter.result, client.lock(self.name).acquire, lambda: client.publish("a", 1)):
            with self.raises("CLOSED"):
                call()
        self.assertEqual(self.cluster.count(self.lock, "holders"), 0)

    def test_closing_tells_an_open_block_and_keeps_its_lock_until_it_ends(self):
        client, rival = self.connect(ttl=2), self.connect().lock(self.name)
        with self.raises("CLOSED"), client.lock(self.name).hold() as grant, client.lock("owned").hold(owner="me"):
            client.close()
            self.assertFalse(grant.held)
            with self.raises("TIMEOUT"):
                rival.acquire(timeout=2.5)
        client._context.thread.thread.join(PATIENCE)
        self.assertTrue(rival.try_acquire().release())
        self.assertEqual(self.cluster.count("lock/owned", "holders"), 1)

    def test_a_block_does_not_begin_under_a_lost_grant(self):
        grant = self.connect(ttl=2).lock(self.name).acquire()
        self.cluster.revoke(self.lock, grant.fence)
        grant.wait_lost(PATIENCE)
        with self.raises("REVOKED"), grant:
            self.fail("the block has begun")

    def test_a_busy_thread_keeps_its_grant(self):
        with self.connect(ttl=2).lock(self.name).hold() as grant:
            until = time.monotonic() + 3
            while time.monotonic() < until:
                grant.check()

    def test_calls_share_a_connection_without_nagle(self):
        client, proxy = self.connect_by_proxy(ttl="1h")
        for _ in range(10):
            client.lock(self.name).acquire().release()
        self.assertEqual(proxy.connections, 1)
        ((connection,),) = client._context.sender.pool._idle.values()
        self.assertTrue(connection.writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    def test_a_revoked_grant_is_reported_and_raises_at_the_end_of_its_block(self):
        lock, heard = self.connect(ttl=2).lock(self.name), []
        with self.raises("REVOKED"), lock.hold() as grant:
            grant.on_lost(heard.append)
            self.assertFalse(grant.wait_lost(0.01))
            self.cluster.revoke(self.lock, grant.fence)
            self.assertTrue(grant.wait_lost(30))
        self.assertEqual(eventually(lambda: heard)[0].code, "REVOKED")
        self.assertIsNotNone(lock.try_acquire())

    def test_work_that_finishes_before_it_hears_of_a_revocation_counts_as_finished(self):
        client = self.connect(ttl="1h")
        client.create_session(self.name, PROTOCOL, force=True)
        with client.action(self.name, "sell").hold() as grant:
            self.cluster.revoke(self.name, grant.fence)
        self.assertEqual(self.cluster.session(self.name)["marking"], {"items": 4, "sold": 1})

    def test_a_loss_that_only_the_release_learns_of_raises_too(self):
        client = self.connect(ttl="1h")
        with self.raises("LEASE_LOST"), client.lock(self.name).hold():
            self.cluster.http("DELETE", "/v1/leases/current", headers={"Petrel-Secret": client._context._lease.id})

    def test_bad_arguments_are_refused(self):
        client = self.connect()
        lock = client.lock(self.name)
        for pattern, call in {
            "lock: expected a name": lambda: client.lock(""),
            "timeout: expected seconds": lambda: lock.acquire(timeout="5"),
            "only a semaphore": lambda: lock.acquire(count=2),
            "of this client": lambda: client.all([self.connect().lock("other")]),
            "on_lost: expected a plain function": lambda: lock.acquire().on_lost(asyncio.Queue().put),
            "permits": lambda: client.semaphore("s", permits=0).acquire(),
            "surrogate": lambda: client.get_run("\ud83d"),
        }.items():
            with self.subTest(pattern), self.raises("INVALID", pattern):
                call()
        with self.assertRaisesRegex(TypeError, "no option timout"):
            lock.acquire(timout=1)
