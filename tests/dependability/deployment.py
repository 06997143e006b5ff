"""Two replicas behind nginx, on PostgreSQL, with servers of each era and transport."""

import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import yaml

from gateway.cli.books import open_books
from gateway.config import loader
from tests.dependability.desk import Operator
from tests.support.hosts import LEGACY
from tests.support.postgres import Cluster
from tests.support.world import Scripted, World, await_port, tool

# Each server has an app of the same name. No caller may use both of FORBIDDEN.
FORBIDDEN = ("files", "web")
ASKING = ("modern-stdio", "modern-http", "legacy-stdio", "legacy-http")
# Enough that a policy which is never freed shows in a replica's memory.
_WIDE_TOOLS = 200

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 2048; }}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  upstream replicas {{
    server 127.0.0.1:{0} max_fails=0;
    server 127.0.0.1:{1} max_fails=0;
    keepalive 64;
  }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://replicas;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header Connection "";
      proxy_buffering off;
      add_header X-Replica $upstream_addr always;
    }}
  }}
}}
"""


class Quick(Scripted):
    def start(self):
        program = Path(__file__).with_name("quick.py")
        self.process = self.world.spawn([sys.executable, program, self.folder, str(self.port)])
        await_port(self.port, self.process)


class Deployment:
    """`world.url` is nginx's. `edition` counts the good policies that have been written."""

    def __init__(self, world, disk):
        self.world, self.cluster, self.disk = world, world.cluster, disk
        self.replicas = [world.replica(), world.replica()]
        wide = [tool(f"tool_{n}", f"Does thing {n}. " * 20) for n in range(_WIDE_TOOLS)]
        self.servers = {
            "bulk": Quick(world, "bulk", "http", {}),
            "wide": Quick(world, "wide", "http", {"tools": [tool("read"), *wide]}),
            "files": world.scripted("files"),
            "web": Quick(world, "web", "http", {}),
            "modern-stdio": world.scripted("modern-stdio"),
            "modern-http": world.scripted("modern-http", "http"),
            "legacy-stdio": world.scripted("legacy-stdio", era=LEGACY),
            "legacy-http": world.scripted("legacy-http", "http", era=LEGACY),
        }
        self.edition, self._idle_timeouts = 0, dict.fromkeys(self.servers, 600)

    def start(self, stack):
        world = self.world
        self.write(self.policy())
        world.run("pin", "--yes")
        policy = loader.load(world.policies, world.env, with_pins=False).policy
        books = stack.enter_context(open_books(world.storage()))
        self.operator = Operator(books, policy)
        for replica in self.replicas:
            replica.serve()
        ports = (replica.port for replica in self.replicas)
        (world.folder / "nginx.conf").write_text(_NGINX.format(*ports, port=world.port))
        nginx = world.spawn(["nginx", "-p", world.folder, "-c", "nginx.conf", "-e", "nginx.log"])
        await_port(world.port, nginx)

    def policy(self):
        servers = {
            name: server.entry(idle_timeout=f"{self._idle_timeouts[name]}s")
            for name, server in self.servers.items()
        }
        servers["files"]["shared"] = servers["modern-stdio"]["shared"] = True
        servers["bulk"]["tools"] = {"read": {"description": f"Edition {self.edition}."}}
        test = {
            "name": "the set is forbidden",
            "app": "web",
            "as": {"user": "ana"},
            "after": ["files.read"],
            "call": "web.read",
            "expect": "deny",
        }
        return {
            "public_url": self.world.url,
            "servers": servers,
            "apps": {n: {"callers": ["authenticated"], "tools": {n: ["*"]}} for n in servers},
            "forbid": {"files-with-web": {"servers": list(FORBIDDEN)}},
            "tests": [test],
        }

    def write(self, policy, tail=""):
        (self.world.policies / "policy.yaml").write_text(yaml.safe_dump(policy) + tail)

    def write_next_edition(self, replacing=()):
        """The servers in `replacing` get a new setting, so their processes or sessions end."""
        self.edition += 1
        for name in replacing:
            self._idle_timeouts[name] += 1
        self.write(self.policy())


@contextmanager
def deployed(folder, disk=None):
    """With a disk, the database lies on it."""
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(disk and disk.folder)))
        cluster.execute("ALTER SYSTEM SET max_wal_size = '96MB'")
        cluster.execute("SELECT pg_reload_conf()")
        deployment = Deployment(stack.enter_context(closing(World(folder, cluster))), disk)
        deployment.start(stack)
        yield deployment
