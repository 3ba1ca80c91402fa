"""Runs one node test through the `vkc` command, and compares as ONNX's own runner does."""

import fnmatch
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

PASSED, INEXACT, REFUSED, WRONG, FAILED = "passed", "inexact", "refused", "wrong", "failed"
# ONNX has since changed the answer: vkc's is that of its present reference evaluator.
SUPERSEDED = "superseded"
# The test expects one sample of NumPy's generator.
RANDOM = "random"
# The last two, from `vkc eval` and `vkc run`, are for a test whose input does not have the shape
# that its model declares.
REFUSALS = (
    "cannot compile",
    "not supported",
    "has the shape [1], but must have",
    "has shape [1], but the model takes",
)
BFLOAT16_RTOL = 2**-6

# Tests whose own tolerance asks for more than their graph's arithmetic gives. They do not count as
# passed, and are wrong if they are off by more than this absolute error.
BEYOND_THE_ARITHMETIC = {
    # log(1 + tiny) as the graph spells it is 0, in ONNX's reference evaluator too. Only a compiled
    # model recognises the log-softmax.
    "*/test_logsoftmax_small_log_probability_*_expanded": 2**-10,
    "*/test_logsoftmax_small_log_probability_*_expanded_ver18": 2**-10,
    # Where the true value is 0, the expected one is NumPy's rounding error.
    "*/test_dft*": 1e-5,
    # The expected value is rounded to float16 after each step, and vkc rounds less often.
    "*/test_*fp16*": 2**-9,
}
# float64 is computed in 32 bits, where these inputs are other numbers.
BEYOND_32_BITS = {"onnx/test_log1p_near_negative_one_float64": [np.array([-np.inf])]}


def _at_boundary(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _write_inputs(case, folder):
    """Gives the flags that describe the model, and those that give a run its inputs."""
    model_flags, run_flags, sizes = [], [], {}
    for i, (declared, value) in enumerate(zip(case.model.graph.input, case.inputs, strict=True)):
        if not isinstance(value, np.ndarray) or _at_boundary(value).dtype.kind not in "biuf":
            continue
        file = folder / f"input{i}.npy"
        np.save(file, _at_boundary(value))
        if declared.name in case.constants:
            model_flags += ["--constant", f"{declared.name}={file}"]
            continue
        run_flags += ["-i", f"{declared.name}={file}"]
        dimensions = declared.type.tensor_type.shape.dim
        for axis, size in enumerate(value.shape):
            if axis >= len(dimensions) or not dimensions[axis].HasField("dim_value"):
                sizes[f"{declared.name}:{axis}"] = size
    return model_flags + [f"--dim={name}={size}" for name, size in sizes.items()], run_flags


def _difference(case, expected, found, atol):
    rtol = max(case.rtol, BFLOAT16_RTOL) if expected.dtype.name == "bfloat16" else case.rtol
    expected = _at_boundary(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    is_close = found == expected
    if expected.dtype.kind == "f":
        is_close = np.isclose(found.astype(float), expected, rtol, atol, equal_nan=True)
    if np.all(is_close):
        return None
    wrong = ~is_close
    return f"{wrong.sum()} of {wrong.size} differ: {found[wrong][:3]}, not {expected[wrong][:3]}"


def _todays_answer(case):
    names = [declared.name for declared in case.model.graph.input]
    return ReferenceEvaluator(case.model).run(None, dict(zip(names, case.inputs, strict=True)))


def _compare(name, case, outputs):
    if "test_bernoulli" in name:
        found, sample = outputs[0], case.outputs[0]
        is_alike = (found.dtype, found.shape) == (sample.dtype, sample.shape)
        return RANDOM if is_alike and np.isin(found, (0, 1)).all() else WRONG, "it is random"

    def differences(atol, expected=case.outputs):
        pairs = zip(expected, outputs, strict=True)
        return "; ".join(filter(None, (_difference(case, *pair, atol) for pair in pairs)))

    if not (reason := differences(case.atol)):
        return PASSED, ""
    if name.startswith("debian/") and not differences(case.atol, _todays_answer(case)):
        return SUPERSEDED, reason
    if name in BEYOND_32_BITS and not differences(0, BEYOND_32_BITS[name]):
        return INEXACT, reason
    bounds = [e for tests, e in BEYOND_THE_ARITHMETIC.items() if fnmatch.fnmatchcase(name, tests)]
    return INEXACT if bounds and not differences(bounds[0]) else WRONG, reason


def judge(name, case, on_gpu):
    """Gives a verdict, and its reason."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model, bundle = folder / "model.onnx", folder / "model.vkb"
        model.write_bytes(case.model.SerializeToString())
        model_flags, run_flags = _write_inputs(case, folder)
        commands = [["eval", model, *model_flags, *run_flags, "-o", folder]]
        if on_gpu:
            commands = [
                ["compile", model, *model_flags, "--subgroup-size=0", "-o", bundle],
                ["run", bundle, *run_flags, "-o", folder],
            ]
        for command in commands:
            done = subprocess.run(["vkc", *command], capture_output=True, errors="replace")
            if done.returncode != 0:
                is_refusal = any(words in done.stderr for words in REFUSALS)
                verdict = REFUSED if is_refusal and done.returncode == 1 else FAILED
                return verdict, " ".join((done.stdout + done.stderr).replace(temporary, "").split())
        outputs = [np.load(folder / f"output{i}.npy") for i in range(len(case.outputs))]
    return _compare(name, case, outputs)
