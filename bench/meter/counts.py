"""Puts together a pipeline's machine code and a dispatch's trip counts."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from meter import alignment, lockstep, machine_code, nir
from meter.gpus import Gpu
from meter.launch import Launch


@dataclass
class Dispatch:
    """What an engine asks of the GPU."""

    name: str
    pipeline: Path
    launch: Launch
    # The rest is what the engine says of it, if anything.
    operators: list[str] = field(default_factory=list)
    tensor_bytes: int | None = None
    model_multiply_adds: int | None = None


@dataclass
class Work:
    """Sums over all lanes, idle ones included, except that only active lanes move bytes."""

    slots: Counter[str] = field(default_factory=Counter)
    # Of each unit, were the whole dispatch to run on one core.
    cycles: Counter[str] = field(default_factory=Counter)
    multiply_adds: float = 0
    loaded_bytes: float = 0
    stored_bytes: float = 0


@dataclass
class Count:
    dispatch: Dispatch
    instructions: int
    registers: int
    # Instructions that store to private memory or load from it.
    spills: int
    occupancy: float | None
    # The rest is missing where the driver does not show its machine code.
    work: Work | None = None
    invocations: int | None = None
    # Each block, and the times that the average invocation issues it.
    code: list[tuple[machine_code.Block, float]] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


_LOAD = re.compile(r"load_(ssbo|global)$|.*image_load|txf|tex")
_STORE = re.compile(r"store_(ssbo|global)|.*image_store")


def _bytes_moved(shader: nir.Shader, block: nir.Block) -> tuple[int, int]:
    """From and to buffers and images, by one lane. A texel counts as it is in registers."""
    loaded = stored = 0
    for op in block.operations:
        if _LOAD.match(op.name):
            loaded += op.bits * op.components // 8
        elif _STORE.match(op.name):
            value = shader.definitions[op.sources[3 if "image" in op.name else 0].value]
            stored += value.bits * value.components // 8
    return loaded, stored


class _Pipeline:
    def __init__(self, gpu: Gpu, file: Path) -> None:
        parts = re.split(r"^#### (.*)\n", file.read_text(), flags=re.MULTILINE)[1:]
        sections = dict(zip(parts[::2], parts[1::2], strict=True))
        pairs = (line.split("=") for line in sections["statistics"].splitlines())
        self.statistics = {name: float(value) for name, value in pairs}
        self.lanes = 0
        if gpu.read_code:

            def section(word: str) -> str:
                """The last of that name, as a driver lists the stages of its compiler in order."""
                return [text for name, text in sections.items() if word in name.lower()][-1]

            self.shader = nir.parse(section("nir"))
            listing = gpu.read_code(section("assembly"))
            self.lanes = listing.lanes or self.shader.lanes
            self.blocks = machine_code.basic_blocks(listing.instructions)
            self.origins = alignment.align(self.blocks, self.shader.blocks)
            self.profile = functools.cache(
                functools.partial(lockstep.profile, self.shader, self.lanes)
            )


def _add_work(count: Count, pipeline: _Pipeline, rates: dict[str, int]) -> None:
    profile = pipeline.profile(count.dispatch.launch)
    work = count.work = Work()
    count.invocations = round(profile.issued[pipeline.shader.blocks[0].name])
    for block, origin in zip(pipeline.blocks, pipeline.origins, strict=True):
        lanes = profile.issued[origin.name]
        count.code.append((block, lanes / max(count.invocations, 1)))
        for instruction in block.instructions:
            work.multiply_adds += lanes * instruction.multiply_adds
            for kind, slots in instruction.slots.items():
                work.slots[kind] += lanes * slots
            for unit, amount in instruction.units.items():
                work.cycles[unit] += lanes * amount / rates[unit]
    for source in pipeline.shader.blocks:
        loaded, stored = _bytes_moved(pipeline.shader, source)
        work.loaded_bytes += profile.active[source.name] * loaded
        work.stored_bytes += profile.active[source.name] * stored
    # Mali's statistics leave out arrays in private memory.
    count.spills = max(count.spills, sum(block.slots["spill"] for block in pipeline.blocks))
    count.assumptions = sorted(profile.assumptions)
    if alignment.loop_count(pipeline.blocks) != alignment.loop_count(pipeline.shader.blocks):
        count.assumptions.append("loops are matched by depth, as the back end changed their number")


def count_all(gpu: Gpu, dispatches: list[Dispatch]) -> list[Count]:
    read = functools.cache(functools.partial(_Pipeline, gpu))
    compiler = gpu.compiler
    counts = []
    for dispatch in dispatches:
        pipeline = read(dispatch.pipeline)
        statistics = pipeline.statistics
        count = Count(
            dispatch,
            int(statistics[compiler.instructions]),
            int(statistics[compiler.registers]),
            int(sum(statistics[name] for name in compiler.spills)),
            compiler.occupancy(statistics, pipeline.lanes) if compiler.occupancy else None,
        )
        if gpu.read_code:
            _add_work(count, pipeline, gpu.rates)
        counts.append(count)
    return counts
