"""Which of a source's scenes a job can use, and with which cloud mask."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import TypeVar

from s2superf.core.errors import S2SuperFError, TransientError, UsageError, some
from s2superf.sources.download import Address, has_keys
from s2superf.sources.pixels import S2CLOUDLESS_BANDS
from s2superf.sources.scenes import Scene, same_overpass

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")


def all_but_odd(make: Callable[[T], R | None], things: Iterable[T]) -> list[R]:
    """One that cannot be made is left out with a warning, unless none can."""
    made, errors = [], []
    for thing in things:
        try:
            made.append(make(thing))
        except TransientError:
            raise
        except S2SuperFError as error:
            errors.append(error)
    found = [one for one in made if one is not None]
    if errors and not found:
        raise errors[0]
    if errors:
        log.warning(
            f"Left out {len(errors)} scene(s): {some(list(dict.fromkeys(map(str, errors))))}"
        )
    return found


def usable(scenes: list[Scene], bands: tuple[str, ...], requester_pays: bool) -> list[Scene]:
    def checked(scene: Scene) -> Scene:
        if error := obstacle(scene.address, requester_pays):
            raise error
        if missing := [band for band in bands if band not in scene.assets]:
            raise UsageError(f"{scene.id} has no {', '.join(missing)}; ask for fewer --bands")
        return scene

    scenes = all_but_odd(checked, scenes)
    native = [scene for scene in scenes if not scene.resampled]
    if len(native) > len(scenes) / 2:
        if odd := [scene.id for scene in scenes if scene.resampled]:
            log.warning(f"Left out as resampled, unlike the rest: {some(odd)}")
        return native
    if scenes:
        log.warning(
            "These scenes were resampled, which destroys the detail finer than 10 m, so they are "
            "only deblurred; export them in their own UTM zone at 10 m"
        )
    return scenes


def obstacle(address: Address | None, requester_pays: bool) -> UsageError | None:
    """Why reading this would fail or cost money."""
    if address is None:
        return None
    if address.charges and not requester_pays:
        return UsageError(
            f"{address.label} lies in a bucket that charges the requester; "
            "add --requester-pays to accept that, or choose another collection"
        )
    private = address.charges or address.provider.s3_endpoint
    if address.href.startswith("s3://") and private and not has_keys():
        return UsageError(
            f"reading {address.label} needs your S3 keys for that service; "
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return None


def with_masks(scenes: list[Scene], l1c: list[Scene], wanted: str, may_pay: bool) -> list[Scene]:
    """`l1c` are those that s2cloudless might read, and `wanted` is the --cloud-mask."""
    l1c = [
        scene
        for scene in l1c
        if wanted in ("auto", "s2cloudless")
        and set(S2CLOUDLESS_BANDS) <= set(scene.assets)
        and not obstacle(scene.address, may_pay and wanted == "s2cloudless")
    ]
    if l1c and (reason := _why_s2cloudless_fails()):
        problem = f"s2cloudless cannot be loaded; on macOS, run brew install libomp ({reason})"
        if wanted == "s2cloudless":
            raise UsageError(problem)
        log.warning(f"Going on without it: {problem}")
        l1c = []
    scenes = [_with_mask(scene, wanted, l1c) for scene in scenes]
    if wanted != "auto" and all(scene.mask != wanted for scene in scenes):
        if wanted == "scl":
            raise UsageError("these scenes have no SCL; use --cloud-mask auto")
        raise UsageError(
            "s2cloudless needs L1C scenes with band 10, and no date has a readable one; "
            "give --l1c-catalog (and --requester-pays if it charges), or use --cloud-mask auto"
        )
    return scenes


@cache
def _why_s2cloudless_fails() -> str | None:
    try:
        import s2cloudless  # noqa: F401
    except (ImportError, OSError) as error:
        return str(error).partition("\n")[0][:200]
    return None


def _with_mask(scene: Scene, wanted: str, l1c_scenes: list[Scene]) -> Scene:
    matches = [
        l1c
        for l1c in l1c_scenes
        if same_overpass(scene, l1c)
        and l1c.epsg == scene.epsg
        and (l1c.footprint & scene.footprint).area > 0.9 * scene.footprint.area
    ]
    if matches:
        return replace(scene, mask="s2cloudless", l1c=max(matches, key=lambda l1c: l1c.processing))
    return replace(scene, mask="scl") if wanted != "none" and "scl" in scene.assets else scene
