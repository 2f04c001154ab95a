#!/bin/sh
# usage: install-torch.sh PYTHON VERSION [auto|cpu|cu126|cu130]
# On Linux, torch's default build brings 3 GB of CUDA 13, which needs a recent driver and GPU.
set -eu
python=$1 version=${2#torch==} build=${3:-auto}

# Reads one "driver, compute capability" line per GPU. CUDA 13 needs driver 580 and capability 7.5.
# The CUDA 12.6 build needs driver 525, and has code for capabilities 5.0 to 9.0.
build_for_gpus() {
    awk -F, '
        $2 + 0 > 0 {
            gpus++
            if ($1 + 0 >= 580 && $2 + 0 >= 7.5) new++
            if ($1 + 0 >= 525 && $2 + 0 >= 5 && $2 + 0 <= 9) old++
        }
        END { print !gpus ? "cpu" : new == gpus ? "cu130" : old == gpus ? "cu126" : "cpu" }'
}

if [ "$(uname -sm)" = "Darwin x86_64" ]; then
    echo "torch $version has no build for Intel Macs; use docker/Dockerfile.cpu there" >&2
    exit 1
elif [ "$build" = auto ] && [ "$(uname -s)" != Linux ]; then
    build=default
elif [ "$build" = auto ]; then
    build=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
        build_for_gpus)
    if [ "$build" = cpu ] && nvidia-smi -L >/dev/null 2>&1; then
        echo "No CUDA build of torch runs on this GPU and driver, so it gets the CPU's;" \
            "driver 580 serves every GPU since 2014" >&2
    fi
fi

case $build in
default | cu130) "$python" -m pip install --quiet "torch==$version" ;;
*)
    if ! "$python" -m pip install --quiet "torch==$version+$build" 2>/dev/null; then
        # pip's own index lacks that build, and uv knows where PyTorch keeps it.
        "$python" -m pip install --quiet uv
        "$python" -m uv pip install --quiet --python "$python" --torch-backend "$build" "torch==$version"
    fi
    ;;
esac
