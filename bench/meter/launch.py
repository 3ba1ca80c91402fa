"""What a dispatch's invocations know of themselves and of the dispatch, as NIR asks for it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meter.nir import Operation, Shader
from meter.nir_arithmetic import Lanes

# Of a larger dispatch, about this many invocations are run.
_SAMPLED_INVOCATIONS = 1 << 15


@dataclass(frozen=True)
class Launch:
    groups: tuple[int, ...]
    # The words of its uniform buffer, and of its push constants.
    uniforms: tuple[int, ...] = ()
    push_constants: tuple[int, ...] = ()


def constant(value: int) -> Lanes:
    return np.full((1, 1, 1), value, np.uint64)


def _coordinates(index: Lanes, extents: tuple[int, ...]) -> list[Lanes]:
    strides = (1, extents[0], extents[0] * extents[1])
    return [
        index // stride % extent if extent > 1 else constant(0)
        for stride, extent in zip(strides, extents, strict=True)
    ]


class Invocations:
    """Arrays have the axes workgroup, subgroup and lane, and a length of 1 where nothing varies."""

    def __init__(self, shader: Shader, lanes: int, launch: Launch) -> None:
        self._shader, self._launch = shader, launch
        size, groups = math.prod(shader.workgroup), math.prod(launch.groups)
        subgroups = -(-size // lanes)
        sampled = min(groups, _SAMPLED_INVOCATIONS // size)
        self.shape = (sampled, subgroups, lanes)
        # The workgroups for which each sampled one stands.
        self.weight = groups / sampled

        # One at random from each of equal parts, since a fixed stride could hit only edge tiles.
        edges = np.arange(sampled + 1) * groups // sampled
        group = np.random.default_rng(0).integers(edges[:-1], edges[1:]).astype(np.uint64)
        self.lane = np.arange(lanes, dtype=np.uint64).reshape(1, 1, -1)
        subgroup = np.arange(subgroups, dtype=np.uint64).reshape(1, -1, 1)
        index = subgroup * lanes + self.lane
        self.exists = index < size
        zeros = [constant(0)] * 3
        self._values = {
            "load_workgroup_id": _coordinates(group.reshape(-1, 1, 1), launch.groups),
            "load_num_workgroups": [constant(count) for count in launch.groups],
            "load_base_workgroup_id": zeros,
            "load_base_global_invocation_id": zeros,
            "load_local_invocation_id": _coordinates(index, shader.workgroup),
            "load_local_invocation_index": [index],
            "load_subgroup_invocation": [self.lane],
            "load_subgroup_id": [subgroup],
            "load_num_subgroups": [constant(subgroups)],
            "load_subgroup_size": [constant(lanes)],
            "load_subgroup_id_shift_ir3": [constant(lanes.bit_length() - 1)],
            "mbcnt_amd": [self.lane],
            "load_scalar_arg_wg_div_amd": [subgroup << 20 | subgroup << 6 | subgroups],
        }

    def _radv_argument(self, operation: Operation) -> list[Lanes] | None:
        """RADV numbers its registers. A bound is given for all IDs but the workgroup's x."""
        bound = operation.attribute("arg_upper_bound_u32_amd")
        if operation.name == "load_vector_arg_amd":
            axes = [axis for axis, n in enumerate(self._shader.workgroup) if n == bound + 1]
            return [self._values["load_local_invocation_id"][axes[0]]] if len(axes) == 1 else None
        if self._launch.push_constants or operation.attribute("arg_num_lsb_zero"):
            return None
        return [self._values["load_workgroup_id"][1 if bound else 0]]

    def find(self, operation: Operation) -> Callable[..., list[Lanes]] | None:
        """What gives the operation's result from its last operand, or None if that is not known."""
        name, launch = operation.name, self._launch
        words = None
        if name == "load_ubo":
            words = launch.uniforms
        elif name == "load_push_constant" and not launch.push_constants:
            # Then all that PanVK reads there is the first workgroup's ID.
            return lambda _: [constant(0)] * operation.components
        if words:
            table = np.array(words, np.int64).astype(np.uint32).astype(np.uint64)
            return lambda offset: [
                table.take((offset // 4 + i).astype(np.int64), mode="clip")
                for i in range(operation.components)
            ]
        is_argument = re.fullmatch(r"load_(scalar|vector)_arg_amd", name)
        value = self._radv_argument(operation) if is_argument else self._values.get(name)
        return None if value is None else lambda *_: value
