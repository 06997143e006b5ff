# Each policy closes both directions, and opens only what it lists. Change the namespaces `ingress`,
# `monitoring` and `postgres` to your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway, namespace: portcullis}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 8080}]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mcp-servers}}
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: postgres}}
      ports: [{port: 5432}]
    # Identity providers, webhooks and servers on the internet.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
---
# A server hears only from the gateway. Give one that calls an API a policy of its own for that.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: servers, namespace: mcp-servers}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: portcullis}}
          podSelector: {matchLabels: {app.kubernetes.io/name: portcullis}}
---
# A host reaches no server but through the ingress. Add the way to its model's API, and no more.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hosts, namespace: mcp-hosts}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
