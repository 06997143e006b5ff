"""The commands that need a database and no policy."""

READERS = [
    *(("audit", command) for command in ("list", "export", "verify")),
    *((group, "list") for group in ("token", "approvals")),
    ("token", "revoke", "some-id"),
    *(("approvals", verdict, "some-id", "--yes") for verdict in ("approve", "deny")),
]
