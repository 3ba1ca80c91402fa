"""Times single large kernels, to see how near they come to what the GPU can do.

./dev run python bench/ceilings.py
"""

import json
import tempfile
from pathlib import Path

from engines import vkc_command

ROWS, WIDTH = 32768, 4096
MATRIX = 4096

# Each kernel reads %x and writes %y in GPU memory, so that the host's memory plays no part.
ROW_KERNELS = {
    "copy": "map {type} %x",
    "elementwise chain": "map {type} let $0 = %x * 1.5 + 0.25 in $0 * sigmoid($0)",
    "softmax": "normalize {type} softmax(%x) {{axes=[1]}}",
    "layer norm": "normalize {type} standardize(%x) then acc * 1.5 {{axes=[1], epsilon=1e-5}}",
}


def profile(rows: int, width: int, kernel: str, folder: Path) -> dict[str, float]:
    """The profile of `kernel` between two tensors of state. Each run then fills the first one."""
    tensor = f"f16[{rows}, {width}]"
    source, bundle = folder / "kernel.vkir", folder / "kernel.vkb"
    source.write_text(
        f"""state @x {tensor} {{layout=buffer(1)}}
        state @y {tensor} {{layout=buffer(1)}}
        %x = state {tensor} @x
        %y = {kernel.format(type=tensor)}
        %noise = map {tensor} sin(to_float(index(d0 * 4099 + d1)))
        update @y = %y
        update @x = %noise
        """
    )
    vkc_command("compile", source, "-o", bundle, "--target", "native")
    dispatches = json.loads(vkc_command("bench", bundle, "--profile", "--json"))["dispatches"]
    first: dict[str, float] = dispatches[0]
    return first


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rates = {
            name: 4 * ROWS * WIDTH / profile(ROWS, WIDTH, kernel, Path(scratch))["time_us"] / 1e3
            for name, kernel in ROW_KERNELS.items()
        }
        for name, rate in rates.items():
            print(f"{name}: {rate:.0f} GB/s, {rate / rates['copy']:.0%} of the copy")
        product = f"contract {{type}} over [{MATRIX}] (%x[d0, d2], %x[d1, d2])"
        microseconds = profile(MATRIX, MATRIX, product, Path(scratch))["time_us"]
        print(f"matmul: {2 * MATRIX**3 / microseconds / 1e6:.0f} TFLOP/s")


if __name__ == "__main__":
    main()
