"""Nothing that a caller wrote runs in a spreadsheet, or leaves its cell."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.audit import spreadsheet
from gateway.audit.records import Record

TEXT = st.text("=+-@\uff1d\uff20;,\"' \t\r\n\\\x00\x85\xa0\u2028\ufeffa1é", max_size=8)


def table(record, delimiter=","):
    text = "\r\n".join(spreadsheet.rows([record])).removeprefix("\ufeff")
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def cells(**fields):
    return dict(zip(*table(Record(kind="call", **fields)), strict=True))


@given(TEXT, TEXT, st.one_of(TEXT, st.integers(-9, 9), st.dictionaries(TEXT, TEXT, max_size=2)))
def test_no_cell_is_a_formula_whichever_separator_a_program_assumes(subject, tool, arguments):
    record = Record(kind="call", subject=subject, tool=tool, arguments=arguments)
    assert [len(row) for row in table(record)] == [len(spreadsheet.COLUMNS)] * 2
    for delimiter in ",;\t":
        _, row = table(record, delimiter)
        for cell in row:
            assert not unicodedata.normalize("NFKC", cell).lstrip().startswith(tuple("=+-@"))


@given(st.dictionaries(TEXT, TEXT, max_size=3))
def test_arguments_stay_the_same_json(arguments):
    assert json.loads(cells(arguments=arguments)["arguments"]) == arguments


@pytest.mark.parametrize(
    ("subject", "cell"),
    [
        ("ana-b@example.com", "ana-b@example.com"),
        ('Größe, 5"', 'Größe, 5"'),
        ("=1+1", "'=1+1"),
        ("\t=1+1", "<U+0009>=1+1"),
        ("a;=1+1", "a;'=1+1"),
        ("108234567890123456789", "'108234567890123456789"),
    ],
)
def test_a_name_is_altered_only_where_it_would_be_misread(subject, cell):
    assert cells(subject=subject)["subject"] == cell


@pytest.mark.parametrize("letter", ["x", "\U0001f600"])
def test_a_long_value_is_cut_to_what_a_cell_holds(letter):
    cell = cells(arguments={"text": letter * 40_000})["arguments"]
    assert len(cell.encode("utf-16-le")) <= 2 * 32_767
    assert cell.endswith("the JSON Lines export]")
