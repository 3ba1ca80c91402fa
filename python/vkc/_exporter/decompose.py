"""Has PyTorch make a program functional, and rewrite it in the operators that `vkc ops` lists."""

from __future__ import annotations

import contextlib
import copy
import functools
import warnings
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch
from torch._decomp import decomposition_table
from torch._higher_order_ops import effects
from torch._ops import OpOverload, OpOverloadPacket
from torch.export import ExportedProgram, exported_program
from torch.fx import GraphModule

from vkc._cli import run_cli
from vkc._error import Error
from vkc._exporter import recurrent
from vkc._exporter.aliasing import aliasing_guards, keeping_old_values
from vkc._exporter.control_flow import graphs_in
from vkc._exporter.failures import explain
from vkc._exporter.guards import (
    attach_guards,
    environment_of,
    guards_of,
    has_guards,
    squeeze_guards,
)
from vkc._exporter.masks import with_static_masks
from vkc._exporter.shape_rules import slices_without_guards
from vkc._exporter.states import stored_tensor
from vkc._exporter.suppression import stop_early
from vkc._exporter.watcher import Watcher

# One decomposition may yield an operator that needs another.
_MAX_ROUNDS = 4

# PyTorch 2.11 would drop the check for a singular matrix, since it has no result.
_MATRIX_CHECK = torch.ops.aten._linalg_check_errors.default
if effects._get_effect(_MATRIX_CHECK) is None:
    effects._register_effectful_op(_MATRIX_CHECK, effects._EffectType.ORDERED)


@functools.cache
def supported_operators() -> frozenset[str]:
    lines = run_cli("ops").splitlines()
    return frozenset(line.split()[0] for line in lines if not line.startswith("#"))


def rules_by_overload(decompositions: Any) -> dict[OpOverload, Any]:
    """A user may name an operator by one overload, by all of them, or by its `custom_op`."""
    if not isinstance(decompositions, Mapping):
        raise Error("decompositions must be a dict from operators to functions")
    rules: dict[OpOverload, Any] = {}
    for key, rule in decompositions.items():
        op = getattr(key, "_opoverload", key)
        if not isinstance(op, OpOverload | OpOverloadPacket) or not callable(rule):
            raise Error(
                f"decompositions maps {key!r} to {rule!r}; it must map an operator, such as "
                "torch.ops.library.name, to a function"
            )
        overloads = [op] if isinstance(op, OpOverload) else [getattr(op, x) for x in op.overloads()]
        rules |= dict.fromkeys(overloads, rule)
    return rules


def decompose(program: ExportedProgram, rules: Mapping[OpOverload, Any]) -> ExportedProgram:
    """The user's `rules` come before any other. The result carries its guards."""
    environment = environment_of(program)
    if environment is None:
        return _decompose(program, rules)

    watcher = Watcher(environment)
    # A cached operator would ask no questions.
    environment.fake_tensor_cache.clear()
    # The graph of a user's own trace was built on the shapes that PyTorch gives to slices.
    slices = slices_without_guards() if has_guards(program) else contextlib.nullcontext()
    with watcher.watching(), slices:
        decomposed = _decompose(program, rules)
    traced = guards_of(program) if has_guards(program) else watcher.guards_of_users_trace()
    attach_guards(
        decomposed,
        [*traced, *squeeze_guards(program), *aliasing_guards(program), *watcher.final_guards()],
    )
    return decomposed


def _decompose(program: ExportedProgram, own_rules: Mapping[OpOverload, Any]) -> ExportedProgram:
    """What cannot be decomposed stays, for the compiler to refuse with its source line."""
    supported = supported_operators()
    table = {
        op: rule
        for op, rule in torch.export.default_decompositions().items()
        if str(op) not in supported
    }
    table.update(recurrent.decompositions())
    table.update(own_rules)
    try:
        result = _run(program, table)
    except Exception as error:
        raise Error(f"PyTorch cannot decompose the program:{explain(error, [])}") from error

    # PyTorch's other rules are less well trodden, so each is used only where there is no choice.
    for _ in range(_MAX_ROUNDS):
        nodes = (node for _, each in graphs_in(result.graph_module) for node in each.graph.nodes)
        left = {node.target for node in nodes if str(node.target) not in supported}
        rules = {op: decomposition_table[op] for op in left - table.keys() if _has_rule(op)}
        if not rules:
            break
        table.update(rules)
        try:
            result = _run(program, table)
        except Exception:
            break
    stop_early(result.graph)
    with_static_masks(result)
    return result


def _has_rule(op: Any) -> bool:
    return op in decomposition_table and torch.Tag.nondeterministic_seeded not in op.tags


def _run(program: ExportedProgram, table: dict[Any, Any]) -> ExportedProgram:
    copies = mock.patch.object(exported_program, "_remove_unnecessary_copy_op_pass", _drop_copies)
    with warnings.catch_warnings(), torch.no_grad(), copies:
        # PyTorch warns of its own use of calls that it has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        untied = _without_tied_buffers(program)
        unlifted = untied.module
        untied.module = lambda *args, **kwargs: keeping_old_values(unlifted(*args, **kwargs))
        result = untied.run_decompositions(dict(table))
    for name in _unused_buffers(program):
        (result.state_dict if name in result.state_dict else result.constants)[name] = (
            stored_tensor(program, name)
        )
    return result


def _unused_buffers(program: ExportedProgram) -> list[str]:
    buffers = program.graph_signature.inputs_to_buffers
    inputs = program.graph.find_nodes(op="placeholder")
    return [buffers[node.name] for node in inputs if node.name in buffers and not node.users]


def _without_tied_buffers(program: ExportedProgram) -> ExportedProgram:
    """A graph uses one name of a tied buffer, but PyTorch cannot write to it while it has two."""
    untied = copy.copy(program)
    untied._state_dict, untied._constants = dict(program.state_dict), dict(program.constants)
    for name in _unused_buffers(program):
        tensors = untied.state_dict if name in untied.state_dict else untied.constants
        tensors[name] = torch.empty_like(tensors[name])
    return untied


def _drop_copies(module: GraphModule, signature: Any) -> tuple[GraphModule, Any]:
    """PyTorch's own pass drops every copy into a buffer, with its broadcast and its cast."""
    written = signature.buffers_to_mutate | signature.parameters_to_mutate
    with module._set_replace_hook(signature.get_replace_hook()):
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy.default):
            result = node.meta["val"]
            source: Any = getattr(node.args[1], "meta", {}).get("val")
            is_same = isinstance(source, torch.Tensor) and source.dtype == result.dtype
            if node.name in written and is_same and str(source.shape) == str(result.shape):
                node.replace_all_uses_with(node.args[1])
                module.graph.erase_node(node)
    module.recompile()
    return module, signature
