"""The folders' order of dependence, as their #include lines show it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# A folder may include itself and the folders of earlier rows. Its subfolders count as itself,
# unless they have a row.
COMPILER = [
    ["compiler/support"],
    ["compiler/ir/integers"],
    ["compiler/ir/core"],
    ["compiler/ir/text", "compiler/ir/evaluator"],
    ["compiler/target"],
    ["compiler/spirv"],
    ["compiler/codegen"],
    ["compiler/passes", "compiler/import"],
    ["compiler/bundle", "compiler/diagnose"],
    ["compiler/driver"],
]
# These may include themselves and what is listed.
OTHERS = {
    "runtime-lite/include": [],
    "runtime-lite/src": ["schema", "runtime-lite/include"],
    "runtime-lite/chat": ["schema", "runtime-lite/include"],
    "runtime-lite/tools": ["schema", "runtime-lite/include"],
    "runtime-lite/camera": ["schema", "runtime-lite/include", "runtime-lite/src"],
    "runtime-lite/java": ["runtime-lite/include"],
    "examples": ["runtime-lite/include"],
    "tools/vkc": [
        *(folder for row in COMPILER for folder in row),
        *("schema", "runtime-lite/include", "runtime-lite/tools"),
    ],
}
ALLOWED = OTHERS | {
    folder: ["schema", *(earlier for row in COMPILER[:number] for earlier in row)]
    for number, row in enumerate(COMPILER)
    for folder in row
}
# The other passes read the choice of kernel from the IR.
PASSES_THAT_SEE_KERNELS = {
    "compiler/passes/select_kernels.cpp",
    "compiler/passes/helpers/layout_profile.cpp",
}


def folder_of(path):
    return max((f for f in (*ALLOWED, "schema") if path.startswith(f + "/")), key=len, default=None)


def faults_of(path, text):
    own = folder_of(path)
    if own is None:
        yield f"{path} is in a folder that has no place in the order"
        return
    for header in re.findall(r'^\s*#\s*include ["<](.+)[">]', text, re.MULTILINE):
        if header.startswith("."):
            yield f"{path} includes {header} by a relative path"
        other = folder_of(f"runtime-lite/include/{header}" if header.startswith("vkc/") else header)
        is_pass = own.startswith("compiler/passes") and path not in PASSES_THAT_SEE_KERNELS
        if other not in (None, own, *ALLOWED[own]) or (is_pass and other == "compiler/codegen"):
            yield f"{path} includes {header}"


def test_each_folder_includes_only_what_lies_below_it():
    sources = [
        path
        for top in ("compiler", "runtime-lite", "tools", "examples")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".h", ".hpp", ".c", ".cpp", ".def")
    ]
    assert len(sources) > 200
    named = ((path.relative_to(ROOT).as_posix(), path.read_text()) for path in sources)
    assert [fault for path, text in named for fault in faults_of(path, text)] == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("compiler/ir/core/node.cpp", "compiler/ir/text/print.h"),
        ("compiler/passes/fuse.cpp", "compiler/codegen/shader.h"),
        ("compiler/import/lower/views.cpp", "compiler/passes/passes.h"),
        ("compiler/bundle/writer.cpp", "vkc/runtime.h"),
        ("runtime-lite/src/model.cpp", "compiler/support/error.h"),
        ("runtime-lite/tools/main.cpp", "runtime-lite/src/model.h"),
        ("tools/vkc/inspect/text.cpp", "runtime-lite/src/bundle.h"),
        ("tools/vkc/run.cpp", "../../runtime-lite/src/bundle.h"),
        ("compiler/elsewhere/new.cpp", "vector"),
    ],
)
def test_a_wrong_include_is_seen(path, header):
    assert list(faults_of(path, f'#include "{header}"\n'))
