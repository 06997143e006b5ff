"""Runs the targets under atheris: `python -m tests.fuzz [--seconds N] [TARGET...]`."""

import multiprocessing
import os
import random
import shutil
import sys
import traceback
from pathlib import Path

import atheris
import click

with atheris.instrument_imports(include=["gateway"]):
    from tests.fuzz.mutating import mutated
    from tests.fuzz.targets import ROOT, TARGETS

CACHE = ROOT / ".cache" / "fuzz"


@click.command()
@click.option("--seconds", default=30, show_default=True, help="For each target.")
@click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)))
def main(seconds, names):
    """Each target's corpus, log and findings are kept in .cache/fuzz. A finding exits with 1."""
    os.nice(10)
    has_found = False
    for name in names or TARGETS:
        shutil.rmtree(findings := CACHE / name / "findings", ignore_errors=True)
        findings.mkdir(parents=True)
        # libFuzzer ends the process in which it runs.
        process = multiprocessing.get_context("fork").Process(target=_fuzz, args=(name, seconds))
        process.start()
        process.join()
        last_words = (CACHE / name / "log").read_text(errors="replace").splitlines()[-1]
        click.echo("\n  ".join([f"{name}: {last_words}", *map(str, findings.iterdir())]))
        has_found |= bool(process.exitcode) or any(findings.iterdir())
    sys.exit(has_found)


def _fuzz(name, seconds):
    (function, seeds), folder = TARGETS[name], CACHE / name
    (corpus := folder / "corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)

    def run(data):
        """Goes on after a finding, and keeps one input for each place that raises."""
        try:
            function(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if Path(f.filename).parent.is_relative_to(ROOT / "gateway")]
            last = (own or frames)[-1]
            place = f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            (folder / "findings" / place).write_bytes(data)

    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={folder}/findings/"]
    atheris.Setup([name, str(corpus), *options], run, custom_mutator=_mutate)
    atheris.Fuzz()


def _mutate(data, longest, seed):
    dice = random.Random(seed)

    def mutate_bytes(some):
        return atheris.Mutate(some, min(longest, len(some) + 16))

    changed = mutated(data, dice, mutate_bytes) if dice.random() < 0.6 else None
    return (changed or atheris.Mutate(data, longest))[:longest]


main(prog_name="python -m tests.fuzz")
