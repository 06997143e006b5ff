"""`audit verify` names each kind of tampering, in the database and in an export."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import assume, given
from hypothesis import strategies as st

from gateway.audit import checkpoints, entries
from gateway.audit.links import Fault
from gateway.audit.verification import Verifier
from gateway.cli.books import open_books
from tests.audit import chain
from tests.audit.chain import DAMAGE, call, edited, picked, rechained, verdict


def forged(lines, after):
    """A record of the attacker's own, which follows its predecessor as a real one would."""
    return rechained([*lines[:after], lines[0].replace('"r1"', '"fake"')])


TAMPERING = {
    "edit": (lambda t: edited(t, 2), 2, "Record 2 (r2) was edited"),
    "edit of the first": (lambda t: edited(t, 1), 1, "Record 1 (r1) was edited."),
    "edit of the last": (lambda t: edited(t, 8), 8, "Record 8 (r8) was edited"),
    "edit of a number": (lambda t: edited(t, 2, '"seq":2', '"seq":7'), 2, "2 (r2) was edited"),
    "edit of a hash": (lambda t: edited(t, 2, '"hash":"', '"hash":"f'), 2, "2 (r2) was edited"),
    "removal": (lambda t: picked(t, "1345678"), 2, "Record 2 was removed, before r3"),
    "removed start": (lambda t: t[2:], 1, "Records 1 to 2 were removed, at the start"),
    "removed writer": (lambda t: picked(t, "1235678"), 4, "Record 4 was removed"),
    "removed everything": (lambda t: [], 1, "There are no records"),
    "cut tail": (lambda t: t[:6], 7, "Records 7 to 8 were removed, after r6"),
    "cut to a checkpoint": (lambda t: t[:5], 6, "Records 6 to 8 were removed"),
    "moved later": (lambda t: picked(t, "13456728"), 2, "Record 2 was moved"),
    "moved earlier": (lambda t: picked(t, "17234568"), 2, "7 (r7) was inserted or moved"),
    "swapped across writers": (lambda t: picked(t, "12435678"), 3, "4 (r4) was inserted or moved"),
    "inserted copy": (lambda t: picked(t, "123145678"), 4, "1 (r1) was inserted or moved"),
    "inserted forgery": (lambda t: forged(t, 2) + t[2:], 3, "3 (fake) comes again, as r3"),
    "rechained edit": (lambda t: rechained(edited(t, 2)), 1, "rewritten from record 1"),
    "rechained late edit": (lambda t: rechained(edited(t, 7)), 5, "rewritten from record 5"),
    "rechained swap": (lambda t: rechained(picked(t, "12435678")), 1, "rewritten"),
    "rechained removal": (lambda t: rechained(picked(t, "1234578")), 8, "Record 8 was removed"),
    "rechained without a writer": (lambda t: rechained(picked(t, "1235678")), 1, "did not sign"),
    "forged checkpoint": (
        lambda t: rechained(edited(t, 5, '"time":"2020-01-04', '"time":"2020-01-03')),
        1,
        "a checkpoint that the key did not sign",
    ),
}


@pytest.fixture(scope="module")
def original(module_world):
    chain.write_eight(module_world)
    kept = module_world.folder / "kept.jsonl"
    kept.write_text(module_world.run("audit", "checkpoint").stdout)
    key = module_world.run("audit", "key").stdout.strip()
    lines = chain.exported(module_world)
    return SimpleNamespace(world=module_world, lines=lines, key=key, kept=str(kept))


@pytest.fixture
def copy(world, original):
    world.copy_data(original.world)
    return world


def of_export(world, original, lines, *options, status=1):
    file = world.folder / "trail.jsonl"
    file.write_text("".join(f"{line}\n" for line in lines))
    found = verdict(world, "--export", str(file), "--key", original.key, *options, status=status)
    assert not world.state.exists()
    return found


def test_an_untouched_trail_verifies(copy, original):
    said = copy.run("audit", "verify", "--checkpoint", original.kept).stdout
    assert "intact: 8 records, signed through record 8 of 2020-01-08T" in said
    assert "agrees with 1 given checkpoint" in said


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_with_the_database_is_named(copy, original, kind):
    tamper, seq, words = TAMPERING[kind]
    chain.store(copy, tamper(original.lines))
    found = verdict(copy)
    assert (found["ok"], found["seq"], words in found["fault"]) == (False, seq, True), found


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_with_an_export_is_named(world, original, kind):
    tamper, seq, words = TAMPERING[kind]
    found = of_export(world, original, tamper(original.lines), "--checkpoint", original.kept)
    assert (found["ok"], found["seq"], words in found["fault"]) == (False, seq, True), found


# Most of this damage is what only SQLite's loose types allow.
@pytest.mark.sqlite
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_the_database_is_named(copy, kind):
    script, words = DAMAGE[kind]
    chain.execute(copy, script)
    assert words in copy.run("audit", "verify", status=1).stdout


@pytest.mark.parametrize("kind", ["cut tail", "rechained late edit"])
@pytest.mark.parametrize("head", ["", "DELETE FROM audit_head", "UPDATE audit_head SET seq = 6"])
def test_a_later_writer_does_not_seal_tampering_in(copy, original, kind, head):
    chain.store(copy, TAMPERING[kind][0](original.lines))
    chain.execute(copy, head)
    chain.write(copy, call(9))
    assert not verdict(copy)["ok"]


def test_no_checkpoint_is_signed_for_a_forged_end(copy):
    chain.execute(copy, "UPDATE audit_head SET seq = 6")
    assert "no sealed end" in copy.run("audit", "checkpoint", status=1).stderr


def test_a_record_after_the_end_is_never_taken_for_signed(copy, original, tmp_path):
    chain.store(copy, forged(original.lines, 8))
    assert "9 (fake) was inserted after" in verdict(copy)["fault"]
    shutil.rmtree(copy.state, ignore_errors=True)
    found = of_export(
        copy, original, forged(original.lines, 8), "--checkpoint", original.kept, status=2
    )
    assert (found["ok"], found["through"], found["unsigned"]) == (False, 8, 1)


def test_a_rollback_shows_against_a_kept_checkpoint(copy, original):
    chain.write(copy, call(9))
    kept = copy.folder / "later.json"
    kept.write_text(copy.run("audit", "checkpoint").stdout)
    copy.copy_data(original.world)
    assert verdict(copy, status=0)["through"] == 8
    assert "Record 9 was removed" in verdict(copy, "--checkpoint", str(kept))["fault"]
    chain.write(copy, call(10), call(11))
    assert "put back and continued" in verdict(copy, "--checkpoint", str(kept))["fault"]


def test_a_rollback_under_a_running_writer_shows_by_itself(copy):
    chain.execute(copy, "CREATE TABLE saved AS SELECT * FROM audit_head")
    with open_books(copy.storage()) as books:
        books.trail.write([call(9)])
        chain.execute(copy, "DELETE FROM audit_records WHERE id = 'r9'")
        chain.execute(copy, "DELETE FROM audit_head; INSERT INTO audit_head SELECT * FROM saved")
        books.trail.write([call(10)])
    assert "Record 9 was removed" in verdict(copy)["fault"]


def test_an_export_is_covered_as_far_as_its_own_checkpoints_go(world, original):
    found = of_export(world, original, original.lines, status=2)
    assert (found["through"], found["unsigned"]) == (4, 4)
    assert of_export(world, original, original.lines[:5], status=0)["through"] == 4
    dressed = rechained(edited(original.lines[:5], 5, '"subject":null', '"subject":"ana"'))
    assert of_export(world, original, dressed, status=2)["unsigned"] == 1


def test_a_filtered_export_proves_nothing_and_says_so(world, original):
    for lines in (original.lines[3:], original.lines[::2], original.lines[:7]):
        found = of_export(world, original, lines, "--checkpoint", original.kept)
        assert "a filtered export proves nothing" in found["fault"]


def test_files_as_people_save_them_verify(world, original):
    inner, kept = original.lines[4], Path(original.kept).read_text()
    texts = {
        "export": "\n".join(original.lines) + "\n\n",
        "key": f"# Production\n{original.key.upper()}\n",
        "checkpoint": f"{inner}\n\n# From audit list --json\n[{inner}]\n\ufeff"
        + kept.replace(",", ",\n  "),
    }
    for name, text in texts.items():
        (world.folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    found = verdict(world, *(f"--{name}={world.folder / name}" for name in texts), status=0)
    assert (found["through"], found["matched"]) == (8, 3)


@pytest.mark.parametrize(
    ("option", "content", "status", "words"),
    [
        ("export", b"id,time\r\n", 2, "not JSON Lines in UTF-8"),
        ("export", "{}".encode("utf-16"), 2, "not JSON Lines in UTF-8"),
        ("export", b'{"id":"\xff', 1, "not a record"),
        ("key", b"hunter2", 2, "64 digits"),
        ("key", b"11" * 32, 1, "another gateway's"),
        ("checkpoint", b"", 2, "is empty"),
        ("checkpoint", b"\n[1]", 2, "given:2: This is not a checkpoint"),
        ("checkpoint", b'{"format":2,"seq":1,"time":"","hash":"","signature":""}', 2, "Upgrade"),
        ("checkpoint", b'{"format":1,"seq":1,"time":"","hash":"","signature":"z"}', 1, "not sign"),
        ("checkpoint", b'{"format":1,"seq":1,"time":"\xff","hash":"","signature":""}', 1, "sign"),
    ],
)
def test_a_wrong_file_is_explained(world, original, option, content, status, words):
    (export := world.folder / "trail.jsonl").write_text("\n".join(original.lines))
    (wrong := world.folder / "given").write_bytes(content)
    options = {"export": export, "key": original.key, "checkpoint": original.kept, option: wrong}
    given = (f"--{name}={value}" for name, value in options.items())
    assert words in world.run("audit", "verify", *given, status=status).output


def test_concurrent_writers_extend_one_chain(copy):
    def write(_):
        with open_books(copy.storage()) as books:
            for _ in range(10):
                books.trail.write([call(9)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert verdict(copy, status=0)["records"] == 48


@given(data=st.data())
def test_no_mutation_verifies_and_none_is_named_too_late(original, data):
    lines = list(original.lines)
    for _ in range(data.draw(st.integers(1, 3))):
        at, to = (data.draw(st.integers(0, len(lines) - 1)) for _ in "ab")
        match data.draw(st.sampled_from(["edit", "remove", "move", "copy"])):
            case "edit":
                column = data.draw(st.integers(1, len(lines[at]) - 1))
                new = data.draw(st.sampled_from('0af",:}\\é'))
                lines[at] = lines[at][:column] + new + lines[at][column + 1 :]
            case "remove":
                del lines[at]
            case "move":
                lines.insert(to, lines.pop(at))
            case "copy":
                lines.insert(to, lines[at])
    if data.draw(st.booleans()) and all(body for body, _ in entries.exported(lines)):
        lines = rechained(lines)
    assume(lines[:8] != original.lines)
    same = next(n for n, line in enumerate([*lines, ""]) if line != original.lines[n])
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(original.key))
    kept = checkpoints.read(Path(original.kept).read_text(), "kept")
    with pytest.raises(Fault) as raised:
        Verifier(key, kept).run(entries.exported(lines))
    # Only a checkpoint can show a chain that was computed again, and it cannot say just where.
    assert raised.value.seq <= same + 1 or lines == rechained(lines)
