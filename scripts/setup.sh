# Sourced by the other scripts. Everything that they install or cache is set up here.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${GRADWELL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gradwell}

build_packages=(
  ca-certificates ccache cmake g++ ninja-build pkgconf protobuf-compiler
  libboost1.81-dev libcli11-dev libfast-float-dev libfmt-dev libhwy-dev libprotobuf-dev
  libsnappy-dev libspdlog-dev libssl-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev
)

say() { echo "==> $*" >&2; }

# Installs those of the Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so make sure that you have the equivalents of: $*"
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || sudo=(sudo)
  say "installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Builds a preset into build/PRESET. Compiled files are cached by ccache.
# Usage: build PRESET [CMAKE_OPTION...]
build() {
  local preset=$1
  shift
  say "building build/$preset"
  (cd "$root" && cmake --preset "$preset" --log-level=WARNING "$@" >/dev/null &&
    cmake --build --preset "$preset" --parallel "$(nproc)" >&2)
}

build_with_tests() {
  install_packages "${build_packages[@]}" libbenchmark-dev libgtest-dev
  build "$1" -DGRADWELL_BUILD_TESTS=ON -DGRADWELL_WERROR=ON
}

# Puts the Python tools on PATH, from an environment that is made once for each list of them.
use_python_tools() {
  install_packages python3 python3-venv
  local venv
  venv=$cache/venv-$(cat "$root/scripts/requirements.txt" <(python3 --version) | sha256sum | cut -c1-16)
  if [[ ! -e $venv/complete ]]; then
    say "installing Python tools into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/scripts/requirements.txt" >&2
    touch "$venv/complete"
  fi
  PATH=$venv/bin:$PATH
}
