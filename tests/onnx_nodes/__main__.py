"""Runs ONNX's node tests through vkc.

    PYTHONPATH=tests python -m onnx_nodes [TEST...]

The exit status is 1 if a test gave a wrong answer or failed for no stated reason, or if its verdict
is not the one in verdicts.txt.
"""

import argparse
import fnmatch
import os
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from onnx_nodes import record
from onnx_nodes.cases import all_cases
from onnx_nodes.judge import FAILED, INEXACT, PASSED, WRONG, judge


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m onnx_nodes", description=__doc__)
    parser.add_argument("tests", nargs="*", default=["*"], help="such as 'onnx/test_resize*'")
    parser.add_argument("--evaluator", action="store_true", help="use `vkc eval`, not the GPU")
    parser.add_argument("--subset", type=int, help="run only this many tests, a seeded choice")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--update", action="store_true", help="write these verdicts in the record")
    return parser.parse_args()


def faults_among(cases, on_gpu, jobs=1):
    """Gives the verdicts, and a line for each that is a fault or is not the recorded one."""
    with ThreadPoolExecutor(jobs) as pool:
        results = dict(pool.map(lambda name: (name, judge(name, cases[name], on_gpu)), cases))
    recorded = record.read()
    faults = []
    for name, (verdict, reason) in results.items():
        # Which way a result rounds depends on the device.
        is_as_recorded = verdict == recorded.get(name) or {verdict, recorded.get(name)} == {
            PASSED,
            INEXACT,
        }
        if verdict in (WRONG, FAILED) or not is_as_recorded:
            faults.append(f"{name}: {verdict}, recorded as {recorded.get(name)}: {reason}")
    return {name: verdict for name, (verdict, _) in results.items()}, faults


def seeded_subset(cases, count):
    return {name: cases[name] for name in random.Random(0).sample(sorted(cases), count)}


def main():
    arguments = parse_arguments()
    cases = {
        name: case
        for name, case in all_cases().items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in arguments.tests)
    }
    if not cases:
        sys.exit("no node test has such a name")
    cases = seeded_subset(cases, min(arguments.subset or len(cases), len(cases)))
    verdicts, faults = faults_among(cases, not arguments.evaluator, arguments.jobs)
    print(*faults, sep="\n")
    counts = Counter((name.split("/")[0], verdict) for name, verdict in verdicts.items())
    for (suite, verdict), count in sorted(counts.items()):
        print(f"{suite}: {count} {verdict}")
    if arguments.update:
        record.write(record.read() | verdicts)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
