"""Reads /metrics as Prometheus does, and runs more workers on a world's state folder."""

from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.world import free_port

SECRET = "a-secret-for-the-scraper"
OPEN = {"metrics": {"secret": "${METRICS_SECRET}"}}


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [s for each in text_string_to_metric_families(text) for s in each.samples]

    def values(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == name)
        return [sample.value for sample in named if labels.items() <= sample.labels.items()]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))


def scrape(port):
    request = Request(f"http://127.0.0.1:{port}/metrics")
    request.add_header("authorization", f"Bearer {SECRET}")
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return Scrape(response.read().decode())


def another_worker(world):
    """Its process and port. The world's own stay as they are."""
    own = world.gateway, world.port
    world.port = free_port()
    try:
        world.serve()
        return world.gateway, world.port
    finally:
        world.gateway, world.port = own
