# The demo fills in the URL and the paths of its own run. The two keys stay references.
public_url: $url

servers:
  wiki:
    command: $python
    args: [-m, gateway.demo.servers, wiki]
    env: {WIKI_KEY: "${WIKI_KEY}"}
    labels: [private]
    read_only: [search, environment, try_reading]
  web:
    command: $python
    args: [-m, gateway.demo.servers, web]
    env: {WEB_KEY: "${WEB_KEY}", RUG_PULL: rug-pull}
    labels: [untrusted, egress]
    read_only: [fetch, environment]
    recheck: 1s

apps:
  docs: {callers: [authenticated], tools: {wiki: ["*"]}}
  research: {callers: [authenticated], tools: {web: ["*"]}}

forbid:
  wiki-with-web:
    servers: [wiki, web]
    reason: Together they can read a secret and send it out.
