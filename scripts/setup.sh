# The part of ./dev that installs and builds. It writes to stderr alone, so that the output of
# `./dev run` is the command's.

env_dir=$state/env

# Debian and Ubuntu packages: for every command, then for `test`, then for `test --full`.
apt_run=(g++ cmake ninja-build zlib1g-dev libzstd-dev libflatbuffers-dev flatbuffers-compiler
  libspirv-cross-c-shared-dev libvulkan-volk-dev libvulkan-dev glslang-dev glslang-tools spirv-tools
  libprotozero-dev)
apt_test=(git libgtest-dev libgmock-dev g++-aarch64-linux-gnu qemu-user default-jdk-headless
  libonnx-testdata proguard-cli)
apt_full=(espeak-ng spirv-cross debian-archive-keyring g++-mingw-w64-x86-64-posix wine wine64 xvfb
  xauth g++-arm-linux-gnueabihf)
# What conda-forge gives in a newer version where it can be used.
apt_without_conda=(python3-venv libvulkan1 mesa-vulkan-drivers vulkan-validationlayers)

python_packages=(torchvision "transformers>=5.17,<6" timm scikit-image pytest pytest-xdist lit
  "ruff==0.16.*" "mypy==1.20.*")
# glslang and SPIRV-Tools must be a matching pair.
conda_packages=(python=3.12 pip "pytorch-cpu=2.13" python-flatbuffers glslang=16.6 spirv-tools=2026.4
  "mesa-lavapipe=26.2" vulkan-validation-layers=1.4.341 libvulkan-headers=1.4.341 libvulkan-loader=1.4.341)
pip_without_conda=("torch>=2.11" flatbuffers)
pip_always=("onnx==1.24.*" onnxruntime onnxscript gguf expecttest torchao librosa)
# For `test --full`. They come without their dependencies, which would replace PyTorch.
pip_full=(ultralytics opencv-python-headless silero-vad onnxruntime-genai)

say() { echo "dev: $*" >&2; }
die() {
  say "$*"
  exit 1
}
have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }
is_offered() { [[ $(apt-cache policy "$1") == *"Candidate: "[0-9]* ]]; }

update_package_lists() {
  [[ -n ${lists_updated-} ]] || as_root apt-get update -qq || die "could not fetch the package lists"
  lists_updated=1
}

# LLVM 14 is the version whose clang-format the sources follow.
llvm_suffix() {
  is_installed llvm-14-dev || update_package_lists >&2
  if is_installed llvm-14-dev || is_offered llvm-14-dev; then echo -14; fi
}

newest_llvm_package() {
  update_package_lists >&2
  apt-cache search --names-only '^llvm-[0-9]+-dev$' | cut -d' ' -f1 | sort -V | tail -1
}

install_system_packages() {
  local tier=$1 conda=$2 package missing=()
  if ! have apt-get; then
    say "this is not Debian or Ubuntu, so the packages in docs/building.md must be installed already"
    return
  fi
  local llvm
  llvm=$(llvm_suffix)
  local wanted=("${apt_run[@]}" "llvm$llvm-dev" "clang$llvm")
  [[ -n $conda ]] || wanted+=("${apt_without_conda[@]}")
  if [[ $tier != run ]]; then
    wanted+=("${apt_test[@]}" "clang-format$llvm" "clang-tidy$llvm" "libclang-rt$llvm-dev")
    # SwiftShader, which only Debian has.
    is_installed chromium-common || update_package_lists
    if is_offered chromium-common; then wanted+=(chromium-common); fi
  fi
  [[ $tier != full ]] || wanted+=("${apt_full[@]}" "$(newest_llvm_package)")

  for package in "${wanted[@]}"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "installing with apt-get: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null || die "apt-get could not install those packages"
}

install_with_pip() {
  say "installing with pip into $env_dir: $*"
  PIP_ROOT_USER_ACTION=ignore "$env_dir/bin/python" -m pip install -q "$@" || die "pip could not fetch those packages"
}

create_environment() {
  local conda=$1 from_pip=("${pip_always[@]}")
  rm -rf "$env_dir" "$build" "$state/stamps/python-full"
  if [[ -n $conda ]]; then
    say "installing from conda-forge into $env_dir: ${conda_packages[*]} ${python_packages[*]}"
    "$conda" create -q -y -p "$env_dir" --override-channels -c conda-forge \
      "${conda_packages[@]}" "${python_packages[@]}" >/dev/null ||
      die "$conda could not fetch those packages from conda-forge"
  else
    say "micromamba, mamba and conda are not on PATH, so glslang is the distribution's. If that is" \
      "older than 15.2, bundles lack the kernels for cooperative matrices or integer dot products."
    python3 -m venv "$env_dir"
    from_pip+=("${pip_without_conda[@]}" "${python_packages[@]}")
  fi
  install_with_pip "${from_pip[@]}"
}

# once NAME KEY COMMAND... runs the command unless it last succeeded with the same key.
once() {
  local stamp=$state/stamps/$1 key=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  rm -f "$stamp"
  "$@"
  echo "$key" >"$stamp"
}

find_conda() {
  local name
  for name in micromamba mamba conda; do have $name && echo $name && return; done
  return 0
}

activate() {
  local config
  llvm_prefix=
  for config in llvm-config-14 llvm-config; do
    have $config && llvm_prefix=$($config --prefix) && break
  done
  export PATH=$build/bin:$env_dir/bin:${llvm_prefix:+$llvm_prefix/bin:}$PATH
  export PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
  if [[ -d $env_dir/conda-meta ]]; then
    export VK_LAYER_PATH=${VK_LAYER_PATH:-$env_dir/share/vulkan/explicit_layer.d}
  fi
}

configure() {
  local options=(-DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_C_FLAGS_RELEASE=-O2
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "-DVKC_BUILD_TESTS=$1")
  [[ -z $llvm_prefix ]] || options+=("-DLLVM_DIR=$llvm_prefix/lib/cmake/llvm")
  # Clang builds vkc in about half the time that GCC takes.
  if [[ -z ${CXX-} && -x $llvm_prefix/bin/clang++ ]]; then
    options+=("-DCMAKE_C_COMPILER=$llvm_prefix/bin/clang" "-DCMAKE_CXX_COMPILER=$llvm_prefix/bin/clang++")
  fi
  if have ccache; then options+=(-DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache); fi
  if [[ -d $env_dir/conda-meta ]]; then
    # Only the named packages come from conda-forge, and they need its newer libstdc++.
    options+=("-DCMAKE_IGNORE_PREFIX_PATH=$env_dir" "-DVulkanHeaders_DIR=$env_dir/share/cmake/VulkanHeaders"
      "-DCMAKE_EXE_LINKER_FLAGS=-L'$env_dir/lib' -Wl,-rpath,'$env_dir/lib'")
    local package
    for package in glslang SPIRV-Tools SPIRV-Tools-opt; do
      options+=("-D${package}_DIR=$env_dir/lib/cmake/$package")
    done
  fi
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${options[@]}"
}

compile() {
  # On a terminal, each line of progress overwrites the last.
  ninja -C "$build" -j "$(getconf _NPROCESSORS_ONLN)" "$1" | while IFS= read -r line; do
    case $line in
      "ninja: Entering"* | "ninja: no work"* | *"Re-checking globbed"*) ;;
      "["[0-9]*/*"] "*) if [[ -t 2 ]]; then printf '\r\033[K%.78s\r' "$line"; else echo "$line"; fi ;;
      *) echo "$line" ;;
    esac
  done
  if [[ -t 2 ]]; then printf '\033[K'; fi
}

set_up_and_build() {
  local tier=$1 conda
  conda=$(find_conda)
  # An environment stays of the kind that it was made as.
  [[ ! -d $env_dir/conda-meta || -n $conda ]] || conda=micromamba
  [[ ! -f $env_dir/pyvenv.cfg ]] || conda=
  once "system-$tier" "$(cksum <"$root/scripts/setup.sh")" install_system_packages "$tier" "$conda"
  [[ -d $env_dir ]] || rm -f "$state/stamps/environment"
  once environment "$root ${conda_packages[*]} ${python_packages[*]} ${pip_without_conda[*]} ${pip_always[*]}" \
    create_environment "$conda"
  [[ $tier != full ]] || once python-full "${pip_full[*]}" install_with_pip --no-deps "${pip_full[@]}"
  activate

  if [[ $tier == run ]]; then
    [[ -f $build/build.ninja ]] || configure OFF
    compile vkc-tools
  else
    configure ON
    compile all
  fi
}

# prepare run|test|full
prepare() {
  mkdir -p "$state/stamps"
  {
    # Commands that start together take turns.
    if have flock; then flock 9; fi
    set_up_and_build "$1"
  } >&2 </dev/null 9>"$state/lock"
}

use_lavapipe() {
  local file
  for file in {"$env_dir",/usr}/share/vulkan/icd.d/lvp_icd*.json; do
    [[ -f $file ]] && export VK_DRIVER_FILES=$file && return
  done
  die "lavapipe is not installed"
}

choose_driver() {
  [[ -z ${VK_DRIVER_FILES-}${VK_ICD_FILENAMES-} && $OSTYPE == linux* ]] || return 0
  if compgen -G '/dev/dri/renderD*' >/dev/null || [[ -e /dev/nvidiactl || -e /dev/dxg ]]; then return; fi
  use_lavapipe
  local notice="no GPU was found, so Vulkan runs on the CPU (lavapipe): results are right, but slow"
  if [[ $command == demo ]]; then say "$notice"; else once lavapipe "" say "$notice"; fi
}
