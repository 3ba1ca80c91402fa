"""Holds one random program to eager PyTorch."""

import copy
import re
import warnings
from collections import Counter

import vkc
from e2e.harness import assert_matches, build
from random_programs.generate import FILE, generate, run_eagerly

FLAGS = [{}, {}, {"storage": "texture"}]


def judge(seed):
    """Counts the runs that matched and those refused for a real branch. Anything else raises."""
    program = generate(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _run(program, FLAGS[seed % len(FLAGS)])
    except Exception as error:
        shapes = [list(x.shape) for x in program.runs[0]]
        body = program.source[program.source.index("    def forward") :]
        error.add_note(f"seed {seed}, example {shapes}, {program.dynamic_shapes[0]}:\n{body}")
        raise


def _run(program, flags):
    model = build(program.module(), program.runs[0], program.dynamic_shapes, **flags)
    module, counts = program.module(), Counter()
    example_path = run_eagerly(program.module(), program.runs[0]).path
    for inputs in program.runs:
        after = copy.deepcopy(module)
        expected = run_eagerly(after, inputs)
        try:
            actual = model(*inputs)
        except vkc.Error as error:
            if expected.path == example_path or not re.search(
                rf"{FILE}:\d+: .* exported", str(error)
            ):
                raise
            counts["refused for a branch"] += 1
            continue
        labels = [f"{name} at {list(inputs[0].shape)}" for name in program.results]
        assert_matches(actual, expected.outputs, labels=labels)
        module = after
        counts["matched"] += 1
    return counts
