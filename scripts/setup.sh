# shellcheck shell=bash disable=SC2034,SC2154
# Packages and build folders, for ./dev, which sets $root and $build.

build_packages=(
  gcc g++ meson ninja-build pkg-config protobuf-c-compiler
  libuv1-dev libprotobuf-c-dev libyaml-dev libjansson-dev libinih-dev uthash-dev nettle-dev
  libsmartcols-dev libsystemd-dev libsqlite3-dev libpng-dev libopenblas0 liblapacke
  python3-dev python3-numpy scdoc git
  check python3-pytest python3-venv bash-completion graphviz systemd
)
# Only CI installs these, since they start servers or are large. Their tests are skipped without them.
server_packages=(
  munge prometheus slurm-client slurmctld slurmd jupyter-nbconvert python3-ipykernel
)
lint_packages=(clang-format clang-tidy shellcheck)
fuzz_packages=(clang libclang-rt-dev)
deb_packages=(build-essential debhelper dh-python lintian)
guest_packages=(debootstrap e2fsprogs qemu-system-x86)

show() {
  printf '\n$ %s\n' "${*//$root\//}"
  "$@"
}

# Installs those of the build's packages, and of the arguments, that are missing.
install_packages() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ! command -v apt-get >/dev/null; then
    echo "Not Debian. These packages' equivalents are needed: ${build_packages[*]} $*" >&2
    return
  fi
  for package in "${build_packages[@]}" "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure FOLDER [OPTION...]: the options apply when the folder is new.
configure() {
  [[ -f $1/build.ninja ]] || meson setup --prefix "$1/prefix" --libdir lib "${@:2}" "$1" "$root"
}

compile() {
  configure "$@"
  ninja -C "$1"
}

cccl_is_set() {
  meson introspect --buildoptions "$build" | grep -qE '"name": "cccl", "value": "[^"]'
}

# CUDASTF is an optional peer of the benchmarks, which the CUDA Toolkit does not include.
fetch_cccl() {
  if cccl_is_set || [[ ! -e /dev/nvidiactl ]] || ! command -v micromamba >/dev/null; then
    return
  fi
  micromamba create -qy -p "$build/cccl" -c conda-forge --no-deps cccl=3.2
  meson setup --reconfigure "-Dcccl=$build/cccl/include/cccl" "$build" "$root"
}

compile_cudastf() {
  if cccl_is_set; then
    nice ninja -C "$build" bench/peers/cudastf
  fi
}
