#!/bin/sh
# usage: install-torch.sh PYTHON VERSION [cpu|cuda]
# On Linux, torch's default build brings 3 GB of CUDA libraries, which only a GPU needs.
set -eu
python=$1 version=${2#torch==} build=${3:-auto}
if [ "$build" = auto ]; then
    build=cpu
    if [ "$(uname)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then build=default; fi
fi
if [ "$build" != cpu ]; then
    "$python" -m pip install --quiet "torch==$version"
elif ! "$python" -m pip install --quiet "torch==$version+cpu" 2>/dev/null; then
    # pip's own index lacks that build, and uv knows where PyTorch keeps it.
    "$python" -m pip install --quiet uv
    "$python" -m uv pip install --quiet --python "$python" --torch-backend cpu "torch==$version"
fi
