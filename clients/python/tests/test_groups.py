"""Publishing, and the instances of groups."""

import queue
import threading

from support import PATIENCE, Background, ClusterCase, eventually, lose_answer


class Groups(ClusterCase):
    def create(self, client, **settings):
        client.create_group({"group": self.name, "topics": [f"{self.name}.>"], "backoff": "1ms", **settings})
        self.topic = f"{self.name}.ü/?"

    def view(self):
        return self.cluster.http("GET", f"/v1/groups/{self.name}")

    def until_state(self, state):
        eventually(lambda: self.view()["slots"][0]["state"] == state)

    def test_bodies_arrive_unchanged_and_are_emitted(self):
        client, bodies = self.connect(), queue.Queue()
        self.create(client)

        def handle(delivery):
            if delivery.message.topic == self.topic:
                delivery.emit(f"{self.name}.again", delivery.message.body)
            else:
                bodies.put(delivery.message.body)

        client.join_group(self.name, handle=handle)
        for body in (None, 0, "\ud83d ü", {"a": [1.5, 2**53 - 1, 1e300]}, b"", bytes(range(256)) * 1000):
            client.publish(self.topic, body)
            self.assertEqual(bodies.get(timeout=PATIENCE), body)

    def test_values_that_would_not_survive_are_refused(self):
        client, circle = self.connect(), []
        circle.append(circle)
        for pattern, body in [
            (r"nan at \['a'\]\[1\]", {"a": [1, float("nan")]}),
            ("beyond 2", 2**53),
            ("key of type int", {1: "a"}),
            ("type set", [set()]),
            ("type bytes", {"a": b""}),
            ("circular", circle),
        ]:
            with self.subTest(pattern), self.raises("INVALID", pattern):
                client.publish("a", body, optional=True)
        with self.raises("LIMIT", "larger"):
            client.publish("a", "x" * 2**21, optional=True)
        with self.raises("NOT_FOUND"):
            client.publish("a", 1)
        client.publish("a", 1, optional=True)

    def test_publishing_waits_for_room(self):
        client = self.connect()
        self.create(client, maxPending=1)
        client.publish(self.topic, 1)
        with self.raises("TIMEOUT"):
            client.publish(self.topic, 10, timeout=0.2)
        waiting = Background(client.publish, self.topic, 100)
        client.join_group(self.name, handle=lambda one: one.state + one.message.body, initial=0)
        waiting.result()
        self.until_state(101)

    def test_a_publisher_goes_on_waiting_for_room_after_a_lost_answer(self):
        client, proxy = self.connect_by_proxy(retry_for=3)
        self.create(client, maxPending=1)
        client.publish(self.topic, 1)
        proxy.on("/topics/", lose_answer, times=1)
        waiting = Background(client.publish, self.topic, 10)
        eventually(lambda: len(proxy.seen("wait=2000")) > 1 or not waiting.is_alive())
        self.connect().join_group(self.name, handle=lambda one: one.state + one.message.body, initial=0)
        waiting.result()
        self.until_state(11)

    def test_each_message_counts_once_although_answers_are_lost(self):
        client, proxy = self.connect_by_proxy()
        self.create(client)
        for pattern in ("/topics/", "/instances$", "/receive", "/commit"):
            proxy.on(pattern, lose_answer, times=2)
        client.join_group(self.name, handle=lambda one: one.state.append(one.message.body), initial=[])
        for number in range(3):
            client.publish(self.topic, number)
        self.until_state([0, 1, 2])
        self.assertEqual(len(self.view()["instances"]), 1)

    def test_a_message_that_fails_is_tried_again_and_parked(self):
        client, errors = self.connect(), queue.Queue()
        self.create(client, attempts=2)
        client.join_group(self.name, handle=lambda one: {1} if one.attempt == 1 else 1 / 0, on_error=errors.put)
        client.publish(self.topic, 1)
        (parked,) = eventually(lambda: self.cluster.http("GET", f"/v1/groups/{self.name}/parked"))
        self.assertEqual(parked["cause"], "ZeroDivisionError: division by zero")
        self.assertIn("type set", str(errors.get(timeout=PATIENCE)))

    def test_leaving_finishes_the_message_and_a_hot_standby_takes_over(self):
        client, began, proceed, seen = self.connect(), threading.Event(), threading.Event(), queue.Queue()
        self.create(client, standby={"secondary": "hot"})
        first = client.join_group(self.name, handle=lambda _: began.set() or (proceed.wait() and "first"))
        second = client.join_group(self.name, handle=lambda one: seen.put((one.role, one.fence > 0, one.state)))
        self.assertEqual((first.role, first.slot, second.role), ("primary", 0, "secondary"))
        client.publish(self.topic, 1)
        began.wait(PATIENCE)
        leaving = Background(first.leave)
        eventually(lambda: first._consumer.stopping.reason)
        proceed.set()
        leaving.result()
        self.assertEqual(seen.get(timeout=PATIENCE), ("secondary", False, None))
        client.publish(self.topic, 2)
        self.assertEqual(seen.get(timeout=PATIENCE), ("primary", True, "first"))

    def test_a_handler_that_times_out_is_told(self):
        client = self.connect()
        self.create(client, timeout="300ms")
        client.join_group(self.name, handle=lambda one: one.attempt if one.attempt > 1 else one.wait_lost())
        client.publish(self.topic, 1)
        self.until_state(2)

    def test_an_instance_comes_back_under_a_new_lease(self):
        client, proxy = self.connect_by_proxy(ttl=2)
        self.create(client)
        instance = client.join_group(self.name, handle=lambda one: one.message.body)
        proxy.cut()
        eventually(lambda: not self.view()["instances"])
        self.assertIsNone(instance.slot)
        proxy.heal()
        client.publish(self.topic, "back")
        self.until_state("back")

    def test_an_instance_ends_with_its_group(self):
        client = self.connect()
        with self.raises("NOT_FOUND"):
            client.join_group(self.name, handle=print)
        self.create(client)
        instance = client.join_group(self.name, handle=print, on_error=lambda _: None)
        self.cluster.http("DELETE", f"/v1/groups/{self.name}?force=true")
        with self.raises("CLOSED"):
            instance.wait(PATIENCE)
