"""How many tiles a GPU takes at once. Importable without torch."""

BYTES_PER_FRAME_PIXEL = 2000  # working memory of a batched fit, with room to spare
LARGEST_BATCH = 16  # beyond this, a batch's bursts and results weigh on the host's memory
USABLE_MEMORY = 0.7  # of what is free


def batch_size(free_bytes: int, dates: int, shape: tuple[int, int]) -> int:
    per_tile = BYTES_PER_FRAME_PIXEL * dates * shape[0] * shape[1]
    return max(1, min(LARGEST_BATCH, int(USABLE_MEMORY * free_bytes) // per_tile))
