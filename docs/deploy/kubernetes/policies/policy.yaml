# What the Kubernetes sample serves: see docs/kubernetes.md. Its host and path are the ingress's.
public_url: https://tools.example.com/portcullis

database: ${file:/run/secrets/portcullis/database-url}
database_key: ${file:/run/secrets/portcullis/database-key}

servers:
  wiki:
    url: http://wiki.mcp-servers.svc:8080/mcp
    headers: {Authorization: "Bearer ${file:/run/secrets/portcullis/wiki-token}"}
    labels: [private]
    read_only: [search]

apps:
  docs:
    callers: ["group:staff"]
    tools: {wiki: [search, append]}
