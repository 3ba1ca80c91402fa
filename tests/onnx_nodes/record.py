"""verdicts.txt: what became of each node test."""

from pathlib import Path

PATH = Path(__file__).with_name("verdicts.txt")


def read():
    """Maps "suite/test" to its verdict."""
    return dict(line.split() for line in PATH.read_text().splitlines())


def write(verdicts):
    PATH.write_text("".join(f"{name} {verdicts[name]}\n" for name in sorted(verdicts)))
