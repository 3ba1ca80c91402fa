"""ONNX's own node tests, read from the installed packages."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

DEBIAN_FOLDER = Path("/usr/share/libonnx-testdata/data/node")

# The inputs that give shapes, axes and modes, by position. They are fixed with --constant.
SHAPE_LIKE = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "CumProd", "CumSum", "Expand"), (1,)),
    **dict.fromkeys(("OneHot", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Unpack"), (1,)),
    **dict.fromkeys(("Unsqueeze", "Upsample"), (1,)),
    **dict.fromkeys(("Col2Im", "DFT", "Dropout"), (1, 2)),
    **dict.fromkeys(("Pad", "STFT"), (1, 3)),
    "Loop": (0,),
    "SplitToSequence": (1,),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    "NonMaxSuppression": (2, 3, 4),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float = 1e-3
    atol: float = 1e-7
    constants: frozenset = frozenset()


def _shape_like_inputs(model):
    return frozenset(
        name
        for node in model.graph.node
        for position, name in enumerate(node.input)
        if position in SHAPE_LIKE.get(node.op_type, (1,) if node.op_type[:6] == "Reduce" else ())
    )


def _with_constants(cases):
    """A test of a function's expanded body fixes the same inputs as the test of the function."""
    for name, case in cases.items():
        whole = cases.get(re.sub("_expanded.*", "", name), case)
        case.constants = _shape_like_inputs(whole.model)
    return cases


def _as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def generated_cases():
    """Those of the `onnx` package."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    cases = {}
    for test in tests:
        inputs, outputs = ([_as_array(v) for v in values] for values in test.data_sets[0])
        cases[test.name] = Case(test.model, inputs, outputs, test.rtol, test.atol)
    return _with_constants(cases)


def _read_tensor(path, declared):
    if not declared.type.HasField("tensor_type"):
        return None
    tensor = onnx.load_tensor(path)
    # That version stored bfloat16 as the integers with its bits.
    if declared.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
        tensor.data_type = onnx.TensorProto.BFLOAT16
    return numpy_helper.to_array(tensor)


def debian_cases():
    """Those of libonnx-testdata."""
    cases = {}
    for folder in sorted(DEBIAN_FOLDER.iterdir()):
        model = onnx.load(folder / "model.onnx")
        inputs, outputs = (
            [
                _read_tensor(folder / "test_data_set_0" / f"{kind}_{i}.pb", declared)
                for i, declared in enumerate(ports)
            ]
            for kind, ports in (("input", model.graph.input), ("output", model.graph.output))
        )
        cases[folder.name] = Case(model, inputs, outputs)
    return _with_constants(cases)


def all_cases():
    suites = {"onnx": generated_cases(), "debian": debian_cases()}
    return {f"{s}/{name}": case for s, cases in suites.items() for name, case in cases.items()}
