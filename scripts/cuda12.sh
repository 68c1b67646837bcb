#!/usr/bin/env bash
# cuda12.sh BUILD: tries the code with the oldest toolkit that it supports, which it installs from
# conda-forge. It needs no GPU, and uses BUILD and BUILD-cuda12.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "$0")")")
build=$1
old=$build-cuda12
toolkit=$old/toolkit
# shellcheck source=scripts/setup.sh
. "$root/scripts/setup.sh"

# Of cuBLAS and cuSOLVER only the headers, since the libraries are 400 MiB.
packages=(
  cuda-{cccl,crt-dev,cudart,cudart-dev,cudart-static,nvcc-dev,nvvm-dev}_linux-64=12.4
  cuda-{crt-tools,nvcc-tools,nvrtc,nvrtc-dev,nvtx-dev,nvvm-impl,nvvm-tools}"=12.4"
  libnvjitlink{,-dev}"=12.4" libcublas-dev=12.4 libcusolver-dev=11.6.1 libcusparse-dev=12.3.1
)
if [[ ! -x $toolkit/bin/nvcc ]]; then
  command -v micromamba >/dev/null || { echo "cuda12: install micromamba first" >&2; exit 69; }
  micromamba create -y -p "$toolkit" -c conda-forge --no-deps "${packages[@]}"
fi

echo "== The usual build, with a driver and an NVRTC of CUDA 12.4"
compile "$build"
"$toolkit/bin/ptxas" -arch=sm_70 "$build/daemon/device/cuda/builtin_portable.ptx" -o /dev/null
GPUTASK_TEST_CUDA_12=$toolkit/lib PYTEST_ADDOPTS="-k with_nvrtc_12" \
  meson test -C "$build" --no-rebuild --print-errorlogs cli-drivers

echo "== A build with CUDA 12.4, whose NVRTC compiles the sources of the tests and examples"
export PATH=$toolkit/bin:$PATH LD_LIBRARY_PATH=$toolkit/lib
configure "$old/build" -Dwerror=true -Dbuildtype=plain -Dcuda=enabled -Dpython=disabled -Dman=disabled
ninja -C "$old/build" daemon/worker/gputask-worker
meson test -C "$old/build" --print-errorlogs compile-nvrtc device-cuda-failing
