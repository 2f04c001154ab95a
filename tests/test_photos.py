"""A hand-held camera's burst, simulated with turning and a moving object."""

import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support import ROOT, cli

import s2superf
from s2superf.photos.files import from_linear, to_linear
from s2superf.simulate.camera import Hand, simulate_burst

sys.path.append(str(ROOT))
from benchmarks.camera import gains


@pytest.fixture(scope="module")
def truth(ground):
    return (
        np.rint(255 * from_linear(3 * ground.reflectance[:3, :256, :320]))
        .astype(np.uint8)
        .transpose(1, 2, 0)
    )


@pytest.fixture(scope="module")
def frames(truth):
    return from_linear(simulate_burst(to_linear(truth), 4, 4, 1))


def saved(folder, frames, suffix="png", **options):
    paths = [folder / f"{number}.{suffix}" for number in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(np.rint(255 * frame).astype(np.uint8)).save(path, **options)
    return paths


def sharp(paths, **settings):
    output = paths[0].with_name("out.png")
    s2superf.superresolve_photos(paths, output=output, overwrite=True, **settings)
    return cv2.imread(str(output), cv2.IMREAD_UNCHANGED)[..., ::-1]


@pytest.mark.parametrize("hand", [Hand(), Hand(turn=4, shift=6, blur=0)])
def test_it_beats_the_first_frame_and_the_aligned_mean(truth, hand):
    over_first, over_mean = gains(truth, 8, hand)
    assert over_first > 2 and over_mean > 1


def test_what_moved_leaves_no_ghost(truth, frames, tmp_path):
    empty = from_linear(simulate_burst(to_linear(truth), 4, 4, 1, Hand(passer_by=False)))
    plain_ghost = 255 * np.abs(frames[1] - empty[1]).max() / len(frames)
    difference = sharp(saved(tmp_path, frames)) - sharp(saved(tmp_path, empty)).astype(float)
    assert np.abs(cv2.blur(difference, (15, 15))).max() < 0.15 * plain_ghost


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_honoured(frames, tmp_path, suffix):
    upright, turned = sharp(saved(tmp_path, frames), scale=2), Image.Exif()
    turned[0x0112] = 6
    paths = saved(
        tmp_path,
        np.rot90(frames, 1, (1, 2)),
        suffix,
        exif=turned,
        **{"quality": 100} if suffix == "jpg" else {},
    )
    assert np.abs(sharp(paths, scale=2) - upright.astype(float)).mean() <= 3 * (suffix == "jpg")


def test_frames_fit_together_whatever_their_tags_say(frames, tmp_path):
    upright = sharp(saved(tmp_path, frames), scale=2)
    turned = [np.rot90(frame, turns) for turns, frame in enumerate(frames)]
    assert np.array_equal(sharp(saved(tmp_path, turned), scale=2), upright)


@pytest.mark.parametrize("exposures", [(1, 2, 4, 4), (3, 1, 3, 2)])
def test_a_bracketed_burst_keeps_its_highlights(truth, tmp_path, exposures):
    scene = to_linear(truth) / 2
    scene[:96] += 0.35  # a sky, which the longer exposures burn out
    lights = simulate_burst(scene, 4, 4, 1, Hand(passer_by=False))
    even = [from_linear(light * exposures[0]) for light in lights]
    bracketed = [from_linear(light * own) for light, own in zip(lights, exposures, strict=True)]
    true = 255 * from_linear(scene * exposures[0])
    plain, found = (sharp(saved(tmp_path, one)) - true for one in (even, bracketed))
    assert np.abs(found[8:80].mean((0, 1))).max() < 2
    assert found.std() < 1.15 * plain.std()
    assert found[8:80].mean((1, 2)).std() < 0.6  # ripples, in levels of 255


def test_heic_is_read_and_its_twin_and_raw_files_are_passed_over(frames, tmp_path):
    pillow_heif.register_heif_opener()
    wanted = sharp(saved(tmp_path, frames), scale=2).astype(float)
    (folder := tmp_path / "phone").mkdir()
    (folder / "0.DNG").write_bytes(b"II*")
    with pytest.raises(s2superf.UsageError, match=r"0\.DNG is a raw file"):
        s2superf.superresolve_photos([folder, folder], output=tmp_path / "a.png")
    saved(folder, frames, "jpg")
    saved(folder, frames, "HEIC", quality=-1, chroma=444)
    result = s2superf.superresolve_photos(folder, scale=2, output=tmp_path / "a.png")
    assert result.used == [f"{number}.HEIC" for number in range(4)]
    assert np.abs(np.asarray(Image.open(result.output)) - wanted).mean() < 1


def test_a_thumbnail_is_never_sharpened_whatever_its_file_is_called(frames, tmp_path):
    with pytest.raises(s2superf.UsageError, match="raw file"):
        sharp(saved(tmp_path, frames, "tif", tiffinfo={254: 1}))


def test_sixteen_bits_stay_and_light_is_averaged_linearly(tmp_path):
    rng = np.random.default_rng(0)
    shapes = cv2.GaussianBlur(rng.uniform(0.1, 0.9, (64, 64, 3)), (0, 0), 2)
    paths = [tmp_path / f"{number}.tif" for number in range(4)]
    for path in paths:
        cv2.imwrite(
            str(path),
            np.rint(65535 * from_linear(shapes + rng.normal(0, 0.002, shapes.shape))).astype(
                np.uint16
            ),
        )
    result = sharp(paths, scale=2)
    assert result.dtype == np.uint16 and to_linear(result).mean() == pytest.approx(
        shapes.mean(), abs=0.002
    )


@pytest.mark.parametrize("kind", ["png", "grey", "alpha", "twelve bits", "mixed"])
def test_sixteen_bit_photos_as_programs_save_them(frames, tmp_path, kind):
    white = 4095 if kind == "twelve bits" else 65535
    paths = [tmp_path / f"{number}.{'png' if kind == 'png' else 'tif'}" for number in range(4)]
    frames = frames.mean(-1, keepdims=True).repeat(3, -1) if kind == "grey" else frames
    for path, frame in zip(paths, frames[..., ::-1], strict=True):
        own = {"grey": frame[..., 0], "alpha": np.dstack([frame, np.ones(frame.shape[:2])])}
        numbers = np.rint(white * own.get(kind, frame)).astype(np.uint16)
        is_shallow = kind == "mixed" and path != paths[0]
        cv2.imwrite(str(path), np.rint(numbers / 257).astype(np.uint8) if is_shallow else numbers)
    found = sharp(paths, scale=2) / white
    assert found.mean((0, 1)) == pytest.approx(frames[0].mean((0, 1)), abs=0.01)
    assert np.abs(cv2.resize(found, None, fx=0.5, fy=0.5) - frames[0]).mean() < 0.03


def test_the_paper_method_and_a_stray_photo(frames, tmp_path, caplog):
    stray = np.random.default_rng(0).uniform(size=frames[0].shape)
    result = sharp(
        saved(tmp_path, np.array([*frames, stray])[:, :48, :48]), scale=2, method="paper", steps=60
    )
    plain = cv2.resize(255 * frames[0, :48, :48], None, fx=2, fy=2)
    assert "4.png" in caplog.text and np.corrcoef(result.ravel(), plain.ravel())[0, 1] > 0.8


def test_the_field_stays_where_the_first_photo_is(frames, tmp_path):
    ours = sharp(saved(tmp_path, frames[:, :48, :48]), scale=2, method="field", steps=60)
    plain = cv2.resize(255 * frames[0, :48, :48], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    greys = [np.float32(image.mean(2)) for image in (ours, plain)]
    alike, warp = cv2.findTransformECC(*greys, np.eye(2, 3, dtype="f"), cv2.MOTION_TRANSLATION)
    assert alike > 0.97 and np.abs(warp[:, 2]).max() < 0.15
    assert np.abs(np.diff(greys[0])).max() > 1.2 * np.abs(np.diff(greys[1])).max()


def test_the_command_writes_once_and_replaces_nothing(frames, tmp_path):
    paths = saved(tmp_path, frames, "jpg")
    done = cli("burst", *paths, scale=3, cwd=tmp_path)
    assert done.returncode == 0 and Image.open(tmp_path / "s2superf-burst.png").size == (240, 192)
    for output, message in ((tmp_path / "s2superf-burst.png", "--overwrite"), (paths[0], "among")):
        with pytest.raises(s2superf.UsageError, match=message):
            s2superf.superresolve_photos(paths, output=output, overwrite=message == "among")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_text("no photo"), "no JPEG"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: Image.new("RGB", (50, 50)).save(path), "unlike 0.jpg"),
        (lambda path: Image.new("RGB", (80, 64)).save(path), "could be aligned"),
    ],
)
def test_refusals_name_the_cause(frames, tmp_path, spoil, message):
    paths = saved(tmp_path, frames[:2], "jpg")
    spoil(paths[1])
    with pytest.raises(s2superf.UsageError, match=message):
        sharp(paths)


def test_a_result_past_the_limit_is_refused(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(2)]
    for path in paths:
        Image.new("1", (4000, 3000)).save(path)
    with pytest.raises(s2superf.UsageError, match="lower --scale"):
        sharp(paths, scale=8)
