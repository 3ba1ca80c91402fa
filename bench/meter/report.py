"""Counts as JSON, as a table, and as annotated machine code."""

from collections import Counter
from typing import Any

from meter.counts import Count
from meter.machine_code import KINDS

_SUMMED = ("slots", "cycles", "multiply_adds", "loaded_bytes", "stored_bytes")
_FROM_ENGINE = ("tensor_bytes", "model_multiply_adds")


def _rounded(amounts: Counter[str]) -> dict[str, int]:
    return {name: round(amount) for name, amount in amounts.most_common() if amount}


def _describe(count: Count) -> dict[str, Any]:
    dispatch = count.dispatch
    row = {
        "kernel": dispatch.name,
        "operators": dispatch.operators,
        "pipeline": dispatch.pipeline.name,
        "groups": dispatch.launch.groups,
        "instructions": count.instructions,
        "registers": count.registers,
        "occupancy": count.occupancy,
        "spills": count.spills,
    } | {name: getattr(dispatch, name) for name in _FROM_ENGINE}
    if work := count.work:
        unit, cycles = max(work.cycles.items(), key=lambda item: item[1])
        row |= {
            "invocations": count.invocations,
            "slots": round(work.slots.total()),
            "slots_by_kind": _rounded(work.slots),
            "cycles": round(cycles),
            "busiest_unit": unit,
            "cycles_by_unit": _rounded(work.cycles),
            "multiply_adds": round(work.multiply_adds),
            "loaded_bytes": round(work.loaded_bytes),
            "stored_bytes": round(work.stored_bytes),
            "assumptions": count.assumptions,
        }
    return row


def summarize(counts: list[Count]) -> dict[str, Any]:
    """The total's cycles are the sum of each dispatch's on its own busiest unit."""
    rows = [_describe(count) for count in counts]
    total: dict[str, Any] = {
        "dispatches": len(rows),
        "pipelines": len({row["pipeline"] for row in rows}),
        "spilling_pipelines": len({row["pipeline"] for row in rows if row["spills"]}),
        "assumptions": sorted({each for row in rows for each in row.get("assumptions", [])}),
    }
    for name in (*_SUMMED, *_FROM_ENGINE):
        if all(row.get(name) is not None for row in rows):
            total[name] = sum(row[name] for row in rows)
    if "slots" in total:
        for name in ("slots_by_kind", "cycles_by_unit"):
            total[name] = _rounded(sum((Counter(row[name]) for row in rows), Counter()))
    return {"total": total, "dispatches": rows}


def _millions(amount: float | None, digits: int = 1) -> str:
    return "-" if amount is None else f"{amount / 1e6:.{digits}f}"


def _cells(row: dict[str, Any]) -> dict[str, str]:
    cells = {}
    if "slots" in row:
        products = row.get("model_multiply_adds")
        cells = {"slots": _millions(row["slots"])}
        cells["/mac"] = f"{row['slots'] / products:.2f}" if products else "-"
        cells |= {kind: _millions(row["slots_by_kind"].get(kind, 0)) for kind in KINDS}
        cells["cycles"] = _millions(row["cycles"], 2)
        cells["unit"] = row.get("busiest_unit", "")
        cells["moved"] = _millions(row["loaded_bytes"] + row["stored_bytes"])
        cells["threads"] = str(row.get("invocations", ""))
    occupancy = row.get("occupancy")
    return cells | {
        "tensors": _millions(row.get("tensor_bytes")),
        "code": str(row.get("instructions", "")),
        "regs": str(row.get("registers", "")),
        "occ": "" if occupancy is None else f"{occupancy:.0%}",
        "spills": str(row.get("spills", "")),
    }


def table(summary: dict[str, Any], by_dispatch: bool = True) -> str:
    total = summary["total"]
    rows = summary["dispatches"] if by_dispatch else []
    grid = [{"#": str(index)} | _cells(row) for index, row in enumerate(rows)]
    grid.append({"#": "all"} | _cells(total))
    grid.insert(0, {name: name for name in grid[0]})
    widths = {name: max(len(cells[name]) for cells in grid) for name in grid[0]}
    remarks = [
        "kernel (slots, cycles and bytes are in millions)",
        *(row["kernel"] + "".join(f"; {a}" for a in row.get("assumptions", [])) for row in rows),
        "{dispatches} dispatches, {pipelines} pipelines, {spilling_pipelines} spill".format(**total)
        + "".join(f"; {each}" for each in total["assumptions"]),
    ]
    return "\n".join(
        " ".join(cells[name].rjust(width) for name, width in widths.items()) + "  " + remark
        for cells, remark in zip(grid, remarks, strict=True)
    )


def listing(count: Count) -> str:
    """Each block is headed by the times that it is issued, and a bar marks each loop around it."""
    lines = []
    total = sum(block.slots.total() * times for block, times in count.code)
    for block, times in count.code:
        bars, slots = "| " * len(block.loops), block.slots
        kinds = ", ".join(f"{amount} {kind}" for kind, amount in slots.most_common())
        place = f"loop {block.loops[-1]}: " if block.loops else ""
        share = slots.total() * times / (total or 1)
        lines.append(f"{bars}; {place}{times:.4g} x {slots.total()} slots, {share:.0%}: {kinds}")
        lines += (f"{bars}    {instruction.text}" for instruction in block.instructions)
    return "\n".join(lines)
