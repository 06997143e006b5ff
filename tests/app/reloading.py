"""What the tests of reloading share."""

from tests.support.hosts import said


def only(*names, **more):
    return {"main": {"tools": {"one": list(names)}, **more}}


def pid_of(host, name="read"):
    return said(host.call(name, do="count"))["pid"]
