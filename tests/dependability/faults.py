"""Each fault begins on entry. On exit its cause is gone, and the part takes connections again.

They block, so they run in a thread. `dice` makes every choice.
"""

import signal
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.support.waiting import eventually


@contextmanager
def replica_killed(deployment, dice):
    replica = dice.choice(deployment.replicas)
    replica.gateway.kill()
    replica.gateway.wait()
    yield
    replica.serve()


@contextmanager
def replica_frozen(deployment, dice):
    """It may hold the database's lock, and may wake to find that it was taken for dead."""
    process = dice.choice(deployment.replicas).gateway
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)


@contextmanager
def database_killed(deployment, dice):
    deployment.cluster.kill()
    yield
    deployment.cluster.start()


@contextmanager
def database_frozen(deployment, dice):
    with deployment.cluster.frozen():
        yield


@contextmanager
def disk_full(deployment, dice):
    cluster, is_over = deployment.cluster, threading.Event()
    with deployment.disk.full() as top_up:

        def keep_full():
            while not is_over.wait(0.05):
                top_up()

        (filling := threading.Thread(target=keep_full)).start()
        try:
            yield
        finally:
            is_over.set()
            filling.join()
    cluster.revive()


@contextmanager
def http_server_killed(deployment, dice):
    server = dice.choice([s for s in deployment.servers.values() if s.transport == "http"])
    server.stop()
    yield
    server.start()


@contextmanager
def stdio_servers_killed(deployment, dice):
    """Every process of one server. The gateway itself starts them again, so this comes last."""
    server = dice.choice([s for s in deployment.servers.values() if s.transport == "stdio"])
    yield
    for replica in deployment.replicas:
        for child in psutil.Process(replica.gateway.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.cmdline()[1:] == server.launch["args"]:
                    child.kill()


@contextmanager
def good_policy(deployment, dice):
    """The time that a reload takes counts as recovery, so this comes last."""
    yield
    deployment.write_next_edition(dice.sample(sorted(deployment.servers), dice.randint(0, 3)))


@contextmanager
def bad_policy(deployment, dice):
    """None of them forbids the set, so one that were served would soon break an invariant."""
    policy = deployment.policy()
    del policy["forbid"]
    tail = dice.choice(["", "forbidd: {}\n", "rules: [unclosed\n"])
    refusals = [each.log().count("reload_failed") for each in deployment.replicas]
    deployment.write(policy, tail)
    for replica, before in zip(deployment.replicas, refusals, strict=True):
        eventually(lambda r=replica, n=before: r.log().count("reload_failed") > n, 60)
    yield
    deployment.write_next_edition()


# At most one of each group at a time, begun in this order and ended in reverse. So the database
# is back before a replica starts, and the policy is good.
GROUPS = (
    (http_server_killed, stdio_servers_killed),
    (replica_killed, replica_frozen),
    (good_policy, bad_policy),
    (database_killed, database_frozen, disk_full),
)
KINDS = [kind for group in GROUPS for kind in group]


def episodes(dice):
    """Every kind alone, in a shuffled order, three pairs, and no fault; and so on for ever."""
    while True:
        yield from ([kind] for kind in dice.sample(KINDS, len(KINDS)))
        for _ in range(3):
            pair = [dice.choice(GROUPS[n]) for n in sorted(dice.sample(range(len(GROUPS)), 2))]
            # A replica that is away cannot say that it has refused a policy.
            if bad_policy not in pair or pair[0] not in GROUPS[1]:
                yield pair
        yield []


def inflict(episode, deployment, dice, longest):
    with ExitStack() as stack:
        for kind in episode:
            stack.enter_context(kind(deployment, dice))
            time.sleep(dice.uniform(0.2, longest / len(episode)))
