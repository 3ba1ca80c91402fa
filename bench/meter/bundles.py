"""The dispatches of a bundle, in the program that the runtime chooses for a GPU."""

import json
import operator
import tempfile
import zlib
from pathlib import Path
from typing import Any

from meter import Error, drivers
from meter.counts import Dispatch
from meter.gpus import Gpu
from meter.launch import Launch

_SCHEMA = drivers.SOURCES.parents[1] / "schema" / "bundle.fbs"
_SIZE_OPERATIONS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Min": min,
    "Max": max,
}


def _read_tables(bundle: Path) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--json", "--strict-json", "--defaults-json", "--allow-non-utf8", "--natural-utf8"]
        drivers.call("flatc", *flags, "-o", folder, _SCHEMA, "--", bundle.resolve())
        return json.loads(next(Path(folder).iterdir()).read_text(errors="replace"))


def _choose_method(methods: list[Any], name: str | None) -> int:
    names = [method["name"] for method in methods]
    if name is None:
        name = names[0] if len(names) == 1 else "forward"
    if name not in names:
        raise Error(f"name one of the methods with --method: {', '.join(names)}")
    return names.index(name)


def _symbol_values(method: Any, given: dict[str, int]) -> tuple[int, ...]:
    """By default an extent is at its largest, and an input such as a position at its least."""
    symbols = {symbol["name"]: symbol for symbol in method["symbols"]}
    for name, value in given.items():
        if name not in symbols:
            raise Error(
                f"there is no size '{name}'; the method has: {', '.join(symbols) or 'none'}"
            )
        if not symbols[name]["min"] <= value <= symbols[name]["max"]:
            raise Error(f"{name} must be from {symbols[name]['min']} to {symbols[name]['max']}")
    return tuple(
        given.get(symbol["name"], symbol["min" if symbol["from_data"] else "max"])
        for symbol in method["symbols"]
    )


def _evaluate_sizes(method: Any, symbols: tuple[int, ...]) -> list[int]:
    sizes: list[int] = []
    for step in method["sizes"]:
        if function := _SIZE_OPERATIONS.get(step["opcode"]):
            sizes.append(function(sizes[step["a"]], sizes[step["b"]]))
        else:
            sizes.append(symbols[step["a"]] if step["opcode"] == "Symbol" else step["a"])
    for condition in method["conditions"]:
        if sizes[condition["size"]] < 0:
            raise Error(f"{condition['message']}; choose other sizes with --size")
    return sizes


def _pipelines_of(tables: Any, shaders: list[bytes]) -> set[str]:
    checksums = set(map(zlib.crc32, shaders))
    return {
        pipeline["name"]
        for program in tables["programs"]
        for pipeline in program["pipelines"]
        if tables["shaders"][pipeline["shader"]]["spirv"]["crc"] in checksums
    }


def dispatches(
    bundle: Path, gpu: Gpu, method: str | None = None, sizes: dict[str, int] | None = None
) -> tuple[str, list[Dispatch]]:
    """Gives the program's name too."""
    loader = drivers.tools(gpu.compiler.architecture) / "load-bundle"
    try:
        output, recorded = drivers.capture(gpu, loader, bundle)
    except drivers.CompilerError as error:
        names = " or ".join(map(repr, sorted(_pipelines_of(_read_tables(bundle), error.shaders))))
        raise Error(f"{bundle}: {names} does not compile for the {gpu.title}: {error}") from None
    name = output.splitlines()[-1]
    tables = _read_tables(bundle)
    program = next(program for program in tables["programs"] if program["name"] == name)
    chosen = _choose_method(tables["methods"], method)
    symbols = _symbol_values(tables["methods"][chosen], sizes or {})
    values = _evaluate_sizes(tables["methods"][chosen], symbols)

    # Loading records each method in turn.
    planned = [
        (index, dispatch)
        for index, schedule in enumerate(program["schedules"])
        for dispatch in schedule["dispatches"]
    ]
    return name, [
        Dispatch(
            program["pipelines"][plan["pipeline"]]["name"],
            seen.pipeline,
            Launch(tuple(values[size] for size in plan["groups"]), symbols, seen.push_constants),
            plan.get("operators", []),
            plan["bytes"],
            plan["flops"] // 2,
        )
        for (index, plan), seen in zip(planned, recorded, strict=True)
        if index == chosen
    ]
