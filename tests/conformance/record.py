"""verdicts.txt: how many of each entry's samples pass, in each type."""

from pathlib import Path

from conformance.judge import PASSED
from conformance.samples import DTYPES

PATH = Path(__file__).with_name("verdicts.txt")
# From worst to best. The first is for a type in which the entry has no sample.
GRADES = ("-", "none", "some", "all")


def grade(verdicts):
    passed = [kind == PASSED for kind, _ in verdicts.values()]
    return "-" if not passed else "all" if all(passed) else "some" if any(passed) else "none"


def read(path=PATH):
    """Gives {entry: {type: grade}}."""
    rows = (line.split() for line in path.read_text().splitlines()[1:])
    return {name: dict(zip(DTYPES, grades, strict=True)) for name, *grades in rows}


def write(grades, path=PATH):
    rows = [("entry", *DTYPES)]
    rows += [(name, *(row.get(t, "-") for t in DTYPES)) for name, row in sorted(grades.items())]
    lines = (f"{name:56}" + "".join(f"{cell:9}" for cell in cells) for name, *cells in rows)
    path.write_text("".join(line.rstrip() + "\n" for line in lines))


def changes(recorded, found):
    """Gives the lines that tell of losses, and those that tell of gains."""
    losses, gains = [], []
    for name, row in found.items():
        for dtype, now in row.items():
            before = recorded.get(name, {}).get(dtype, "-")
            if before != now:
                is_loss = before in ("some", "all") and GRADES.index(now) < GRADES.index(before)
                line = f"{name} {dtype}: recorded as '{before}', now '{now}'"
                (losses if is_loss else gains).append(line)
    return losses, gains
