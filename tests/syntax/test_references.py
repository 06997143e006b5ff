import pytest

from gateway.syntax import references
from tests.config.folder import servers


def test_a_secret_file_ends_at_its_text_and_must_have_some(tmp_path):
    (key := tmp_path / "key").write_text("a secret \n\t\n")
    assert references.expand(f"${{file:{key}}}", {}) == "a secret"
    key.write_text(" \n")
    with pytest.raises(references.BadReference, match="is empty"):
        references.expand(f"${{file:{key}}}", {})


def test_a_file_name_with_a_nul_is_a_malformed_reference(folder):
    assert "A reference is" in folder.check(servers(wiki={"env": {"A": "${file:/a\0}"}}))[0]


def test_an_empty_variable_is_unset():
    with pytest.raises(references.BadReference):
        references.expand("${TOKEN}", {"TOKEN": ""})


def test_other_settings_expand_from_the_environment(folder):
    folder.write('public_url: "${BASE}"\napps: {docs: {callers: []}}')
    output = folder.run("check", env={"BASE": "https://MCP.example.com:443/x/"}).stdout
    assert "https://mcp.example.com/x/mcp/docs" in output
