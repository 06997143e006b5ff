"""The gateway's key is hidden from a server even where it lies among that server's code."""

from tests.support.certificates import authority
from tests.support.world import SCRIPTED, eventually

OWN = authority().issue()
PROGRAM = """
import pathlib, sys
try:
    seen = pathlib.Path({key!r}).read_text()
except OSError as error:
    seen = type(error).__name__
with pathlib.Path(sys.argv[1], "seen").open("a") as file:
    file.write(seen)
"""


def test_a_server_cannot_read_the_key_that_the_gateway_serves_with(world):
    server, project = world.scripted(), world.folder / "project"
    (project / "lib").mkdir(parents=True)
    (both := project / "lib/tls.pem").write_text(OWN.cert + OWN.key)
    (project / "main.py").write_text(PROGRAM.format(key=str(both)) + SCRIPTED.read_text())
    args, seen = ["-IS", str(project / "main.py"), str(server.folder)], server.folder / "seen"
    world.write_policy({"one": server.entry(args=args)}, public_url="https://localhost")

    # Nothing tells `pin` of the file, which shows that only being the key hides it.
    world.run("pin", "--yes")
    assert OWN.key in seen.read_text()
    seen.write_text("")
    world.over_tls({"cert": str(both), "key": str(both)}).serve()
    assert eventually(seen.read_text).replace("PermissionError", "") == ""
