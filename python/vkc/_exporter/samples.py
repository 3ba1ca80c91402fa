"""The inputs on which a program is run at export: its example, and those of `calibration`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from vkc._error import Error

# A smaller tensor of zeros or ones may be meant, as an offset or a scale is.
_LEAST_BLANK_SIZE = 16


class Sample(NamedTuple):
    method: str
    # How a message names it.
    label: str
    # One for each of the program's user inputs.
    inputs: list[Any]


def example_samples(programs: Mapping[str, ExportedProgram]) -> Iterator[Sample]:
    """A program that has lost its example, or has one without data, gives none."""
    for method, program in programs.items():
        if program.example_inputs is None:
            continue
        inputs = _flatten(program, *program.example_inputs)
        if not any(isinstance(x, torch.Tensor) and (x.is_meta or is_fake(x)) for x in inputs):
            label = "the example inputs" + (f" of '{method}'" if len(programs) > 1 else "")
            yield Sample(method, label, [_noise_if_blank(x) for x in inputs])


def calibration_samples(
    programs: Mapping[str, ExportedProgram], calibration: Any
) -> Iterator[Sample]:
    if calibration is None:
        return
    if isinstance(calibration, Mapping) and calibration.keys() <= programs.keys():
        lists = [
            (method, f"calibration['{method}']", calibration[method]) for method in calibration
        ]
    elif len(programs) == 1:
        lists = [(next(iter(programs)), "calibration", calibration)]
    else:
        raise Error(f"calibration must be a dict with a list for some of {', '.join(programs)}")
    for method, name, samples in lists:
        if not isinstance(samples, Iterable) or isinstance(samples, Mapping | torch.Tensor | str):
            raise Error(f"{name} must be a list of samples, each given as example_inputs is")
        for number, sample in enumerate(samples):
            label = f"{name}[{number}]"
            try:
                yield Sample(method, label, _as_inputs(programs[method], sample))
            except (TypeError, ValueError) as error:
                raise Error(f"{label} does not fit the model: {error}") from error


def _noise_if_blank(example: Any) -> Any:
    """torch.zeros and torch.ones stand for a shape, and say nothing of the values to come."""
    if (
        isinstance(example, torch.Tensor)
        and example.layout == torch.strided
        and example.is_floating_point()
        and example.numel() >= _LEAST_BLANK_SIZE
        and any(bool((example == blank).all()) for blank in (0, 1))
    ):
        noise = torch.rand(example.shape, generator=torch.Generator().manual_seed(0))
        return torch.empty_like(example).copy_(noise)
    return example


def _flatten(program: ExportedProgram, args: Any, kwargs: Mapping[str, Any]) -> list[Any]:
    """An argument may be given by position or by name, whichever way the example had it."""
    positional, keywords = program.call_spec.in_spec.children()
    names = program.module_call_graph[0].signature.forward_arg_names or []
    names = [*names[: positional.num_children], *keywords.context]
    trees = [*positional.children(), *keywords.children()]
    rest = names[len(args) :]
    if len(args) + len(kwargs) != len(trees) or set(rest) != kwargs.keys():
        given = ", ".join([f"{len(args)} by position", *kwargs])
        raise ValueError(f"its inputs are {', '.join(names)}, but the sample has {given}")
    arguments = [*args, *(kwargs[name] for name in rest)]
    return [
        leaf
        for tree, argument in zip(trees, arguments, strict=True)
        for leaf in tree.flatten_up_to(_in_containers_of(tree, argument))
    ]


def _in_containers_of(tree: Any, argument: Any) -> Any:
    leaves = pytree.tree_leaves(argument)
    is_sequence = tree.type in (list, tuple) and len(leaves) == tree.num_leaves
    return tree.unflatten(leaves) if is_sequence else argument


def _as_inputs(program: ExportedProgram, sample: Any) -> list[Any]:
    if isinstance(sample, Mapping):
        given = _flatten(program, (), sample)
    else:
        given = _flatten(program, sample if isinstance(sample, tuple | list) else (sample,), {})
    specs = program.graph_signature.input_specs
    placeholders = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
    nodes = [node for node, spec in placeholders if spec.kind == InputKind.USER_INPUT]
    return [
        _like(node.name, node.meta.get("val"), each)
        for node, each in zip(nodes, given, strict=True)
    ]


def _like(name: str, traced: Any, given: Any) -> Any:
    """`given` in the type, on the device and in the memory order that the graph was traced for."""
    if not isinstance(traced, torch.Tensor):
        return given
    try:
        tensor = torch.as_tensor(given).detach()
    except RuntimeError as error:
        raise TypeError(f"'{name}' must be a tensor, not {type(given).__name__}") from error
    sizes = zip(traced.shape, tensor.shape, strict=False)
    if (
        tensor.is_floating_point() != traced.is_floating_point()
        or tensor.ndim != traced.ndim
        or any(isinstance(wanted, int) and size != wanted for wanted, size in sizes)
    ):
        shape = ", ".join(str(size) if isinstance(size, int) else "?" for size in traced.shape)
        raise ValueError(
            f"'{name}' is {tensor.dtype} {list(tensor.shape)}, but must be {traced.dtype} [{shape}]"
        )
    order = sorted(range(traced.ndim), key=lambda axis: -_hint(traced.stride(axis)))
    like = torch.empty_permuted(tensor.shape, order, dtype=traced.dtype, device=traced.device)
    return like.copy_(tensor)


def _hint(size: Any) -> int:
    return size if isinstance(size, int) else size.node.hint or 0
