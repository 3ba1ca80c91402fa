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
_MALI_DESCRIPTOR = re.compile(r"\(0x3e0000\w\w\),")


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


def _read(words: tuple[int, ...], index: Lanes, load: Operation) -> list[Lanes]:
    table = np.array(words, np.int64).astype(np.uint32).astype(np.uint64)
    return [table.take((index + i).astype(np.int64), mode="clip") for i in range(load.components)]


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
        group_id = _coordinates(group.reshape(-1, 1, 1), launch.groups)
        local_id = _coordinates(index, shader.workgroup)
        self._values = {
            "load_workgroup_id": group_id,
            "load_global_invocation_id": [
                outer * extent + inner
                for outer, extent, inner in zip(group_id, shader.workgroup, local_id, strict=True)
            ],
            "load_num_workgroups": [constant(count) for count in launch.groups],
            "load_base_workgroup_id": zeros,
            "load_base_global_invocation_id": zeros,
            "load_local_invocation_id": local_id,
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
        if name == "load_ubo" and _MALI_DESCRIPTOR.search(operation.text):
            # The size of a buffer, against which a robust store is checked.
            return lambda _: [constant(0xFFFFFFFF)]
        if name == "load_ubo" and launch.uniforms:
            return lambda offset: _read(launch.uniforms, offset // 4, operation)
        if name == "load_const_ir3" and operation.attribute("base") < len(launch.push_constants):
            first = operation.attribute("base")
            return lambda index: _read(launch.push_constants, first + index, operation)
        if name == "load_push_constant" and operation.attribute("align_mul") != 256:
            # PanVK's own words: the ID of the first workgroup, and then the numbers of workgroups.
            return lambda offset: _read((0, 0, 0, 0, *launch.groups), offset // 4, operation)
        if name == "load_push_constant":
            # It packs the words that are used, and only the alignment still tells their places.
            place = constant(operation.attribute("align_offset") // 4)
            return lambda _: _read(launch.push_constants or (0,), place, operation)
        is_argument = re.fullmatch(r"load_(scalar|vector)_arg_amd", name)
        value = self._radv_argument(operation) if is_argument else self._values.get(name)
        return None if value is None else lambda *_: value
