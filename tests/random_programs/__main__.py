"""Runs many random programs: `PYTHONPATH=tests python -m random_programs FIRST END [PROCESSES]`."""

import multiprocessing
import sys
import traceback
from collections import Counter

import torch

from random_programs.judge import judge


def tally(seed):
    torch.set_num_threads(1)
    try:
        return judge(seed) + Counter(programs=1)
    except Exception as error:
        print("".join(traceback.format_exception_only(error)), flush=True)
        return Counter(
            {"programs": 1, "WRONG" if isinstance(error, AssertionError) else "FAILED": 1}
        )


def main(first, end, processes=None):
    total = Counter()
    with multiprocessing.Pool(processes) as pool:
        for counts in pool.imap_unordered(tally, range(first, end)):
            total += counts
            if total["programs"] % 50 == 0 or total["programs"] == end - first:
                print(*(f"{name}: {n}" for name, n in sorted(total.items())), sep=", ", flush=True)
    return int(total["WRONG"] + total["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
