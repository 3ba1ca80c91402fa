"""Runs PyTorch's OpInfo samples through vkc, and reports on each entry.

    PYTHONPATH=tests python -m conformance --results DIR [ENTRY...]

Each entry's verdicts are a file under DIR, so a run that was stopped goes on where it left off.
The exit status is 1 if a sample gave a wrong answer, crashed or failed for no stated reason, or if
an entry does worse than verdicts.txt records.
"""

import argparse
import fnmatch
import json
import multiprocessing
import os
import random
import signal
import sys
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path

import torch

from conformance import record
from conformance.judge import FAILED, PASSED, WRONG, judge
from conformance.samples import DTYPES, ENTRIES
from e2e.harness import Case, exported

SECONDS_FOR_AN_ENTRY = 600


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("entries", nargs="*", default=["*"], help="names, with * as a wildcard")
    parser.add_argument("--results", type=Path, required=True, help="where verdicts are kept")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="default: all")
    parser.add_argument("--subset", type=int, help="run only this many entries, a seeded choice")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--target", help="as for vkc compile")
    parser.add_argument("--retry", action="store_true", help="run again what was wrong or failed")
    parser.add_argument("--record", type=Path, default=record.PATH, help="the verdicts to hold to")
    parser.add_argument("--update", action="store_true", help="write these results in the record")
    return parser.parse_args()


def faults_in(verdicts):
    return {n: verdict for n, verdict in verdicts.items() if verdict[0] in (WRONG, FAILED)}


def save(path, verdicts):
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(verdicts, indent=1))
    partial.replace(path)


def work(name, paths, flags):
    signal.alarm(SECONDS_FOR_AN_ENTRY)
    for dtype, path in paths.items():
        save(path, judge(name, dtype, flags))


def run_all(todo, jobs, flags):
    """Each entry has a process of its own, so that a crash is a verdict like any other."""
    # Whatever the first export loads is then loaded once, before the fork.
    with exported(Case(torch.relu), (torch.ones(1),)):
        pass
    running = {}
    while todo or running:
        while todo and len(running) < jobs:
            name, paths = todo.popitem()
            process = multiprocessing.get_context("fork").Process(
                target=work, args=(name, paths, flags)
            )
            process.start()
            running[process.sentinel] = (process, name, paths)
        for sentinel in wait(list(running)):
            process, name, paths = running.pop(sentinel)
            process.join()
            left = [dtype for dtype, path in paths.items() if not path.exists()]
            if left:
                save(paths[left[0]], {"all": [FAILED, f"crashed with status {process.exitcode}"]})
            if left[1:]:
                todo[name] = {dtype: paths[dtype] for dtype in left[1:]}


def report(paths):
    """Gives the number of faults."""
    count = 0
    for dtype in next(iter(paths.values())):
        entries = {name: json.loads(files[dtype].read_text()) for name, files in paths.items()}
        for name, verdicts in entries.items():
            for number, (verdict, detail) in faults_in(verdicts).items():
                print(f"{verdict}: {name} {dtype} sample {number}: {detail}")
                count += 1
        kinds = [
            [kind for kind, _ in verdicts.values()] for verdicts in entries.values() if verdicts
        ]
        samples = Counter(kind for entry in kinds for kind in entry)
        print(
            f"{dtype}: {sum(set(entry) == {PASSED} for entry in kinds)} of {len(kinds)} entries "
            f"pass on every sample; samples: {dict(samples.most_common())}"
        )
    return count


def compare_with_record(paths, record_path, update):
    """Gives the number of losses."""
    found = {
        name: {dtype: record.grade(json.loads(path.read_text())) for dtype, path in files.items()}
        for name, files in paths.items()
    }
    recorded = record.read(record_path)
    losses, gains = record.changes(recorded, found)
    for kind, lines in (("lost", losses), ("new", gains)):
        for line in lines:
            print(f"{kind}: {line}")
    if not update:
        return len(losses)
    record.write(recorded | {n: recorded.get(n, {}) | row for n, row in found.items()}, record_path)
    return 0


def main():
    arguments = parse_arguments()
    names = [n for n in ENTRIES if any(fnmatch.fnmatchcase(n, p) for p in arguments.entries)]
    if not names:
        sys.exit("no OpInfo entry has such a name")
    if arguments.subset:
        names = random.Random(0).sample(names, min(arguments.subset, len(names)))
    arguments.results.mkdir(parents=True, exist_ok=True)
    dtypes = arguments.dtype or list(DTYPES)
    paths = {n: {t: arguments.results / f"{n}-{t}.json" for t in dtypes} for n in sorted(names)}
    todo = {}
    for name, files in paths.items():
        for dtype, path in files.items():
            if arguments.retry and path.exists() and faults_in(json.loads(path.read_text())):
                path.unlink()
            if not path.exists():
                todo.setdefault(name, {})[dtype] = path
    torch.set_num_threads(1)
    run_all(todo, arguments.jobs, {"target": arguments.target} if arguments.target else {})
    faults = report(paths) + compare_with_record(paths, arguments.record, arguments.update)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
