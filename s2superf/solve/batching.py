"""How many tiles a GPU takes at once. Importable without torch."""

BYTES_PER_FRAME_PIXEL = 2000  # working memory of a batched fit, with room to spare
BYTES_PER_FIELD_PIXEL = 10_000  # and of a step of `field` besides
BYTES_PER_POINT = 12_000  # of the paper's network, which works through a tile in strips
POINTS_PER_STRIP = {"cpu": 4096, "cuda": 1 << 17}  # the gradient is the same for any
LARGEST_BATCH = 16  # beyond this, a batch's bursts and results weigh on the host's memory
USABLE_MEMORY = 0.7  # of what is free


def batch_size(
    free_bytes: int, dates: int, shape: tuple[int, int], method: str = "fast", scale: int = 5
) -> int:
    pixels = shape[0] * shape[1]
    per_tile = BYTES_PER_FRAME_PIXEL * dates * pixels
    if method == "field":
        per_tile += BYTES_PER_FIELD_PIXEL * pixels
    elif method == "paper":
        per_tile = BYTES_PER_POINT * min(pixels * scale**2, POINTS_PER_STRIP["cuda"])
    return max(1, min(LARGEST_BATCH, int(USABLE_MEMORY * free_bytes) // per_tile))
