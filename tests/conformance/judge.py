"""Takes the samples of one entry and type through export, compile and run."""

import re
import warnings

import vkc
from conformance.samples import RANDOM, cases_of
from e2e.harness import Together, as_array, exported, load, mismatch

PASSED = "passed"
# Compilation refused it for a limit that `vkc ops` states.
REFUSED = "refused"
# torch.export cannot capture it, so it never reaches the compiler.
NOT_CAPTURED = "not captured"
# An int64 input or output needs more than 32 bits, a limit that `vkc ops` states.
OVERFLOWED = "overflowed"
# It drew random numbers, in the right shapes and types. e2e/test_random.py tests their values.
DRAWN = "drawn"
WRONG = "wrong"
FAILED = "failed"

_STATED_LIMITS = re.compile(
    "|".join(
        (
            r"this operator is not supported",
            r"the element type \w+ is not supported",
            r"is not a tensor or a real number",
            r"does not fit in (32|64) bits",
            r"dimensions; the limit is 8",
            r"a size has no upper bound",
            r"it takes no dim, but for a vector",
            r"an index must be int64 or int32",
            r"a mask must have a dimension",
            r"an integer range needs whole bounds",
            r"its dropout is not supported",
            r"a static size of at most",
            r"it needs a floating type",
        )
    )
)
_NOT_CAPTURED = re.compile(
    "torch.export cannot capture|cannot decompose.*depends on the values in a tensor", re.DOTALL
)


def judge(name, dtype, flags):
    """Gives {sample number: [verdict, detail]}."""
    verdicts = {}
    pending = [cases_of(name, dtype)]
    while pending:
        group = pending.pop()
        if not group:
            continue
        try:
            verdicts.update(_run(group, flags, name in RANDOM))
        except vkc.Error as error:
            refusals = _refusals(str(error), list(group))
            verdicts.update(refusals)
            if refusals:
                pending.append({n: case for n, case in group.items() if n not in refusals})
            elif len(group) > 1:
                pending += [{n: case} for n, case in group.items()]
            else:
                verdicts[next(iter(group))] = [_verdict_of(str(error)), str(error)[:600]]
    return dict(sorted(verdicts.items()))


def _run(group, flags, is_random):
    together = Together([case for case, _ in group.values()])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with exported(together, together.inputs) as graph:
            outputs = load(graph, **flags)(*map(_as_input, together.inputs))
    if len(outputs) != sum(len(expected) for _, expected in group.values()):
        raise vkc.Error(f"there are {len(outputs)} outputs, which is not PyTorch's number")
    actual = iter(outputs)
    verdicts = {}
    for number, (_, expected) in group.items():
        pairs = [(next(actual), wanted) for wanted in expected]
        faults = [mismatch(*pair) for pair in pairs]
        detail = "; ".join(f"output {i}: {fault}" for i, fault in enumerate(faults) if fault)
        alike = all((x.shape, x.dtype) == (y.shape, as_array(y).dtype) for x, y in pairs)
        verdicts[number] = [
            PASSED if not detail else DRAWN if is_random and alike else WRONG,
            detail,
        ]
    return verdicts


def _as_input(tensor):
    return as_array(tensor.to_dense().resolve_conj().resolve_neg())


def _refusals(message, numbers):
    """The error lists every refused node with its module, which says whose sample it is."""
    lines = {}
    for line in message.splitlines():
        if found := re.search(r" in cases\.(\d+):", line):
            lines.setdefault(numbers[int(found[1])], line.strip())
    return {number: [_verdict_of_line(line), line] for number, line in lines.items()}


def _verdict_of_line(line):
    return REFUSED if _STATED_LIMITS.search(line) else FAILED


def _verdict_of(message):
    if _NOT_CAPTURED.search(message):
        return NOT_CAPTURED
    if re.search("an int64 result does not fit|which does not fit 32 bits", message):
        return OVERFLOWED
    return _verdict_of_line(message) if "cannot compile" in message else FAILED
