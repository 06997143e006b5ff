"""The real command in a process of its own, forked from one that has already imported it.

Imports are most of a start, and the suite has hundreds of starts.
"""

import multiprocessing
import os
import signal
import subprocess

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["gateway.cli.serve", __name__])


def _run(args, env, folder, log):
    from gateway.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    main(args)


class Forked:
    """Has what the tests use of `subprocess.Popen`."""

    def __init__(self, args, env, folder, log):
        self.args = args
        self._process = _CONTEXT.Process(target=_run, args=(args, env, folder, log))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
