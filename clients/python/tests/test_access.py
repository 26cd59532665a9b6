"""TLS, tokens, the environment, and the options of `connect`."""

import os
import pickle
import subprocess
import traceback
from unittest import mock

from support import PATIENCE, PETREL, ClusterCase, free_ports

import petrel


class Access(ClusterCase):
    secure = True

    def setUp(self):
        super().setUp()
        self.files = {"PETREL_CA": f"{self.cluster.dir}/ca.crt", "PETREL_TOKEN_FILE": f"{self.cluster.dir}/admin.token"}
        self.tls = {"ca": (self.cluster.dir / "ca.crt").read_text()}
        self.token = (self.cluster.dir / "admin.token").read_text().strip()

    def petrel(self, *arguments):
        environment = {**os.environ, **self.files, "PETREL_ENDPOINTS": self.cluster.endpoints[0]}
        return subprocess.run([*PETREL, *arguments], env=environment, check=True, capture_output=True, text=True).stdout

    def test_a_client_is_told_what_it_lacks(self):
        with self.raises("UNAVAILABLE", "PETREL_CA"):
            self.connect(token=self.token, retry_for=1)
        for options in ({"tls": True}, {"endpoints": f"https://{self.cluster.endpoints[0]}", "tls": False}):
            with self.raises("UNAVAILABLE", "its certificate is refused.*PETREL_CA"):
                self.connect(token=self.token, retry_for=1, **options)
        for token in (None, f"{self.token}0"):
            with self.raises("FORBIDDEN"):
                self.connect(tls=self.tls, token=token)

    def test_the_environment_gives_everything_but_a_proxy(self):
        nowhere = f"http://127.0.0.1:{free_ports(1)}"
        environment = {
            **self.files,
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy", "http_proxy", "ALL_PROXY"), nowhere),
            "PETREL_ENDPOINTS": f"localhost:{self.cluster.port}",
            "PETREL_CLIENT_NAME": "from-the-environment",
        }
        with mock.patch.dict(os.environ, environment), petrel.connect(ttl=2) as client:
            election = client.election(self.name)
            self.assertFalse(election.campaign().wait_lost(2.5))
            self.assertEqual(election.leader().client, "from-the-environment")

    def test_a_token_is_held_to_its_scope_and_its_revocation_ends_its_grants(self):
        client = self.connect(tls=self.tls, token=self.petrel("token", "create", "shop", "--prefix", "shop-"), ttl=2)
        with self.raises("FORBIDDEN"):
            client.lock("bank").acquire()
        grant = client.lock("shop-1").acquire()
        self.petrel("token", "revoke", "shop")
        self.assertTrue(grant.wait_lost(PATIENCE))
        self.assertEqual(grant.error.code, "FORBIDDEN")

    def test_no_secret_is_in_a_repr_or_an_error(self):
        client = self.connect(tls=self.tls, token=self.token)
        worker = client.work({"task": print})
        grant = client.lock(self.name).acquire()
        shown = [repr(one) + repr(vars(one)) for one in (client, grant, worker, client.lock("a"))]
        for options, environment in [
            ({"token": f"{self.token}\r\nX: y"}, {}),
            ({"token": f"{self.token}0", "tls": self.tls}, {}),
            ({}, {"PETREL_TOKEN_FILE": self.token}),
        ]:
            with mock.patch.dict(os.environ, environment):
                try:
                    self.connect(**options)
                except petrel.PetrelError as error:
                    shown += [*traceback.format_exception(error), repr(error.__context__)]
                    self.assertEqual(pickle.loads(pickle.dumps(error)).code, error.code)
                else:
                    self.fail("the client connected")
        for secret in (self.token, client._context._lease.id.split("-")[1]):
            self.assertNotIn(secret, "".join(shown))

    def test_bad_options_are_refused(self):
        for pattern, options in [
            ("host:port", {"endpoints": "localhost"}),
            ("host:port", {"endpoints": "127.0.0.1:70000"}),
            ("empty", {"endpoints": " , "}),
            ("1s to 24h", {"ttl": 0.5}),
            ("ttl: expected seconds", {"ttl": float("nan")}),
            ("above zero", {"retry_for": 0}),
            ("PEM", {"tls": {"ca": "ca.crt"}}),
            ("tls: expected", {"tls": "ca.crt"}),
            ("empty", {"token": ""}),
        ]:
            with self.subTest(options), self.raises("INVALID", pattern):
                self.connect(**options)
