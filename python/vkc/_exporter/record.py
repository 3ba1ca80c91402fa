"""Records functional exported programs as one graph, with shared weights and state."""

from __future__ import annotations

import math
import operator
import warnings
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from vkc._error import Error
from vkc._exporter import control_flow, formulas, names
from vkc._exporter.conditions import require_guards
from vkc._exporter.constants import Constants
from vkc._exporter.graph import Call, Graph, Method, Port, State, Value, ValueRef, Weight, bytes_of
from vkc._exporter.guards import guards_of, is_one_in_example, squeezed_sizes
from vkc._exporter.sizes import Sizes
from vkc._exporter.states import STATE_MUTATIONS, STORED_INPUTS, find_states, stored_tensor

aten = torch.ops.aten

# They ask how PyTorch laid a tensor out, which only PyTorch knows.
_LAYOUT_QUERIES = (
    aten.sym_stride.int,
    aten.sym_storage_offset.default,
    aten.sym_is_contiguous.default,
)
_ROUNDINGS = (math.trunc, math.floor, math.ceil, round, torch.sym_int)
_NUMBER_OPERATORS = {
    operator.and_: "and",
    operator.or_: "or",
    torch.sym_not: "not",
    torch.sym_int: "trunc",
    math.pow: "pow",
}


def record_graph(programs: Mapping[str, ExportedProgram]) -> Graph:
    store = _Store(programs)
    for name, program in programs.items():
        store.graph.methods.append(_MethodRecorder(name, program, store).record())
    return store.graph


class _Store:
    """The weights, each stored once however many names it has, and the states."""

    def __init__(self, programs: Mapping[str, ExportedProgram]) -> None:
        self.graph = Graph()
        self._alike: dict[Any, list[int]] = defaultdict(list)
        self.states = find_states(programs)
        self._state_ids: dict[str, int] = {}

    def weight(self, name: str, tensor: torch.Tensor) -> int:
        if tensor.is_meta or tensor.layout != torch.strided:
            raise Error(f"'{name}' is not a dense tensor with data; load it, or call to_dense()")
        data = bytes_of(tensor)
        crc = zlib.crc32(data)
        alike = self._alike[tensor.dtype, tensor.shape, crc]
        for index in alike:
            stored = self.graph.weights[index].tensor
            if stored.is_set_to(tensor) or bytes_of(stored) == data:
                return index
        alike.append(len(self.graph.weights))
        self.graph.weights.append(Weight(name, tensor, crc))
        return alike[-1]

    def state(self, name: str) -> int:
        _, name, tensor = self.states[name]
        if name not in self._state_ids:
            self._state_ids[name] = len(self.graph.states)
            initial = self.weight(name, tensor) if tensor.count_nonzero() else -1
            self.graph.states.append(State(name, tensor.dtype, tuple(tensor.shape), initial))
        return self._state_ids[name]


class _MethodRecorder:
    def __init__(self, name: str, program: ExportedProgram, store: _Store) -> None:
        self.program = program
        self.store = store
        self.method = Method(name)
        self.sizes = Sizes(program, self.method)
        self.constants = Constants(program, store.states)
        # What each node is as an argument: a value, a list of them, or a literal.
        self.arguments: dict[Node, Any] = {}

    def record(self) -> Method:
        graph = self.program.graph
        specs = self.program.graph_signature.input_specs
        spellings = iter(names.input_spellings(self.program))
        for node, spec in zip(graph.find_nodes(op="placeholder"), specs, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                self.arguments[node] = self.add_input(node, next(spellings) or node.name)
            elif spec.kind in STORED_INPUTS and (node.users or spec.target in self.store.states):
                self.arguments[node] = self.add_stored(node, spec.target)
        self.method.inputs = names.with_usable_aliases(self.method.inputs)
        require_guards(guards_of(self.program), self.sizes, self.method)
        control_flow.name_apart(self.program.graph_module)
        self.add_calls(self.program.graph_module)
        self.add_outputs(graph.output_node().args[0])
        return self.method

    def add_calls(self, module: GraphModule) -> None:
        for node in module.graph.nodes:
            if node.op == "call_function":
                self.arguments[node] = self.add_call(node)
            elif node.op == "get_attr":
                attribute = operator.attrgetter(node.target)(module)
                self.arguments[node] = self.add_constant(node.name, attribute)

    def inline(self, graph: GraphModule, arguments: Sequence[Any]) -> list[Any]:
        """Records the calls of a branch or a loop, and gives its results."""
        self.arguments |= zip(graph.graph.find_nodes(op="placeholder"), arguments, strict=True)
        self.add_calls(graph)
        return [self.argument(x) for x in pytree.tree_leaves(graph.graph.output_node().args[0])]

    def add_input(self, node: Node, spelling: str) -> Any:
        """A number that was not marked dynamic is built into the program, and is no input."""
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor | torch.SymInt):
            return example
        value = Value(node.name, getattr(example, "dtype", torch.int64), [])
        ref = self.method.add_value(value)
        self.method.inputs.append(Port(node.name, ref.id, spelling))
        if isinstance(example, torch.SymInt):
            number = Value(node.name, bounds=self.sizes.bounds(example))
            ref = self.method.add_call("aten._local_scalar_dense.default", ref, result=number)
            self.sizes.declare_number(spelling, ref, example)
            return ref
        value.shape = self.sizes.declare_input(node.name, spelling, ref, example)
        return ref

    def add_stored(self, node: Node, name: str) -> ValueRef:
        tensor = stored_tensor(self.program, name)
        value = self.describe(node.name, tensor)
        if name in self.store.states:
            value.state = self.store.state(name)
        else:
            value.weight = self.store.weight(name, tensor)
        return self.method.add_value(value)

    def add_constant(self, name: str, constant: Any) -> Any:
        if isinstance(constant, list | tuple):
            return [self.add_constant(name, each) for each in constant]
        if not isinstance(constant, torch.Tensor):
            return constant
        value = self.describe(f"{name}_value", constant)
        value.weight = self.store.weight(value.name, constant)
        return self.method.add_value(value)

    def positions(self, index: Node | None) -> list[Any]:
        """A constant mask stands for the positions at which it is true."""
        if index is None or index not in self.constants or index.meta["val"].dtype != torch.bool:
            return [self.argument(index)]
        return list(
            self.add_constant(index.name, self.constants.value(index).nonzero(as_tuple=True))
        )

    def describe(self, name: str, example: Any) -> Value:
        if isinstance(example, torch.Tensor):
            shape, bounds = self.sizes.shape(example), self.sizes.bounds_from_data(example)
            return Value(name, example.dtype, shape, bounds=bounds)
        return Value(name, bounds=self.sizes.bounds(example))

    def argument(self, given: Any) -> Any:
        if isinstance(given, Node):
            return self.arguments.get(given, given.name)
        if isinstance(given, list | tuple):
            return [self.argument(item) for item in given if not isinstance(item, list | tuple)]
        if isinstance(given, torch.device | torch.layout | torch.memory_format):
            return None
        return given

    def add_call(self, node: Node) -> Any:
        example = node.meta.get("val")
        if node.target is operator.getitem:
            return self.arguments[node.args[0]][node.args[1]]
        if control_flow.is_control_flow(node.target):
            return control_flow.record(self, node)
        if node.target in _LAYOUT_QUERIES:
            symbolic = isinstance(example, torch.SymInt | torch.SymBool)
            if not symbolic or self.sizes.can_emit(example.node.expr):
                return self.sizes.emit(example.node.expr) if symbolic else example
        if isinstance(example, torch.SymInt) and node.target in _ROUNDINGS:
            exact = self.add_rounded_size(node.name, example.node.expr)
            if exact is not None:
                return exact
        if self.constants.must_evaluate(node):
            return self.add_constant(node.name, self.constants.value(node))
        op, arguments = self.operator_and_arguments(node)
        is_list = isinstance(example, list | tuple)
        examples = example if is_list else [] if example is None else [example]
        results = self.append(node, op, arguments, [self.describe(node.name, x) for x in examples])
        return results if is_list or not results else results[0]

    def append(
        self, node: Node, op: str, arguments: list[Any], results: Sequence[Value] = ()
    ) -> list[ValueRef]:
        refs = [self.method.add_value(value) for value in results]
        ids = [ref.id for ref in refs]
        place = names.module_path(node), names.source_line(node)
        self.method.calls.append(Call(node.name, op, arguments, ids, *place))
        return refs

    def add_rounded_size(self, name: str, expr: sympy.Expr) -> ValueRef | None:
        """`floor(n * 0.7)` as Python gives it, which the GPU's floats would miss by one."""
        ranges, call = self.sizes.ranges(), self.method.add_call
        # The compiler is exact itself for halves, quarters and so on.
        is_decimal = any(float(each) * 2**20 % 1 for each in expr.atoms(sympy.Float))
        has_table = is_decimal and len(expr.free_symbols) == 1
        values = formulas.tabulate(expr, ranges) if has_table else None
        if values is None or not (abs(values) < 2**31).all():
            return None
        [symbol] = expr.free_symbols
        size, first = self.sizes.emit(symbol), int(ranges[symbol].lower)
        if quotient := formulas.as_quotient(values, first):
            factor, shift, divisor = quotient
            return call(
                "sym.floordiv", call("sym.add", call("sym.mul", size, factor), shift), divisor
            )
        table = self.add_constant(name, torch.from_numpy(values).int())
        entry = Value(f"{name}_entry", torch.int32, [])
        entry_ref = call("aten.select.int", table, 0, call("sym.sub", size, first), result=entry)
        return call("aten._local_scalar_dense.default", entry_ref)

    def operator_and_arguments(self, node: Node) -> tuple[str, list[Any]]:
        target = node.target
        arguments = [self.argument(given) for given in node.args]
        ones = [axis for axis, size in squeezed_sizes(node).items() if is_one_in_example(size)]
        if ones and self.method.symbols:
            # The compiler's `squeeze` drops only what it can prove to be 1.
            kept = (axis for axis in range(node.args[0].meta["val"].ndim) if axis not in ones)
            shape = [self.method.add_call("aten.sym_size.int", arguments[0], axis) for axis in kept]
            return "aten.view.default", [arguments[0], shape]
        # PyTorch wraps a check that returns nothing, to keep it from being dropped.
        if target is torch.ops.higher_order.with_effects and not node.args[1]._schema.returns:
            target, arguments = node.args[1], arguments[2:]
        if isinstance(target, torch._ops.OpOverload):
            for formal in target._schema.arguments[len(arguments) :]:
                arguments.append(self.argument(node.kwargs.get(formal.name, formal.default_value)))
            if target is aten.as_strided.default:
                self.address_whole_storage(node, arguments)
            if target in (aten.index.Tensor, aten.index_put.default):
                arguments[1] = [each for index in node.args[1] for each in self.positions(index)]
            return str(target), arguments
        if isinstance(target, torch._ops.HigherOrderOperator):
            return f"higher_order.{target.name()}", []
        if target is operator.neg:
            return "sym.mul", [*arguments, -1]
        if target is torch.sym_sum:
            total: Any = 0
            for term in arguments[0] if len(arguments) == 1 else arguments:
                total = self.method.add_call("sym.add", total, term)
            return "sym.add", [total, 0]
        name = _NUMBER_OPERATORS.get(target, target.__name__.lstrip("_").removeprefix("sym_"))
        return f"sym.{name}", arguments

    def address_whole_storage(self, node: Node, arguments: list[Any]) -> None:
        """as_strided reads memory, so give it the tensor that owns that, in memory's order."""
        owner = node.args[0]
        if arguments[3] is None:
            offset = owner.meta["val"].storage_offset()
            arguments[3] = offset if isinstance(offset, int) else self.sizes.emit(offset.node.expr)
        while owner.target is operator.getitem or getattr(owner.target, "is_view", False):
            if owner.target is operator.getitem and not owner.args[0].target.is_view:
                break
            owner = owner.args[0]
        tensor = owner.meta["val"]
        order = list(tensor.dim_order())
        with tensor.fake_mode:
            in_order = tensor.permute(order)
        if not in_order.is_contiguous():
            raise Error(
                f"{names.source_line(node)}: as_strided reads a tensor with gaps in its memory; "
                "call contiguous() on it first"
            )
        result = self.describe(f"{node.name}_storage", in_order)
        arguments[0] = self.method.add_call(
            "aten.permute.default", self.arguments[owner], order, result=result
        )

    def add_outputs(self, results: list[Any]) -> None:
        labels = iter(names.output_names(self.program.call_spec.out_spec))
        for result, spec in zip(results, self.program.graph_signature.output_specs, strict=True):
            value = self.argument(result)
            if spec.kind in STATE_MUTATIONS:
                self.method.state_updates.append((self.store.state(spec.target), value.id))
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                warnings.warn(
                    f"the model writes to its input '{spec.target}', which the caller will not "
                    "see; return the new value, or make it a buffer",
                    stacklevel=1,
                )
            elif spec.kind == OutputKind.USER_OUTPUT:
                self.add_output(next(labels) or f"output{len(self.method.outputs)}", value)

    def add_output(self, name: str, value: Any) -> None:
        if isinstance(value, int | float):
            literal = self.describe(name, torch.tensor(value))
            value = self.method.add_call("aten.scalar_tensor.default", value, result=literal)
        if isinstance(value, ValueRef):
            self.method.outputs.append(Port(name, value.id))
