"""What this processor computes in."""

from functools import cache

import torch


@cache
def has_bfloat16() -> bool:
    """In its own instructions. Elsewhere torch emulates it, more slowly than float32."""
    return torch.backends.mkldnn.is_available() and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
