"""Nodes that freeze, die or are replaced."""

import unittest

from support import Background, Cluster, ClusterCase

import petrel


class Failover(ClusterCase):
    nodes = 3

    def survive(self, client, fault):
        lock = client.lock(self.name)
        grant = lock.acquire()
        waiter = Background(lock.acquire)
        self.until_count("waiters", 1)
        with fault:
            client.lock("meanwhile").fire()
            self.assertFalse(grant.wait_lost(4.5))
            self.assertTrue(grant.release())
            self.assertGreater(waiter.result().fence, grant.fence)

    def test_a_frozen_leader_that_is_the_only_given_node(self):
        leader = self.cluster.leader()
        self.survive(self.connect(leader, ttl=4), self.cluster.frozen(leader))

    def test_connecting_passes_over_a_frozen_node(self):
        with self.cluster.frozen(self.cluster.endpoints[0]):
            self.assertTrue(self.connect().lock(self.name).acquire().held)

    def test_discovery_can_be_turned_off_and_an_outage_is_unavailable(self):
        node = self.cluster.endpoints[2]
        client = self.connect(node, discover=False, retry_for=2)
        with self.cluster.frozen(node), self.raises("UNAVAILABLE", f"{node}: no answer in time"):
            client.lock(self.name).acquire()


class DeadLeader(ClusterCase):
    nodes = 3

    def test_holders_and_waiters_outlast_it(self):
        leader = self.cluster.leader()
        Failover.survive(self, self.connect(leader, ttl=4), self.cluster.killed(leader))


class AnotherCluster(unittest.TestCase):
    def test_it_is_refused_on_the_same_port(self):
        first = Cluster()
        try:
            client = petrel.connect(first.endpoints, retry_for=1)
            self.addCleanup(client.close)
            client.lock("a").fire()
        finally:
            first.stop()
        self.addCleanup(Cluster(port=first.port).stop)
        with self.assertRaisesRegex(petrel.PetrelError, "UNAVAILABLE.*another cluster"):
            client.lock("a").acquire()
