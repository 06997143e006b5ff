"""Prometheus and its promtool, on the exposition and on the manual's examples. Both are on PATH."""

import subprocess

import httpx2
import pytest
import yaml

from tests.support.manual import blocks
from tests.support.world import await_port, eventually, free_port
from tests.telemetry.scraper import OPEN, SECRET, scrape

pytestmark = pytest.mark.external

_, CONFIGURATION, RULES = blocks("telemetry", "yaml")
LASTING = "0+0x20"
# For each alert: a series, values that are fine, values that are not, and the alert's labels.
CASES = {
    "GatewayCannotAudit": ("gateway_audit_up", "1+0x20", LASTING, {}),
    "GatewayPolicyStale": ("gateway_policy_current", "1+0x17 0 0 0", LASTING, {}),
    "GatewayOverloaded": (
        'gateway_problems_total{event="overloaded"}',
        "3+0x20",
        "0+1x20",
        {"event": "overloaded"},
    ),
    "GatewayAuditStreamBehind": ("gateway_audit_stream_lag_seconds", "1+0x20", "0+60x20", {}),
    "GatewayServerDown": (
        'gateway_server_up{server="a"}',
        "1+0x17 0 0 0",
        LASTING,
        {"server": "a"},
    ),
    "GatewayDefinitionHeld": ("gateway_definitions_held", LASTING, "1+0x20", {}),
    "GatewayApprovalWaits": ("gateway_approval_wait_seconds", "0+60x20", "900+60x20", {}),
    "GatewayTokensRefused": (
        'gateway_tokens_refused_total{app="a"}',
        "0+5x20",
        "0+90x20",
        {"app": "a"},
    ),
}


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_scrapes_with_the_manuals_configuration(world):
    world.env["METRICS_SECRET"] = SECRET
    streams = {"siem": {"stdout": True}}
    world.start({"one": world.scripted().entry()}, **OPEN, audit={"streams": streams})
    for name in ("read", "write"):
        world.host().call(name)
    eventually(lambda: scrape(world.port).values("gateway_outcomes_total"))
    promtool("check", "metrics", input=scrape(world.port).text)

    often = "global: {scrape_interval: 1s}\n"
    configuration = often + CONFIGURATION.replace("8080", str(world.port))
    (world.folder / "prometheus.yml").write_text(configuration)
    (world.folder / "alerts.yaml").write_text(RULES)
    (world.folder / "metrics-secret").write_text(SECRET + "\n")
    port = free_port()
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append(f"--web.listen-address=127.0.0.1:{port}")
    await_port(port, world.spawn(command, cwd=world.folder))

    def values(query):
        url = f"http://127.0.0.1:{port}/api/v1/query"
        answer = httpx2.get(url, params={"query": query}, trust_env=False)
        found = answer.json()["data"]["result"] if answer.is_success else []
        return [each["value"][1] for each in found]

    assert eventually(lambda: values("sum(gateway_calls_total)"), 60) == ["2"]
    for series, *_ in CASES.values():
        assert values(series.partition("{")[0])
    assert values('gateway_problems_total{event="audit_failed"}') == ["0"]


@pytest.mark.parametrize(
    "rule", yaml.safe_load(RULES)["groups"][0]["rules"], ids=lambda r: r["alert"]
)
def test_an_alert_fires_on_trouble_and_not_before(rule, tmp_path):
    series, fine, trouble, labels = CASES[rule["alert"]]
    fired = {"exp_labels": labels, "exp_annotations": rule["annotations"]}
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "alert_rule_test": [
                {"eval_time": "20m", "alertname": rule["alert"], "exp_alerts": alerts}
            ],
        }
        for values, alerts in ((fine, []), (trouble, [fired]))
    ]
    (tmp_path / "alerts.yaml").write_text(RULES)
    (tmp_path / "t.yaml").write_text(
        yaml.safe_dump({"rule_files": ["alerts.yaml"], "tests": tests})
    )
    promtool("test", "rules", "t.yaml", cwd=tmp_path)
