"""vkc.export: from PyTorch to model.fb. Only this package needs torch."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from vkc._error import Error
from vkc._export import is_same_file
from vkc._exporter.capture import capture, load_program
from vkc._exporter.decompose import decompose, rules_by_overload
from vkc._exporter.importance import MeasuredSamples, measuring
from vkc._exporter.model_file import metadata_entries, write_model
from vkc._exporter.observe import observe
from vkc._exporter.record import record_graph
from vkc._exporter.samples import calibration_samples, example_samples
from vkc._exporter.shape_rules import selections_that_broadcast


@selections_that_broadcast()
def export_model(
    model: Any,
    example_inputs: Any,
    path: str | os.PathLike[str],
    dynamic_shapes: Any,
    calibration: Any,
    decompositions: Any,
    metadata: Mapping[str, str | bytes],
) -> None:
    entries = metadata_entries(metadata)
    rules = rules_by_overload(decompositions or {})
    for source in model.values() if isinstance(model, Mapping) else [model]:
        if isinstance(source, str | os.PathLike) and is_same_file(source, path):
            raise Error(f"{path} is the program that is being exported; write to a new .fb file")
    if isinstance(model, torch.nn.Module):
        methods = {"forward": capture(model, example_inputs, dynamic_shapes)}
    elif dynamic_shapes is not None:
        raise Error(
            "an exported program has its shapes already; give dynamic_shapes to torch.export"
        )
    elif isinstance(model, Mapping):
        methods = {str(name): _as_program(program) for name, program in model.items()}
    else:
        methods = {"forward": _as_program(model)}
    if not methods:
        raise Error("there is no method to export")
    programs = {name: decompose(program, rules) for name, program in methods.items()}
    graph = record_graph(programs)
    samples = calibration_samples(methods, calibration)
    if isinstance(calibration, MeasuredSamples):
        calibration.meter.annotate(graph)
    else:
        samples = measuring(graph, programs, samples)
    observe(graph, programs, example_samples(methods), samples)
    graph.add_entries(entries)
    write_model(graph, path)


def _as_program(model: Any) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        return model
    if isinstance(model, str | os.PathLike):
        return load_program(model)
    raise Error(
        f"cannot export a {type(model).__name__}; give a torch.nn.Module, a program from "
        "torch.export.export, the path of a .pt2 file, or a dict of programs"
    )
