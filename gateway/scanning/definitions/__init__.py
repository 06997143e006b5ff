"""Finds hostile text in what a server says about itself, before anyone pins it.

neighbours = Neighbours.each({"wiki": ["search"], "mail": ["send_email"]})
findings = scan(Kind.TOOL, "search", definition, neighbours["wiki"])
"""

from gateway.scanning.definitions.findings import Finding, Severity
from gateway.scanning.definitions.names import Neighbours, skeleton
from gateway.scanning.definitions.scanner import scan

__all__ = ["Finding", "Neighbours", "Severity", "scan", "skeleton"]
