"""The benchmark's results as Markdown tables and as a chart."""

from collections.abc import Callable, Collection
from html import escape
from typing import Any

Results = dict[str, dict[str, dict[str, Any]]]

_CHARTED = {
    "cuda-graph": "#8c959f",
    "vkc native": "#0969da",
    "vkc portable": "#54aeff",
    "ncnn": "#d4a72c",
}
# A peer whose answer is further than this from PyTorch's did not compute the model.
_LARGEST_PEER_ERROR = 0.1


def _is_right(result: dict[str, Any] | None) -> bool:
    return result is not None and result["error"] <= _LARGEST_PEER_ERROR


def markdown(rows: list[list[str]]) -> str:
    """The first row is the head."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _table(title: str, results: Results, cell: Callable[[dict[str, Any]], str]) -> str:
    engines = list(dict.fromkeys(engine for row in results.values() for engine in row))
    lines = [[title, *engines]]
    for model, row in results.items():
        lines.append([model, *(cell(row[e]) if _is_right(row.get(e)) else "-" for e in engines)])
    return markdown(lines)


def _megabytes(result: dict[str, Any]) -> str:
    size = result["gpu_memory_bytes"]
    return "" if size is None else f"{size / 1e6:.0f}"


def tables(results: Results) -> str:
    return "\n".join(
        [
            _table("Median, ms", results, lambda result: f"{result['median_ms']:.2f}"),
            _table("Load, ms", results, lambda result: f"{result['load_ms']:.0f}"),
            _table("GPU memory, MB", results, _megabytes),
            _table("Relative L2 error", results, lambda result: f"{result['error']:.0e}"),
        ]
    )


def comparison(before: Results, after: Results) -> str:
    rows = [["Model", "Engine", "Median, ms", "Dispatches alone, ms"]]
    for model, row in after.items():
        for engine in (engine for engine in row if engine in before.get(model, {})):
            pairs = [
                (before[model][engine].get(k), row[engine][k]) for k in ("median_ms", "gpu_ms")
            ]
            changes = [f"{a:.3f} to {b:.3f} ({b / a - 1:+.0%})" if a else "" for a, b in pairs]
            rows.append([model, engine, *changes])
    return markdown(rows)


def goals(
    results: Results, engine: str, peer: str, own: dict[str, float], others: Collection[str]
) -> tuple[str, list[float]]:
    """Each model's time over the peer's beside its `own` goal, and the ratios of the `others`."""
    rows, rest = [["Model", f"{engine} over {peer}", "Goal"]], []
    for model, row in results.items():
        if not (_is_right(row.get(engine)) and _is_right(row.get(peer))):
            rows.append([model, "not measured", ""])
            continue
        ratio = row[engine]["median_ms"] / row[peer]["median_ms"]
        verdict = ""
        if model in own:
            verdict = f"{own[model]}, {'met' if ratio <= own[model] else 'missed'}"
        elif model in others:
            rest.append(ratio)
        rows.append([model, f"{ratio:.2f}", verdict])
    return markdown(rows), rest


def chart(results: Results) -> str:
    """A bar for each model and engine, all on one scale."""
    bars = {
        model: {e: row[e]["median_ms"] for e in _CHARTED if _is_right(row.get(e))}
        for model, row in results.items()
    }
    scale = 400 / max((time for times in bars.values() for time in times.values()), default=1)
    shapes, y = [], 12
    for model, times in bars.items():
        shapes.append(f'<text x="8" y="{y + 11}" font-weight="bold">{escape(model)}</text>')
        for engine, time in times.items():
            width = time * scale
            shapes.append(
                f'<rect x="130" y="{y}" width="{width:.0f}" height="13" fill="{_CHARTED[engine]}"/>'
                f'<text x="{136 + width:.0f}" y="{y + 11}">{time:.2f} ms, {engine}</text>'
            )
            y += 16
        y += 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" font-size="12" '
        'font-family="sans-serif">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
