apiVersion: v1
kind: Namespace
metadata:
  name: portcullis
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# MCP servers, which only the gateway can reach.
apiVersion: v1
kind: Namespace
metadata:
  name: mcp-servers
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Agents that run in the cluster, which can reach only the ingress.
apiVersion: v1
kind: Namespace
metadata:
  name: mcp-hosts
  # A pod on the node's network would be outside the network policies.
  labels: {pod-security.kubernetes.io/enforce: baseline}
