"""The options that make a query."""

import re
from collections.abc import Callable
from dataclasses import replace

import click

from gateway.audit.query import Query
from gateway.audit.records import KINDS
from gateway.cli.books import typed_text
from gateway.cli.common import F
from gateway.cli.moments import since_option, until_option
from gateway.reasons import Reason

_DECISIONS = ("allow", "ask", "deny", "approved", "denied")


def _text_option(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, type=typed_text, metavar="TEXT", help=help)


def filter_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        since_option,
        until_option,
        _text_option("--subject", "--caller", help="The caller's subject."),
        _text_option("--app", help="The app's name."),
        _text_option("--server", help="The server's name."),
        _text_option("--tool", help="SERVER.TOOL, or the server's own name for the tool."),
        click.option(
            "--decision",
            type=click.Choice(_DECISIONS),
            metavar="WORD",
            help=f"One of {', '.join(_DECISIONS)}.",
        ),
        click.option(
            "--reason",
            type=click.Choice([reason.value for reason in Reason]),
            metavar="CODE",
            help="A reason code, as in rule_denied.",
        ),
        click.option(
            "--kind", type=click.Choice(KINDS), metavar="KIND", help=f"One of {', '.join(KINDS)}."
        ),
        _text_option("--id", help="One record."),
        _text_option("--call", help="What followed from the call with this id."),
        _text_option("--text", help="Words that must all occur, in any case."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def query_of(filters: dict[str, str | None]) -> Query:
    query = Query(**filters)
    # As the list prints it. A server's name has no dot, though a tool's may.
    if query.server is None and (dotted := re.fullmatch(r"([\w-]+)\.(.+)", query.tool or "")):
        query = replace(query, server=dotted[1], tool=dotted[2])
    if query.since and query.until and query.since >= query.until:
        raise click.UsageError("--since must be earlier than --until, as in --since 2h --until 1h.")
    return query
