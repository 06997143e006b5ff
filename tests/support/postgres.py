"""A throw-away PostgreSQL cluster on loopback, which tests may stop, kill, freeze and start."""

import itertools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.waiting import eventually, free_port

# PostgreSQL refuses to run as root.
_AS_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "32MB",
    "max_connections": "200",
    "dynamic_shared_memory_type": "mmap",
}


def program(name):
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    assert found or shutil.which(name), f"install PostgreSQL: there is no {name}"
    return str(found[-1]) if found else shutil.which(name)


class Cluster:
    """It sorts text as English does, and the gateway's role is no superuser: as in production."""

    def __init__(self, within=None):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=within))
        self.port, self.password = free_port(), secrets.token_hex(12)
        self._names = (f"gateway_{number}" for number in itertools.count())
        self._process = None
        (self.folder / "password").write_text(self.password)
        if _AS_USER:
            shutil.chown(self.folder, _AS_USER["user"])
        options = "-D data -U postgres --pwfile password -A scram-sha-256 --no-sync -E UTF8"
        options += " --locale C --locale-provider icu --icu-locale en-US"
        command = [program("initdb"), *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **_AS_USER)
        self.start()
        self.execute(f"CREATE ROLE gateway LOGIN PASSWORD '{self.password}'")

    def url(self, name, user="gateway"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement, name="postgres"):
        """As the superuser. Returns the rows, if there are any."""
        with psycopg.connect(self.url(name, "postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def run(self, name, *args):
        """One of PostgreSQL's own programs. Returns what it prints."""
        return subprocess.run([program(name), *args], check=True, stdout=subprocess.PIPE).stdout

    def create(self, options=""):
        """Returns the URL of a new, empty database."""
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} OWNER gateway {options}")
        return self.url(name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        """Returns once it takes connections. Does nothing if it runs."""
        if self._process is None:
            settings = (f"--{name}={value}" for name, value in _SETTINGS.items())
            command = [program("postgres"), "-D", "data", "-p", str(self.port), *settings]
            with (self.folder / "log").open("ab") as log:
                self._process = subprocess.Popen(command, cwd=self.folder, stderr=log, **_AS_USER)
            eventually(self._is_ready, 60)

    def revive(self):
        """As a service manager does. On a full disk it may be recovering, or may have given up."""

        def is_up_or_gone():
            with suppress(psycopg.OperationalError):
                return self._process.poll() is not None or self.execute("SELECT 1")

        eventually(is_up_or_gone, 60)
        if self._process.poll() is not None:
            self._process = None
            self.start()

    def _is_ready(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")

    def stop(self, how=signal.SIGINT):
        """A fast shutdown, which ends every session."""
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait(60)
            self._process = None

    def kill(self):
        """A crash of every process, so the next start recovers from the log."""
        processes = self._halt()
        _signal(processes, signal.SIGKILL)
        self._process.wait()
        self._process = None
        eventually(lambda: all(map(_has_ended, processes)))

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        processes = self._halt()
        try:
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _halt(self):
        # The parent first, so that it starts no more children.
        parent = psutil.Process(self._process.pid)
        parent.suspend()
        children = parent.children()
        _signal(children, signal.SIGSTOP)
        return [*children, parent]

    def close(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
