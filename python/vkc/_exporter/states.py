"""Finds which tensors of which methods are one state."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from vkc._error import Error
from vkc._exporter.graph import bytes_of

STATE_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
STORED_INPUTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Stored(NamedTuple):
    """A parameter, buffer or constant of one method."""

    method: str
    name: str
    tensor: torch.Tensor


def stored_tensor(program: ExportedProgram, name: str) -> torch.Tensor:
    tensor = program.state_dict.get(name)
    return program.constants[name] if tensor is None else tensor


def find_states(programs: Mapping[str, ExportedProgram]) -> dict[str, Stored]:
    """For each name of a state, the tensor that gives the state its own name and first value.

    A tensor is a state if a method writes to it. So is any that shares its name or its memory.
    """
    everything = [
        Stored(method, spec.target, stored_tensor(program, spec.target))
        for method, program in programs.items()
        for spec in program.graph_signature.input_specs
        if spec.kind in STORED_INPUTS
    ]
    written = [
        spec.target
        for program in programs.values()
        for spec in program.graph_signature.output_specs
        if spec.kind in STATE_MUTATIONS
    ]
    states: dict[str, Stored] = {}
    for name in written:
        if name not in states:
            members = _reached_from(name, everything)
            _check_agreement(members)
            states |= dict.fromkeys((member.name for member in members), members[0])
    _refuse_overlaps(programs, everything, states)
    return states


def _memory_of(tensor: torch.Tensor) -> Hashable:
    if tensor.layout != torch.strided or not tensor.data_ptr():
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _reached_from(name: str, everything: list[Stored]) -> list[Stored]:
    names = {name}
    while True:
        memories = {_memory_of(each.tensor) for each in everything if each.name in names}
        members = [each for each in everything if _memory_of(each.tensor) in memories]
        if all(member.name in names for member in members):
            return members
        names |= {member.name for member in members}


def _check_agreement(members: list[Stored]) -> None:
    first = members[0]
    for other in members[1:]:
        a, b = first.tensor, other.tensor
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            raise Error(
                f"the buffer '{other.name}' is {a.dtype} {list(a.shape)} in one method and "
                f"{b.dtype} {list(b.shape)} in another; buffers of one name are one state"
            )
        if _memory_of(a) != _memory_of(b) and bytes_of(a) != bytes_of(b):
            warnings.warn(
                f"the buffer '{other.name}' starts with different values in '{first.method}' and "
                f"'{other.method}'; buffers of one name are one state, which starts as in "
                f"'{first.method}'. Rename one of them to keep them apart",
                stacklevel=1,
            )


def _refuse_overlaps(
    programs: Mapping[str, ExportedProgram], everything: list[Stored], states: Mapping[str, Stored]
) -> None:
    """A write to a state would not reach a tensor that is another view of its memory."""
    used = {
        (method, spec.target)
        for method, program in programs.items()
        for node, spec in zip(
            program.graph.nodes, program.graph_signature.input_specs, strict=False
        )
        if node.users
    }
    live = [each for each in everything if (each.method, each.name) in used or each.name in states]
    for state, other in itertools.product([each for each in live if each.name in states], live):
        if states.get(other.name) is not states[state.name] and _overlap(
            state.tensor, other.tensor
        ):
            raise Error(
                f"'{other.name}' shares part of its memory with the state '{state.name}', which "
                "vkc cannot follow; keep one buffer, and take the view of it in forward"
            )


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.layout != torch.strided or b.layout != torch.strided or not a.data_ptr():
        return False
    if a.untyped_storage().data_ptr() != b.untyped_storage().data_ptr():
        return False
    if a.dtype != b.dtype:
        return True
    marks = torch.zeros(a.untyped_storage().nbytes() // a.element_size(), dtype=torch.bool)
    marks.as_strided(a.shape, a.stride(), a.storage_offset()).fill_(True)
    return bool(marks.as_strided(b.shape, b.stride(), b.storage_offset()).any())
