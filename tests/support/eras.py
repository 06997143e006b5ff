"""The transport and revision of each kind of server that the gateway reaches."""

from tests.support.hosts import LEGACY, MODERN

SERVERS = {
    "modern_stdio": ("stdio", MODERN),
    "modern_http": ("http", MODERN),
    "legacy_stdio": ("stdio", LEGACY),
    "legacy_http": ("http", "2025-06-18"),
    "oldest_sse": ("sse", "2024-11-05"),
}
