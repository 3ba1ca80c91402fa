"""The GPUs for which Mesa compiles, and how to read what each compiler says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from meter import ir3, rdna, valhall
from meter.machine_code import Listing

Statistics = dict[str, float]


@dataclass(frozen=True)
class Compiler:
    # The names of Mesa's Vulkan driver, and of the stub of the kernel driver beneath it.
    driver: str
    shim: str
    # Debian builds some of the stubs for one architecture only.
    architecture: str
    # Which of the driver's statistics say what.
    instructions: str
    registers: str
    spills: tuple[str, ...]
    # The share of a core's threads that can be resident, given the lanes of a subgroup.
    occupancy: Callable[[Statistics, int], float] | None


@dataclass(frozen=True)
class Gpu:
    title: str
    # The built-in target that is meant for it.
    target: str
    compiler: Compiler
    environment: dict[str, str]
    # None where the driver does not show its machine code.
    read_code: Callable[[str], Listing] | None = None
    # The work that each unit of one core does in a cycle. See docs/phones.md.
    rates: dict[str, int] = field(default_factory=dict)


_PANVK = Compiler(
    "panfrost",
    "panfrost",
    "arm64",
    "Instructions",
    "Registers used",
    ("Spills", "Fills"),
    lambda statistics, _: statistics["Threads"] / 2,
)
_TURNIP = Compiler(
    "freedreno",
    "freedreno",
    "amd64",
    "Instruction Count",
    "Registers used",
    ("STP Count", "LDP Count"),
    lambda statistics, _: statistics["Max Waves Per Core"] / 16,
)
_RADV = Compiler(
    "radeon",
    "amdgpu",
    "amd64",
    "Instructions",
    "VGPRs",
    ("Spilled VGPRs", "Spilled SGPRs"),
    # A SIMD holds 16 waves, and RADV counts a wave of 64 as two.
    lambda statistics, lanes: statistics["Subgroups per SIMD"] / (16 * lanes / 32),
)
_HONEYKRISP = Compiler(
    "asahi",
    "asahi",
    "amd64",
    "Instructions",
    "GPRs",
    ("Spills", "Fills"),
    lambda statistics, _: statistics["Threads"] / 1024,
)
_POWERVR = Compiler(
    "powervr_mesa", "powervr", "arm64", "Inst group count", "Temp count", ("Spill count",), None
)


def _mali(title: str, identity: str, version: int) -> Gpu:
    environment = {"PAN_GPU_ID": identity, "PAN_I_WANT_A_BROKEN_VULKAN_DRIVER": "1"}
    rates = {"alu": 64, "fma": 64 if version < 11 else 128, "sfu": 16, "texture": 8, "memory": 64}
    return Gpu(title, "mali", _PANVK, environment, partial(valhall.read, version=version), rates)


def _adreno(model: int) -> Gpu:
    rates = {"alu": 128, "sfu": 16, "texture": 4 if model < 700 else 8, "memory": 64}
    return Gpu(f"Adreno {model}", "adreno", _TURNIP, {"FD_GPU_ID": str(model)}, ir3.read, rates)


GPUS = {
    "g610": _mali("Mali-G610", "a867", version=10),
    "g720": _mali("Mali-G720", "c800:4", version=12),
    "g725": _mali("Mali-G725", "d800:4", version=13),
    "a660": _adreno(660),
    "a740": _adreno(740),
    "a750": _adreno(750),
    "a830": _adreno(830),
    "rdna2": Gpu(
        "RDNA2",
        "xclipse",
        _RADV,
        {"AMDGPU_GPU_ID": "vangogh"},
        rdna.read,
        {"alu": 64, "scalar": 64, "sfu": 16, "texture": 4, "memory": 128},
    ),
    "m1": Gpu("Apple M1", "apple", _HONEYKRISP, {}),
    "bxs": Gpu(
        "PowerVR BXS",
        "powervr",
        _POWERVR,
        {"PVR_SHIM_DEVICE_BVNC": "36.53.104.796", "PVR_I_WANT_A_BROKEN_VULKAN_DRIVER": "1"},
    ),
}
