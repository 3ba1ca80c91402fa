"""What one compilation costs, on Linux."""

import re
import subprocess
import time
from pathlib import Path

from vkc._native import program_path

_SAMPLING_SECONDS = 0.02


def measure_compile(graph: Path, bundle: Path, flags: list[str]) -> dict[str, float]:
    """The memory is the process's own, sampled: pages of the mapped model do not count."""
    command = [str(program_path()), "compile", str(graph), "-o", str(bundle), *flags]
    peak_kib = 0
    start = time.perf_counter()
    with subprocess.Popen(command) as compiler:
        while compiler.poll() is None:
            status = Path(f"/proc/{compiler.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s*(\d+)", status):
                peak_kib = max(peak_kib, int(found[1]))
            time.sleep(_SAMPLING_SECONDS)
    if compiler.returncode != 0:
        raise SystemExit(compiler.returncode)
    figures = {
        "model_mb": graph.stat().st_size / 1e6,
        "compile_s": time.perf_counter() - start,
        "bundle_mb": bundle.stat().st_size / 1e6,
    }
    # Not every kernel that runs Linux programs reports it.
    return figures | ({"compile_peak_mib": peak_kib / 1024} if peak_kib else {})
