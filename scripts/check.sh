# The part of ./dev that lints and tests.

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

# The translation units of the build that are in the checkout.
compiled_sources() {
  python - "$build" <<'PYTHON'
import json, pathlib, sys

build = pathlib.Path(sys.argv[1])
files = {entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())}
ours = (f for f in files if pathlib.Path(f).is_relative_to(pathlib.Path.cwd()))
sys.stdout.write("\0".join(sorted(f for f in ours if not pathlib.Path(f).is_relative_to(build.parent))))
PYTHON
}

lint() {
  cd "$root"
  say "clang-format"
  sources '*.h' '*.hpp' '*.c' '*.cpp' | xargs -0 clang-format --dry-run --Werror
  say "ruff"
  ruff format --check --quiet .
  ruff check --quiet .
  say "mypy"
  mypy
  say "clang-tidy"
  compiled_sources |
    xargs -0 -n 4 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy -p "$build" --quiet \
      --extra-arg=-Wno-unknown-warning-option 2>&1 | sed '/^[0-9]* warnings* generated\.$/d'
}

# run_tests test|full. Every suite runs, even after one has failed.
run_tests() {
  cd "$root"
  say "the tests run on lavapipe, a Vulkan driver for the CPU"
  use_lavapipe
  local cores marker="not full" failed=()
  cores=$(getconf _NPROCESSORS_ONLN)
  if [[ $1 == full ]]; then
    marker=""
    export VKC_EXECUTORCH_FIXTURES=$state/executorch-fixtures
    rm -rf "$VKC_EXECUTORCH_FIXTURES"
    scripts/export-executorch "$state/executorch" "$VKC_EXECUTORCH_FIXTURES" || failed+=(executorch)
  fi
  ctest --test-dir "$build" --output-on-failure --no-tests=error -j "$cores" || failed+=(unit)
  lit -sv tests/lit || failed+=(lit)
  OMP_NUM_THREADS=1 pytest -q -n "$((cores > 8 ? 8 : cores))" --dist loadfile -m "$marker" || failed+=(end-to-end)
  ((${#failed[@]} == 0)) || die "these suites failed: ${failed[*]}"
}
