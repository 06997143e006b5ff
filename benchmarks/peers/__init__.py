"""The gateway beside other gateways and proxies, and the targets that are ratios between them."""
