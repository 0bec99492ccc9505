# shellcheck shell=bash
# What ./run, ./test and the other scripts share. Source it from the root of the checkout.

# The programs that kiln plugs into are slow to install, so every checkout shares them.
# shellcheck disable=SC2034
hosts=${KILN_HOSTS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/kiln-hosts}

say() { printf '\n== %s\n' "$*"; }

# Installs those of these Debian packages that are missing. A program of the same name will do.
need_packages() {
  local package missing=()
  for package in "$@"; do
    type -P "$package" > /dev/null && continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get > /dev/null; then
    echo "This is not Debian or Ubuntu: going on in the hope that you have the like of ${missing[*]}" >&2
    return 0
  fi
  local as_root=(env)
  if ((EUID != 0)); then
    command -v sudo > /dev/null || { echo "Have root run: apt-get install ${missing[*]}" >&2; return 1; }
    as_root=(sudo env)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || echo "Some package lists could not be updated." >&2
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# pip install, in a Python environment of the build's own.
pip_install() {
  if ! build/venv/bin/python -c 'import pip' 2> /dev/null; then
    python3 -c 'import ensurepip' 2> /dev/null || need_packages python3-venv ca-certificates
    python3 -m venv --clear build/venv
  fi
  build/venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
}

# fetch_cuda FOLDER PACKAGE... lays out NVIDIA's Python packages as a toolkit, with include/ and lib/.
fetch_cuda() {
  local folder=$1 part
  shift
  [[ -d $folder/lib ]] && return 0
  say "Fetching $* into $folder"
  rm -rf "$folder" "$folder.part"
  pip_install --no-deps --target "$folder.part/packages" "$@"
  for part in "$folder.part"/packages/nvidia/*/{include,lib}; do
    if [[ -d $part ]]; then cp -rlf "$part" "$folder.part/"; fi
  done
  rm -rf "$folder.part/packages" "$folder.part"/lib/*.alt.*
  mv "$folder.part" "$folder"
}

# fetch_conda /FOLDER PACKAGE... installs packages of conda-forge.
fetch_conda() {
  local conda
  [[ -d $1/bin ]] && return 0
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $conda ]] || { echo "Install micromamba, mamba or conda, which fetches ${*:2}." >&2; return 1; }
  say "Fetching ${*:2} into $1"
  "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" ||
    { echo "conda-forge did not give ${*:2}; check the network and those versions." >&2; return 1; }
}

# Prints the folder of a CUDA Toolkit, 12 or later, that has NVRTC.
installed_toolkit() {
  local root include
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr/local/cuda-* /opt/cuda "${CONDA_PREFIX:-}" /usr; do
    for include in "$root/include" "$root"/targets/*/include; do
      [[ -n $root && -f $include/nvrtc.h ]] || continue
      grep -Eqs '^#define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9]{3}' "$include/cuda.h" && echo "$root" && return 0
    done
  done
  return 1
}

# Installs what the library and the program need, and sets `toolkit` to the folder of the CUDA headers.
prepare() {
  need_packages g++ make cmake libcli11-dev nlohmann-json3-dev libxxhash-dev libzstd-dev libarchive-dev
  if ! toolkit=$(installed_toolkit); then
    toolkit=$PWD/build/cuda
    # The last NVRTC that serves Maxwell to Volta, and the first that serves every Blackwell.
    fetch_cuda build/cuda nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-cccl-cu12==12.9.27
    (cd build && ln -sf cuda/lib/libnvrtc*.so* .)
  fi
}

# Configures build/ with these further CMake options.
configure() {
  prepare
  cmake -S . -B build --log-level=WARNING -DKILN_CUDA_ROOT="$toolkit" "$@"
}

build() { cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"; }

# link_headers FOLDER links those of this system's libraries that are headers alone. A cross compiler must not see the rest.
link_headers() {
  mkdir -p "$1"
  ln -sfn /usr/include/{CLI,nlohmann,xxhash.h} "$1"
}

# build_wheel FOLDER TAG leaves in that build folder a wheel of its binaries, for that platform.
build_wheel() {
  pip_install 'scikit-build-core>=1.2'
  CMAKE_GENERATOR="Unix Makefiles" build/venv/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps \
    --no-build-isolation --wheel-dir "$1" --config-settings "build-dir=$1" --config-settings "wheel.tags=py3-none-$2" .
}

# fetch_debian FOLDER ARCHITECTURE PACKAGE... unpacks packages for another processor there, and installs nothing.
fetch_debian() {
  local package state=$1.part/apt
  local options=(-qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State::Lists=$state" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)")
  [[ -d $1 ]] && return 0
  say "Fetching ${*:3} for $2 into $1"
  mkdir -p "$state/partial"
  apt-get "${options[@]}" update
  (cd "$state" && apt-get "${options[@]}" download "${@:3}")
  for package in "$state"/*.deb; do dpkg-deb --extract "$package" "$1.part"; done
  rm -r "$state"
  mv "$1.part" "$1"
}

# Installs what a build for Windows needs, and sets `windows_options` to CMake's options for it.
prepare_windows() {
  local root=$PWD/build/windows/libraries
  prepare
  need_packages g++-mingw-w64-x86-64-posix
  [[ -d $root/Library ]] || fetch_conda "$root" --platform win-64 libarchive
  link_headers "$root/Library/include"
  # shellcheck disable=SC2034
  windows_options=(--toolchain "$PWD/cmake/cross/windows.cmake" -DKILN_CUDA_ROOT="$toolkit"
    -DCMAKE_FIND_ROOT_PATH="$root/Library" -DCMAKE_PREFIX_PATH=/ -DCMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES="$root/Library/include")
}

# fetch_wheels FOLDER PLATFORM PACKAGE... unpacks those of another system there. NVIDIA's are laid out as a toolkit.
fetch_wheels() {
  [[ -d $1 ]] && return 0
  say "Fetching ${*:3} for $2 into $1"
  rm -rf "$1.part"
  pip_install --no-deps --only-binary :all: --platform "$2" --python-version 3.12 --target "$1.part" "${@:3}"
  if [[ -d $1.part/nvidia ]]; then mv "$1.part"/nvidia/cu* "$1" && rm -r "$1.part"; else mv "$1.part" "$1"; fi
}
