"""The manifests as kustomize renders them, and their pods' commands run as processes."""

import secrets
from contextlib import ExitStack, closing
from itertools import product
from urllib.parse import urlsplit

import pytest
import yaml

from tests.external.deploy.image import ROOT, Container, output
from tests.support.hosts import Host
from tests.support.waiting import free_port

FOLDER = ROOT / "docs/deploy/kubernetes"


@pytest.fixture(scope="module")
def objects():
    rendered = yaml.safe_load_all(output("kubectl", "kustomize", FOLDER))
    return {(each["kind"], each["metadata"]["name"]): each for each in rendered}


def pod_of(objects, name):
    deployment = objects["Deployment", name]
    return deployment["metadata"]["namespace"], deployment["spec"]["template"]["metadata"]["labels"]


def matches(selector, labels):
    assert selector.keys() <= {"matchLabels"}
    return selector.get("matchLabels", {}).items() <= labels.items()


def lets(objects, direction, pod, peer, port):
    """A network policy's meaning, for TCP between pods."""
    policies = [
        each["spec"]
        for (kind, _), each in objects.items()
        if kind == "NetworkPolicy"
        and each["metadata"]["namespace"] == pod[0]
        and direction.title() in each["spec"]["policyTypes"]
        and matches(each["spec"]["podSelector"], pod[1])
    ]
    return not policies or any(
        matches(named["namespaceSelector"], {"kubernetes.io/metadata.name": peer[0]})
        and matches(named.get("podSelector", {}), peer[1])
        for policy in policies
        for rule in policy.get(direction, ())
        if {"port": port} in rule.get("ports", [{"port": port}])
        for named in rule["from" if direction == "ingress" else "to"]
        if "ipBlock" not in named
    )


def test_the_only_way_to_a_server_is_through_the_ingress_and_the_gateway(objects):
    pods = {"gateway": pod_of(objects, "portcullis"), "server": pod_of(objects, "wiki")}
    pods |= {"ingress": ("ingress", {}), "other server": ("mcp-servers", {})}
    # A label is no proof: anyone who can make a pod can give it the gateway's.
    pods |= {name: (name, pods["gateway"][1]) for name in ("mcp-hosts", "default")}
    pods["gateway's neighbour"] = "portcullis", {}
    ways = {
        (start, end)
        for start, end in product(pods, pods)
        if lets(objects, "egress", pods[start], pods[end], 8080)
        and lets(objects, "ingress", pods[end], pods[start], 8080)
    }
    assert {start for start, end in ways if end == "server"} == {"gateway"}
    assert {start for start, end in ways if end == "gateway"} == {"ingress"}
    assert {end for start, end in ways if start == "mcp-hosts"} == {"ingress"}
    assert not {end for start, end in ways if start == "server"}
    assert lets(objects, "egress", pods["gateway"], ("postgres", {}), 5432)


def test_each_selector_finds_its_pods(objects):
    for name in ("portcullis", "wiki"):
        assert (
            objects["Service", name]["spec"]["selector"].items() <= pod_of(objects, name)[1].items()
        )
    budget = objects["PodDisruptionBudget", "portcullis"]["spec"]["selector"]
    assert matches(budget, pod_of(objects, "portcullis")[1])


def project(folder, files):
    """As the kubelet does: each name at the top is a link through `..data`."""
    for path, text in files.items():
        (folder / "..1" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "..1" / path).write_text(text)
    (folder / "..data").symlink_to("..1")
    for entry in (folder / "..1").iterdir():
        (folder / entry.name).symlink_to(f"..data/{entry.name}")


def start_pod(stack, objects, name, folder, addresses, stored, port):
    spec = objects["Deployment", name]["spec"]["template"]["spec"]
    (entry,), container = spec["containers"], Container(folder / "root", addresses)
    for volume in spec["volumes"]:
        (source := folder / volume["name"]).mkdir()
        if "secret" in volume:
            project(source, stored[volume["secret"]["secretName"]])
        elif "configMap" in volume:
            data = objects["ConfigMap", volume["configMap"]["name"]]["data"]
            project(source, {i["path"]: data[i["key"]] for i in volume["configMap"]["items"]})
        (target,) = (m["mountPath"] for m in entry["volumeMounts"] if m["name"] == volume["name"])
        if target != "/tmp":
            container.mount(source, target)
    container.serve(stack, container.command(entry.get("command"), entry.get("args")), port)
    return container


def test_two_replicas_serve_the_configmap_at_every_path_that_a_client_asks_for(
    objects, cluster, tmp_path
):
    wiki, *ports = (free_port() for _ in range(3))
    addresses, token = {"wiki.mcp-servers.svc:8080": f"127.0.0.1:{wiki}"}, secrets.token_hex(32)
    own = {"database-url": cluster.create(), "database-key": secrets.token_hex(32) + "\n"}
    stored = {"wiki": {"token": token}, "portcullis": {**own, "wiki-token": token}}
    manual = (ROOT / "docs/kubernetes.md").read_text()
    assert all(f"--from-file={key}" in manual for files in stored.values() for key in files)
    (rule,) = objects["Ingress", "portcullis"]["spec"]["rules"]
    prefixes = [each["path"] + "/" for each in rule["http"]["paths"]]
    public = f"https://{rule['host']}{prefixes[0]}"

    with ExitStack() as stack:
        start_pod(stack, objects, "wiki", tmp_path / "wiki", {}, stored, wiki)
        first, _ = (
            start_pod(stack, objects, "portcullis", tmp_path / str(port), addresses, stored, port)
            for port in ports
        )
        assert first.run("gateway", "doctor").endswith("Nothing to mend.\n")
        issued = first.run("gateway", "token", "issue", "docs", "--subject=ana", "--group=staff")
        second = f"http://127.0.0.1:{ports[1]}"
        host = Host(f"{second}{prefixes[0]}mcp/docs", issued.strip(), public=public)
        stack.enter_context(closing(host))
        assert "Fridays" in host.call("search", query="deploys")["content"][0]["text"]

        def through_the_ingress(url):
            assert f"{urlsplit(url).path}/".startswith(tuple(prefixes))
            return host.http.get(second + urlsplit(url).path).raise_for_status().json()

        named = host.http.post(host.url).headers["www-authenticate"].split('"')[1]
        resource = through_the_ingress(named)
        assert resource["resource"] == f"{public}mcp/docs"
        standard = f"/.well-known/oauth-protected-resource{prefixes[0]}mcp/docs"
        assert through_the_ingress(standard) == resource
        issuer = urlsplit(resource["authorization_servers"][0]).path
        metadata = through_the_ingress(f"/.well-known/oauth-authorization-server{issuer}")
        assert through_the_ingress(metadata["jwks_uri"])["keys"]

        (entry,) = objects["Deployment", "portcullis"]["spec"]["template"]["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = entry[probe]["httpGet"]["path"]
            assert host.http.get(second + path, headers={"host": "a-pod"}).status_code == 200
