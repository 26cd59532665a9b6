"""Forks, signals and the end of the interpreter."""

import signal

from support import ClusterCase

PREAMBLE = """
import os, sys, threading, time, warnings
import petrel
warnings.simplefilter("ignore", DeprecationWarning)
def connect(ttl="1h"):
    return petrel.connect(os.environ["PETREL_ENDPOINTS"].replace("127.0.0.1", "localhost"), ttl=ttl, discover=False)
name = sys.argv[1]
"""


class Process(ClusterCase):
    def start(self, code):
        return self.start_program(PREAMBLE + code)

    def test_a_forked_child_leaves_its_parents_lease_alone(self):
        program = self.start("""
with connect(2) as client, client.lock(name).hold() as grant:
    if os.fork() == 0:
        try:
            client.lock("other").acquire()
        except petrel.PetrelError as error:
            print(error.code, grant.held, grant.release())
        with connect() as own:
            print(own.lock(name).try_acquire())
        sys.exit()
    os.wait()
    print(grant.wait_lost(2.5))
""")
        self.assertEqual(self.finish_program(program), "CLOSED False False\nNone\nFalse\n")

    def test_a_forked_child_does_not_renew_for_a_dead_parent(self):
        program = self.start("""
connect(2).lock(name).acquire()
if os.fork() == 0:
    print("forked")
    sys.stdin.read()
os._exit(0)
""")
        self.assertEqual(self.next_line(program), "forked")
        self.until_count("holders", 0)

    def test_the_end_of_the_program_frees_what_it_holds(self):
        self.finish_program(self.start("connect().lock(name).acquire()"))
        self.assertEqual(self.cluster.count(self.lock, "holders"), 0)

    def test_a_lock_that_a_daemon_thread_may_be_using_is_not_freed_at_the_end(self):
        program = self.start("""
connect().lock(name).acquire()
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
""")
        self.finish_program(program)
        self.assertEqual(self.cluster.count(self.lock, "holders"), 1)

    def test_a_block_that_outlasts_the_close_frees_its_lock_as_the_program_ends(self):
        program = self.start("""
def work(client):
    try:
        with client.lock(name).hold() as grant:
            began.set()
            closed.wait()
    except petrel.PetrelError as error:
        print(error.code)
began, closed = threading.Event(), threading.Event()
with connect() as client:
    threading.Thread(target=work, args=(client,)).start()
    began.wait()
closed.set()
""")
        self.assertEqual(self.finish_program(program), "CLOSED\n")
        self.assertEqual(self.cluster.count(self.lock, "holders"), 0)

    def test_a_thread_keeps_its_grant_after_the_main_thread_has_returned(self):
        program = self.start("""
def work(client):
    with client.lock(name).hold() as grant:
        print(grant.wait_lost(2.5))
threading.Thread(target=work, args=(connect(2),)).start()
""")
        self.assertEqual(self.finish_program(program), "False\n")

    def test_an_interrupt_withdraws_the_request(self):
        self.connect().lock(self.name).acquire()
        program = self.start("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    connect().lock(name).acquire()
except KeyboardInterrupt:
    print("interrupted")
    sys.stdin.read()
""")
        self.until_count("waiters", 1)
        program.send_signal(signal.SIGINT)
        self.assertEqual(self.next_line(program), "interrupted")
        self.until_count("waiters", 0)
        self.finish_program(program)

    def test_a_process_that_wakes_from_a_pause_knows_of_its_loss_at_once(self):
        program = self.start("""
import signal
grant = connect(2).lock(name).acquire()
sys.setswitchinterval(10)
print("held")
os.kill(os.getpid(), signal.SIGSTOP)
print(grant.held)
""")
        self.assertEqual(self.next_line(program), "held")
        self.until_count("holders", 0)
        program.send_signal(signal.SIGCONT)
        self.assertEqual(self.finish_program(program), "False\n")
