#!/usr/bin/env bash
# Installs the clients that `make test-clients` and the benchmark run under `preheat exec`: numba-cuda, cuda.compute,
# cuda.coop, nvmath-python and TileLang. They take about 2 GB, in .deps/clients or in $PREHEAT_CLIENTS, and use the
# machine's CUDA 13 toolkit.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${PREHEAT_CLIENTS:-$PWD/.deps/clients}

clients=(cffi numba-cuda==0.30.4 "cuda-cccl[sysctk13]==1.2.1" "nvmath-python[numba-cuda]==1.1.0"
  nvidia-libmathdx-cu13==0.5.0.7)
# TileLang is installed without its dependencies, since one of them is PyPI's PyTorch, which brings all of CUDA.
tilelang=tilelang==0.1.16
tilelang_needs=("apache-tvm-ffi<0.1.13" cloudpickle ml-dtypes psutil tqdm "z3-solver<4.15.5")
coop=cuda-cccl==0.7.0 # The releases from 1.0 have no cuda.coop.

wanted="${clients[*]} $tilelang $coop"
[[ $(cat "$folder/.installed" 2>/dev/null) != "$wanted" ]] || exit 0

if [[ ! -x $folder/bin/python3 ]]; then
  if python3 -c 'import torch' 2>/dev/null || ! command -v micromamba >/dev/null; then
    python3 -m venv --system-site-packages "$folder"
  else
    micromamba create -q -y -p "$folder" -c conda-forge python=3.11 pip pytorch-cpu
  fi
fi
pip=("$folder/bin/python3" -m pip install -q --no-compile)
"${pip[@]}" "${clients[@]}" "${tilelang_needs[@]}"
"${pip[@]}" --no-deps "$tilelang"
"${pip[@]}" --no-deps --upgrade --target "$folder/coop" "$coop"
"$folder/bin/python3" -c 'import torch' 2>/dev/null ||
  echo "TileLang will be skipped: it needs PyTorch, and neither that nor micromamba is here." >&2
echo "$wanted" >"$folder/.installed"
