"""What the client does when answers are lost, late or out of order."""

import asyncio
import functools
import json
import sys
import threading
import time
import unittest
from unittest import mock

from support import PATIENCE, Background, ClusterCase, eventually, lose_answer

from petrel._clock import now

ASK = r"POST /v1/requests$"
POLL = r"GET /v1/requests/current"


def refusal(status, code):
    return lambda _: (status, {}, json.dumps({"error": {"code": code, "message": "refused"}}).encode())


def delayed_by(seconds):
    def rule(exchange):
        answer = exchange.forward()
        time.sleep(seconds)
        return answer

    return rule


class Suspension:
    """Moves on the one clock of Linux that counts the time for which the machine was suspended."""

    def __init__(self, test):
        self.seconds, read = 0, time.clock_gettime
        patch = mock.patch("time.clock_gettime", lambda one: read(one) + self.seconds * (one == time.CLOCK_BOOTTIME))
        patch.start()
        test.addCleanup(patch.stop)


on_linux = unittest.skipUnless(sys.platform == "linux", "it needs CLOCK_BOOTTIME")


class Calls(ClusterCase):
    def test_a_call_whose_answer_is_lost_takes_effect_once(self):
        client, proxy = self.connect_by_proxy()
        for pattern in ("POST /v1/leases$", ASK, "/finish"):
            proxy.on(pattern, lose_answer, times=2)
        with client.semaphore(self.name, permits=5).hold():
            self.assertEqual(self.cluster.count(f"semaphore/{self.name}", "holders"), 1)
        (key,) = {exchange.headers["Idempotency-Key"] for exchange in proxy.seen(ASK)}
        self.assertEqual((len(proxy.seen(ASK)), len(key)), (3, 32))

    def test_only_a_key_that_was_sent_once_is_given_up(self):
        client, proxy = self.connect_by_proxy()
        proxy.on(ASK, lose_answer, times=1)
        for _ in range(2):
            client.lock(self.name).acquire().release()
        calls = proxy.seen(f"{ASK}|/finish")
        keys = [call.headers["Idempotency-Key"] for call in calls]
        self.assertEqual([call.headers.get("Idempotency-Done") for call in calls], [None] * 3 + keys[2:4])

    def test_unavailable_means_not_applied_and_anything_else_is_unknown(self):
        client, proxy = self.connect_by_proxy(retry_for=0.5)
        for code, rules in [
            ("UNAVAILABLE", [refusal(503, "UNAVAILABLE")]),
            ("LIMIT", [refusal(429, "LIMIT")]),
            ("OUTCOME_UNKNOWN", [refusal(503, "OUTCOME_UNKNOWN")]),
            ("OUTCOME_UNKNOWN", [lambda _: (502, {}, b"<html>")]),
            ("OUTCOME_UNKNOWN", [refusal(503, "UNAVAILABLE"), lose_answer]),
            ("OUTCOME_UNKNOWN", [refusal(429, "LIMIT"), lose_answer]),
        ]:
            proxy.on("/pause", rules[0])
            proxy.on("/pause", rules[-1], times=1)
            with self.subTest(code), self.raises(code):
                client.rate(self.name).pause(1)

    def test_a_gateways_error_in_the_shape_of_a_nodes_settles_nothing(self):
        client, proxy = self.connect_by_proxy(ttl="1h")
        proxy.on(ASK, lambda exchange: exchange.forward() and refusal(504, "GatewayTimeout")(exchange), times=1)
        proxy.on("/finish", refusal(502, 502), times=1)
        self.assertTrue(client.lock(self.name).acquire().release())
        self.assertEqual(self.cluster.count(self.lock, "holders"), 0)

    @on_linux
    def test_a_call_is_not_repeated_if_its_receipt_may_have_expired_during_a_suspension(self):
        suspension = Suspension(self)
        client, proxy = self.connect_by_proxy(retry_for="1h")
        proxy.on("/topics/", lambda _: setattr(suspension, "seconds", 600), times=1)
        with self.raises("OUTCOME_UNKNOWN"):
            client.publish("a", 1, optional=True)
        self.assertEqual(len(proxy.seen("/topics/")), 1)

    def test_results_that_find_no_room_hold_up_no_other_result_and_no_release(self):
        client, proxy = self.connect_by_proxy(ttl="1h")
        proxy.on("/done", lambda one: refusal(429, "LIMIT")(one) if b"large" in one.body else one.forward())
        client.deploy_workflow({"workflow": "sizes", "tasks": {"echo": {}}})
        client.work({"echo": lambda task: task.input}, concurrency=64)
        refused = [client.start_run("sizes", input="large") for _ in range(40)]
        eventually(lambda: len({exchange.path for exchange in proxy.seen("/done")}) >= 32)
        self.assertTrue(client.lock(self.name).acquire().release())
        self.assertEqual(client.start_run("sizes", input="small").result(timeout=PATIENCE).status, "done")
        proxy.heal()
        self.assertEqual({run.result(timeout=PATIENCE).status for run in refused}, {"done"})

    def test_a_consumer_that_fails_gives_up_its_place(self):
        client, proxy = self.connect_by_proxy(ttl="1h")
        client.create_group({"group": "places", "topics": ["places"]})
        client.deploy_workflow({"workflow": "places", "tasks": {"step": {}}})
        quiet = {"on_error": lambda _: None}
        consumers = [client.join_group("places", handle=print, **quiet), client.work({"step": print}, **quiet)]
        proxy.on("/receive", refusal(403, "FORBIDDEN"))
        for consumer in consumers:
            with self.raises("FORBIDDEN"):
                consumer.wait(PATIENCE)
        self.assertEqual(self.cluster.http("GET", "/v1/groups/places")["instances"], [])
        run = client.start_run("places")
        self.connect().work({"step": lambda task: task.attempt})
        self.assertEqual(run.result(timeout=PATIENCE).output, {"step": 1})

    def test_a_request_in_doubt_leaves_no_grant_behind(self):
        client, proxy = self.connect_by_proxy(ttl="1h", retry_for=1)
        proxy.on(ASK, lose_answer)
        with self.raises("OUTCOME_UNKNOWN"):
            client.lock(self.name).acquire()
        self.assertEqual(self.cluster.count(self.lock, "holders"), 1)
        proxy.heal()
        self.until_count("holders", 0)

    def test_a_take_over_in_doubt_is_kept_for_its_owner(self):
        fence = self.connect().lock(self.name).acquire(owner="me").fence
        client, proxy = self.connect_by_proxy(ttl="1h", retry_for=1)
        proxy.on(ASK, lose_answer)
        with self.raises("OUTCOME_UNKNOWN"):
            client.lock(self.name).acquire(owner="me")
        proxy.heal()
        self.assertEqual(client.lock(self.name).acquire(owner="me").fence, fence)

    def test_a_kept_take_over_survives_a_cancellation_at_any_step(self):
        fence = self.connect().lock(self.name).acquire(owner="me").fence
        client, proxy = self.connect_by_proxy(ttl="1h", retry_for=1)
        lock, context = client.lock(self.name), client._context
        proxy.on(ASK, lose_answer)
        with self.raises("OUTCOME_UNKNOWN"):
            lock.acquire(owner="me")
        proxy.heal()
        eventually(lambda: context.unclaimed)

        async def cancel_after(steps):
            job = lock._request({"owner": "me"}).start()
            job._start()
            for step in range(20):
                await asyncio.sleep(0)
                if step == steps:
                    job._abandon()

        for steps in range(10):
            context.job(functools.partial(cancel_after, steps)).wait()
        self.assertEqual(lock.acquire(owner="me", timeout=1).fence, fence)

    def test_a_release_is_still_sent_after_its_caller_has_given_up(self):
        client, proxy = self.connect_by_proxy(ttl="1h", retry_for=0.5)
        grant = client.lock(self.name).acquire()
        proxy.cut()
        with self.raises("OUTCOME_UNKNOWN"):
            grant.release()
        self.assertEqual(self.cluster.count(self.lock, "holders"), 1)
        proxy.heal()
        self.until_count("holders", 0)


class Leases(ClusterCase):
    def test_the_deadline_counts_from_the_send(self):
        client, proxy = self.connect_by_proxy(ttl=4)
        arrivals = []

        def answer_late_and_cut(exchange):
            arrivals.append(now())
            proxy.cut()
            return delayed_by(1)(exchange)

        grant = client.lock(self.name).acquire()
        lease = client._context._lease
        first_deadline = lease.deadline
        proxy.on("/renew", answer_late_and_cut, times=1)
        self.assertTrue(grant.wait_lost(PATIENCE))
        self.assertTrue(first_deadline < lease.deadline <= arrivals[0] + 3.6)

    @on_linux
    def test_the_time_of_a_suspension_counts_against_the_lease(self):
        suspension = Suspension(self)
        asked, told = self.connect(ttl="1h").lock(self.name).acquire(), threading.Event()
        self.connect(ttl="1h").lock("told").acquire().on_lost(lambda _: told.set())
        suspension.seconds = 3600
        self.assertFalse(asked.held)
        self.assertTrue(told.wait(PATIENCE))

    def test_renewals_go_on_while_no_name_can_be_looked_up(self):
        client = self.connect(f"localhost:{self.cluster.port}", ttl=2, discover=False)
        with mock.patch("socket.getaddrinfo", side_effect=OSError), client.lock(self.name).hold() as grant:
            self.assertFalse(grant.wait_lost(2.5))

    def test_a_holder_knows_of_its_loss_before_the_next_one_is_granted_and_then_gets_a_new_lease(self):
        client, proxy = self.connect_by_proxy(ttl=2)
        lock = client.lock(self.name)
        with self.raises("LEASE_LOST"), lock.hold() as grant:
            waiter = Background(lock.acquire)
            eventually(lambda: proxy.seen(POLL))
            proxy.cut()
            with self.connect().lock(self.name).hold():
                self.assertFalse(grant.held)
        with self.raises("LEASE_LOST"):
            waiter.result()
        proxy.heal()
        self.assertGreater(lock.acquire().fence, grant.fence)

    def test_a_lease_that_the_cluster_has_ended_is_replaced_within_the_call(self):
        client, proxy = self.connect_by_proxy(ttl="1h")
        grant = client.lock(self.name).acquire()
        secret = json.loads(proxy.seen(ASK)[0].body)["lease"]
        self.cluster.http("DELETE", "/v1/leases/current", headers={"Petrel-Secret": secret})
        self.assertTrue(client.lock(self.name).acquire().held)
        self.assertEqual(grant.error.code, "LEASE_LOST")

    def test_a_candidate_campaigns_again_under_a_new_lease(self):
        leader = self.connect().election(self.name).campaign()
        client, proxy = self.connect_by_proxy(ttl=2)
        candidate = Background(client.election(self.name).campaign)
        self.until_count("waiters", 1, f"election/{self.name}")
        proxy.cut()
        self.until_count("waiters", 0, f"election/{self.name}")
        proxy.heal()
        leader.release()
        self.assertTrue(candidate.result().held)

    def test_a_recall_that_arrives_before_its_grant_is_not_missed(self):
        holder = self.connect().lock(self.name).acquire()
        client, proxy = self.connect_by_proxy(ttl=2)

        def hold_back_until_recalled(exchange):
            answer = exchange.forward()
            if fence := json.loads(answer[2]).get("fence"):
                self.cluster.revoke(self.lock, fence)
                eventually(lambda: client._context._lease._recalls)
            return answer

        proxy.on(POLL, hold_back_until_recalled)
        waiter = Background(client.lock(self.name).acquire)
        eventually(lambda: proxy.seen(POLL))
        holder.release()
        with self.raises("REVOKED"):
            waiter.result()
        eventually(lambda: proxy.seen("DELETE /v1/requests"))

    def test_every_page_of_recalls_is_read(self):
        client, proxy = self.connect_by_proxy(ttl=2)

        def one_per_page(exchange):
            exchange.path += "&limit=1"
            return exchange.forward()

        proxy.on("/recalls", one_per_page)
        grants = [client.semaphore(self.name, permits=4).acquire() for _ in range(4)]
        for grant in grants[1:]:
            self.cluster.revoke(f"semaphore/{self.name}", grant.fence)
        eventually(lambda: not any(grant.held for grant in grants[1:]))
        self.assertEqual([grant.error and grant.error.code for grant in grants], [None] + ["REVOKED"] * 3)

    def test_a_renewal_whose_recalls_cannot_be_read_extends_nothing(self):
        client, proxy = self.connect_by_proxy(ttl=2)
        grant = client.lock(self.name).acquire()
        proxy.on("/recalls", lambda _: None)
        self.cluster.revoke(self.lock, grant.fence)
        self.connect().lock(self.name).acquire(timeout=PATIENCE)
        self.assertFalse(grant.held)


class LateGrants(ClusterCase):
    def fences_of(self, proxy):
        return [json.loads(exchange.body)["fence"] for exchange in proxy.seen("/refresh")]

    def test_a_grant_that_the_node_calls_late_is_refreshed(self):
        client, proxy = self.connect_by_proxy()

        def call_it_late(exchange):
            status, headers, body = exchange.forward()
            return status, headers, json.dumps({**json.loads(body), "late": True}).encode()

        proxy.on(ASK, call_it_late)
        grant = client.rate(self.name, limit=1, per="1h").acquire(timeout=PATIENCE)
        (late,) = self.fences_of(proxy)
        self.assertGreater(grant.fence, late)
        self.assertTrue(grant.release())

    def test_a_grant_that_is_delayed_on_its_way_is_refreshed_and_a_prompt_one_is_not(self):
        client, proxy = self.connect_by_proxy()
        client.rate("prompt", limit=1, per="1h").acquire()
        self.assertEqual(self.fences_of(proxy), [])
        proxy.on(ASK, delayed_by(0.5))
        grant = client.rate(self.name, limit=1, per="5s").acquire()
        self.assertGreater(grant.fence, self.fences_of(proxy)[0])

    def test_a_delayed_grant_from_a_poll_is_refreshed_whatever_the_leaders_calendar_says(self):
        client, proxy = self.connect_by_proxy()

        def delay_grant(exchange):
            status, headers, body = exchange.forward()
            if status == 200:
                time.sleep(0.3)
                body = json.dumps({**json.loads(body), "waitedMs": 79_203_596, "late": False}).encode()
            return status, headers, body

        rate = client.rate(self.name, limit=1, per="2s")
        rate.fire()
        proxy.on(POLL, delay_grant)
        grant = rate.acquire()
        self.assertGreater(grant.fence, self.fences_of(proxy)[0])
        self.assertTrue(0 < grant.waited < PATIENCE)

    def test_a_late_fire_spends_its_rates_again_but_runs_its_action_once(self):
        client, proxy = self.connect_by_proxy()
        protocol = {"protocol": "p", "places": {"items": 5}, "actions": {"use": {"take": "items"}}}
        client.create_session(self.name, protocol, force=True)
        rate = client.rate(self.name, limit=2, per="8s")
        proxy.on(ASK, delayed_by(0.8), times=1)
        client.all([rate, client.action(self.name, "use")]).fire()
        self.assertEqual(self.cluster.session(self.name)["marking"], {"items": 4})
        self.assertIsNone(rate.try_acquire())

    def test_a_slow_network_does_not_keep_a_request_from_being_granted(self):
        client, proxy = self.connect_by_proxy()
        proxy.on("/v1/requests", delayed_by(0.03))
        self.assertTrue(client.rate(self.name, limit=100, per="100ms").acquire(timeout=PATIENCE).held)
