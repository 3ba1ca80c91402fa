"""Writes small ONNX models, and checks what vkc makes of them against ONNX Runtime."""

import json
import os

import numpy as np
import onnx

import vkc
from processes import call


def model_from(text, opset=18, **initializers):
    """`text` is a graph in ONNX's own syntax, and may be followed by functions."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1, "custom": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def save(model, folder, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def onnx_runtime(path):
    """A function from a dictionary of inputs to the outputs, with the graph as it is written."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def check(path, *runs, tolerance=1e-5, **flags):
    """Compiles once, and compares each run. Gives the bundle's first program, as `inspect` does."""
    bundle = path.with_suffix(".vkb")
    vkc.compile(path, bundle, subgroup_size=0, **flags)
    reference = onnx_runtime(path)
    with vkc.load(bundle) as model:
        for inputs in runs:
            for ours, theirs in zip(model(**inputs), reference(inputs), strict=True):
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return json.loads(call("vkc", "inspect", bundle, "--json"))["programs"][0]
