"""`s2superf burst` on bursts simulated from sharp photographs, with turning and a moving object."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image

import s2superf
from s2superf.photos.files import Photo, from_linear, to_linear
from s2superf.photos.registration import laid_on, pyramid
from s2superf.simulate.camera import Hand, simulate_burst

SCALE, SIDE = 4, 512
HANDS = {
    "8 frames, turned up to 1°": (8, Hand()),
    "Turned up to 5°": (8, Hand(turn=5, shift=8)),
    "No lens blur": (8, Hand(blur=0)),
    "A soft lens, five times the noise": (8, Hand(blur=0.5, noise=0.02)),
    "4 frames": (4, Hand()),
    "16 frames": (16, Hand()),
}


def gains(truth: np.ndarray, count: int, hand: Hand, **settings: object) -> tuple[float, float]:
    """dB over bicubic interpolation of the first frame, and of the aligned mean."""
    light = simulate_burst(to_linear(truth), SCALE, count, 0, hand)
    photos = [
        Photo(f"{n:02}.png", np.rint(255 * from_linear(f)).astype(np.uint8), None)
        for n, f in enumerate(light)
    ]
    size = truth.shape[1::-1]
    with tempfile.TemporaryDirectory() as folder:
        for photo in photos:
            Image.fromarray(photo.pixels).save(Path(folder, photo.name))
        result = s2superf.superresolve_photos(
            folder, scale=SCALE, output=f"{folder}/out.png", **settings
        )
        ours = np.asarray(Image.open(result.output))
    enlarged = [
        cv2.resize(p.pixels.astype(np.float32), size, interpolation=cv2.INTER_CUBIC) for p in photos
    ]
    to_small = np.array([[1, 0, (1 - SCALE) / 2], [0, 1, (1 - SCALE) / 2], [0, 0, SCALE]]) / SCALE
    aligned = enlarged[:1]
    for photo, image in zip(photos[1:], enlarged[1:], strict=True):
        warp = (
            np.linalg.inv(to_small)
            @ laid_on(photos[0], pyramid(photos[0]), photo)[1].homography
            @ to_small
        )
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        aligned.append(
            cv2.warpPerspective(image, warp, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        )
    errors = [
        np.mean((image - truth.astype(float))[32:-32, 32:-32] ** 2)
        for image in (ours, enlarged[0], np.mean(aligned, 0))
    ]
    return 10 * np.log10(errors[1] / errors[0]), 10 * np.log10(errors[2] / errors[0])


def photo(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        rows, columns = (min(SIDE, n // SCALE * SCALE) for n in file.shape)
        return np.ascontiguousarray(file.read((1, 2, 3))[:, :rows, :columns].transpose(1, 2, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    truths = list(map(photo, parser.parse_args().photos))
    print("| Burst | dB over the first frame | Over the aligned mean |\n|---|---|---|")
    for title, (count, hand) in HANDS.items():
        first, mean = np.mean([gains(truth, count, hand) for truth in truths], 0)
        print(f"| {title} | {first:+.1f} | {mean:+.1f} |", flush=True)


if __name__ == "__main__":
    main()
