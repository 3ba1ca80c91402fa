"""Rewrites a selection by a boolean mask to have a static shape, where the result allows.

In `y[m] = f(x[m])`, the number of rows of `x[m]` depends on data, but no result shows it. If `f`
treats each row alone, it may as well get all of them, and `where` keeps those that `m` chose. A
sum, a mean or an extreme of the rows leaves out the others in the same way.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from vkc._exporter import formulas
from vkc._exporter.guards import packet_of

aten = torch.ops.aten

# These keep rows apart whenever their result has the rows as one of its axes.
_ROW_WISE = (
    aten.alias, aten.clone, aten._to_copy, aten.permute, aten.transpose, aten.unsqueeze,
    aten.squeeze, aten.expand, aten.select, aten.linear, aten.matmul, aten.mm, aten.addmm, aten.bmm,
    aten.mv, aten.embedding, aten.layer_norm, aten.native_layer_norm, aten.rms_norm, aten.sum,
    aten.mean, aten.amax, aten.amin, aten.argmax, aten.argmin, aten.max, aten.min, aten.any,
    aten.var, aten.linalg_vector_norm, aten.masked_fill, aten.where, aten.full_like, aten.full,
    aten.copy, aten.gelu, aten.split_with_sizes,
)  # fmt: skip
# These do unless they work along the rows. The axis is argument 1, or 0 if it is left out.
_ALONG_AN_AXIS = (
    aten.softmax,
    aten._softmax,
    aten.log_softmax,
    aten._log_softmax,
    aten.slice,
    aten.cat,
    aten.cumsum,
    aten.gather,
)
_REDUCTIONS = {
    aten.sum.default: "sum", aten.sum.dim_IntList: "sum", aten.mean.default: "mean",
    aten.mean.dim: "mean", aten.amax.default: "max", aten.max.default: "max",
    aten.amin.default: "min", aten.min.default: "min",
}  # fmt: skip


def with_static_masks(program: ExportedProgram) -> None:
    """Changes a decomposed program. What cannot be rewritten stays as it is."""
    # The selections that each mask makes.
    groups: list[list[Node]] = []
    for node in program.graph.nodes:
        if _mask_of(node) and node.target is not aten.index_put.default:
            alike = (each for each in groups if _is_same(_mask_of(each[0]), _mask_of(node)))
            if group := next(alike, None):
                group.append(node)
            else:
                groups.append([node])
    with program.graph_module._set_replace_hook(program.graph_signature.get_replace_hook()):
        for selections in groups:
            rows = _Rows(selections)
            if rows.can_be_static():
                rows.make_static()
    program.graph_module.recompile()


def _value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else node


def _mask_of(node: Node) -> Node | None:
    """Of a call that reads or writes by one mask over the first axes."""
    mask = None
    if node.target in (aten.index.Tensor, aten.index_put.default) and len(node.args[1]) == 1:
        mask = node.args[1][0]
    elif node.target is aten.masked_select.default:
        is_whole = str(_value(node.args[0]).shape) == str(_value(node.args[1]).shape)
        mask = node.args[1] if is_whole else None
    return mask if mask is not None and _value(mask).dtype == torch.bool else None


def _is_same(a: Any, b: Any) -> bool:
    """`y[y < 0] = -y[y < 0]` computes its mask twice."""
    if not isinstance(a, Node) or not isinstance(b, Node) or a is b:
        return bool(a == b)
    (xs, x_tree), (ys, y_tree) = (pytree.tree_flatten((n.args, n.kwargs)) for n in (a, b))
    is_pure = torch.Tag.nondeterministic_seeded not in getattr(a.target, "tags", ())
    is_alike = a.op == "call_function" and (a.target, x_tree) == (b.target, y_tree)
    return is_pure and is_alike and all(map(_is_same, xs, ys))


class _Rows:
    """The calls that work on the rows which one mask selects."""

    def __init__(self, selections: list[Node]) -> None:
        self._selections = selections
        # PyTorch may give the number of rows a new symbol each time.
        self._counts = {sympy.sympify(_value(node).shape[0]) for node in selections}
        self._mask: Any = _mask_of(selections[0])
        self._graph = selections[0].graph
        self._holders = {node for node in self._graph.nodes if self._has_count(_value(node))}
        self._calls = [
            node
            for node in self._graph.nodes
            if node in self._holders or self._holders.intersection(node.all_input_nodes)
        ]
        self._at = selections[0]

    def _has_count(self, value: Any) -> bool:
        sizes = [s for each in pytree.tree_leaves(value) for s in getattr(each, "shape", [each])]
        symbolic = torch.SymInt | torch.SymFloat | torch.SymBool
        return any(isinstance(s, symbolic) and self._counts & set(free_symbols(s)) for s in sizes)

    def _axis(self, node: Any) -> int | None:
        """That of the rows, if the tensor has them as just one."""
        shape = [*map(sympy.sympify, getattr(_value(node), "shape", ()))]
        axes = [axis for axis, size in enumerate(shape) if size.has(*self._counts)]
        return axes[0] if len(axes) == 1 and shape[axes[0]] in self._counts else None

    def can_be_static(self) -> bool:
        is_from_data = all(
            count.is_Symbol and free_unbacked_symbols(count) for count in self._counts
        )
        is_first = not free_unbacked_symbols(_value(self._mask))
        return is_from_data and is_first and all(map(self._is_allowed, self._calls))

    def _is_allowed(self, node: Node) -> bool:
        if mask := _mask_of(node):
            return _is_same(mask, self._mask) and node.args[0] not in self._holders
        if self._is_about_the_count(node) or self._reduction(node):
            return True
        if node.target is operator.getitem:
            return self._axis(node) is not None
        results = pytree.tree_leaves(_value(node))
        if not results or any(self._axis(each) is None for each in results):
            return False
        operands = [each for each in node.all_input_nodes if each in self._holders]
        numbers = [each for each in operands if not isinstance(_value(each), torch.Tensor)]
        packet = packet_of(node)
        if packet in (aten.view, aten._unsafe_view, aten.expand, aten.full):
            if any(each.target is not aten.sym_size.int for each in numbers):
                return False
        elif numbers:
            return False
        if packet in (aten.view, aten._unsafe_view):
            before = (_value(x).shape[: self._axis(x)] for x in (node, node.args[0]))
            return len({sympy.sympify(math.prod(shape)) for shape in before}) == 1
        if packet in _ALONG_AN_AXIS:
            axis = node.args[1] if len(node.args) > 1 else 0
            return bool(axis % _value(node).ndim != self._axis(node))
        if packet in (aten.linear, aten.matmul, aten.mm, aten.addmm, aten.bmm, aten.mv):
            return len(operands) == 1
        if packet in (aten.layer_norm, aten.native_layer_norm, aten.rms_norm):
            return self._axis(node.args[0]) < _value(node.args[0]).ndim - len(node.args[1])
        if packet is aten.embedding:
            return node.args[0] not in self._holders
        return packet in _ROW_WISE or torch.Tag.pointwise in getattr(node.target, "tags", ())

    def _is_about_the_count(self, node: Node) -> bool:
        """PyTorch's own checks that the count is between none and all."""
        if node.target in (aten.sym_size.int, aten._assert_tensor_metadata.default):
            return True
        if node.target in (aten._assert_scalar.default, aten.sym_constrain_range_for_size.default):
            return node.args[0].target is aten.sym_size.int or self._is_about_the_count(
                node.args[0]
            )
        if (
            node.target not in (operator.ge, operator.gt, operator.le, operator.eq)
            or not node.users
        ):
            return False
        if any(user.target is not aten._assert_scalar.default for user in node.users):
            return False
        a, b = (sympy.sympify(_value(each)) for each in node.args)
        if a not in self._counts or node.target is operator.eq:
            return {a, b} <= self._counts
        if node.target is not operator.le:
            least = b + 1 if node.target is operator.gt else b
            # An extreme gets a check of its own that there is a row.
            return least == 0 or (
                least == 1 and any(self._reduction(n) in ("max", "min") for n in self._calls)
            )
        mask = _value(self._mask)
        return formulas.always(sympy.Le(mask.numel(), b), mask.fake_mode.shape_env.var_to_range)

    def _reduction(self, node: Node) -> str | None:
        is_over_rows = (
            node not in self._holders and self._axis(next(iter(node.args), None)) is not None
        )
        return _REDUCTIONS.get(node.target) if is_over_rows else None

    def _call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        with self._graph.inserting_before(self._at):
            node = self._graph.call_function(op, args, kwargs)
        origin = ("stack_trace", "nn_module_stack")
        node.meta = {key: self._at.meta[key] for key in origin if key in self._at.meta}
        self._infer(node)
        return node

    def _infer(self, node: Node) -> None:
        args, kwargs = map_arg((node.args, node.kwargs), _value)
        with _value(self._mask).fake_mode:
            node.meta["val"] = node.target(*args, **kwargs)
        node.meta.pop("unbacked_bindings", None)

    def _shape(self, x: Node) -> list[Any]:
        return [
            size if isinstance(size, int) else self._call(aten.sym_size.int, x, axis)
            for axis, size in enumerate(_value(x).shape)
        ]

    def _spread(self, mask: Node, rank: int) -> Node:
        """The mask with axes added at its end."""
        while _value(mask).ndim < rank:
            mask = self._call(aten.unsqueeze.default, mask, -1)
        return mask

    def make_static(self) -> None:
        plans = [(n, self._reduction(n), self._axis(next(iter(n.args), None))) for n in self._calls]
        checks = [n for n in self._calls if self._is_about_the_count(n)]
        checks = [n for n in checks if n.target is not aten.sym_size.int]
        for node in reversed(checks):
            self._graph.erase_node(node)
        for node, reduction, axis in plans:
            self._at = node
            if node in checks:
                continue
            if node in self._selections:
                new = self._all_rows(node)
            elif _mask_of(node):
                new = self._written(node)
            elif reduction and axis is not None:
                new = self._reduced(node, reduction, axis)
            else:
                self._infer(node)
                continue
            node.replace_all_uses_with(new)
            self._graph.erase_node(node)

    def _all_rows(self, node: Node) -> Node:
        """Those left out become zeros, which are safe even as indices."""
        x, rank = node.args[0], _value(self._mask).ndim
        left_out = self._spread(self._call(aten.logical_not.default, self._mask), _value(x).ndim)
        cleared = self._call(aten.masked_fill.Scalar, x, left_out, 0)
        return self._call(aten._unsafe_view.default, cleared, [-1, *self._shape(x)[rank:]])

    def _written(self, node: Node) -> Node:
        target, _, rows, *accumulate = node.args
        shape, rank = self._shape(target), _value(self._mask).ndim
        rows = self._call(aten.expand.default, rows, [-1, *shape[rank:]])
        rows = self._call(aten.clone.default, rows, memory_format=torch.contiguous_format)
        rows = self._call(aten._unsafe_view.default, rows, shape)
        if any(accumulate):
            rows = self._call(aten.add.Tensor, target, rows)
        return self._call(aten.where.self, self._spread(self._mask, len(shape)), rows, target)

    def _reduced(self, node: Node, reduction: str, axis: int) -> Node:
        x, *rest = node.args
        dtype, rank = _value(x).dtype, _value(x).ndim
        chosen = self._call(aten.clone.default, self._mask, memory_format=torch.contiguous_format)
        chosen = self._spread(self._call(aten._unsafe_view.default, chosen, [-1]), rank - axis)
        neutral: Any = 0
        if reduction in ("max", "min"):
            self._call(
                aten._assert_async.msg,
                self._call(aten.any.default, chosen),
                "the mask selects nothing",
            )
            neutral = _extreme(dtype, greatest=reduction == "min")
        x = self._call(
            aten.masked_fill.Scalar, x, self._call(aten.logical_not.default, chosen), neutral
        )
        result = self._call(node.target, x, *rest, **node.kwargs)
        if reduction != "mean":
            return result
        share = self._call(
            aten.mean.default, self._call(aten._to_copy.default, chosen, dtype=torch.float32)
        )
        return self._call(aten.div.Tensor, result, share)


def _extreme(dtype: torch.dtype, greatest: bool) -> Any:
    if dtype.is_floating_point:
        return math.inf if greatest else -math.inf
    if dtype == torch.bool:
        return greatest
    return torch.iinfo(dtype).max if greatest else torch.iinfo(dtype).min
