"""ESA's SAFE products, L1C or L2A."""

import datetime as dt
import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.core.bands import BANDS
from s2superf.sources.download import UnreadableError
from s2superf.sources.files.listing import File
from s2superf.sources.files.names import band_in
from s2superf.sources.files.planes import Plane, Product
from s2superf.sources.files.rasters import RASTERS, band_of, header_of

METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml")
BAND_IDS = (
    "B01",
    "B02",
    "B03",
    "B04",
    "B05",
    "B06",
    "B07",
    "B08",
    "B8A",
    "B09",
    "B10",
    "B11",
    "B12",
)


def planes_of_product(metadata: File, files: list[File]) -> list[Plane]:
    """`files` are all those in the product's folder."""
    try:
        return _planes(metadata, files)
    except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise UnreadableError.of(str(metadata.name), error) from None


def _planes(metadata: File, files: list[File]) -> list[Plane]:
    root, folder = ElementTree.fromstring(metadata.read()), metadata.name.parent
    granule = next((file for file in files if file.name.name == "MTD_TL.xml"), None)
    tile = ElementTree.fromstring(granule.read()) if granule else root
    start = _time(_text(root, "PRODUCT_START_TIME"))
    # The product's time is its datatake's start, up to half an hour before this tile was passed.
    passed = _time(tile.findtext(".//SENSING_TIME") or start.isoformat())
    take, orbit = root.find(".//Datatake"), root.findtext(".//SENSING_ORBIT_NUMBER")
    product = Product(
        passed if abs(passed - start) < dt.timedelta(hours=1) else start,
        _product_name(folder),
        int(orbit) if orbit else None,
        None if take is None else f"{start:%Y%m%dT%H%M%S}",
        "1C" in metadata.name.name,
        (float(_text(root, "PROCESSING_BASELINE")), root.findtext(".//GENERATION_TIME") or ""),
    )
    whole = float(
        root.findtext(".//BOA_QUANTIFICATION_VALUE")
        or root.findtext(".//QUANTIFICATION_VALUE")
        or 10_000
    )
    offsets = {
        BAND_IDS[int(element.get("band_id", "")) % len(BAND_IDS)]: float(element.text or "") / whole
        for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
        for element in root.iter(tag)
    }
    images = _images(files)
    if "red" not in images:
        raise ValueError("its product has no image of band B04")
    grid = header_of(images["red"]).grid
    if grid.crs is None or grid.transform.is_identity:
        west, north = (float(_text(tile, name)) for name in ("ULX", "ULY"))
        grid = GeoBox(
            grid.shape, Affine(10, 0, west, 0, -10, north), _text(tile, "HORIZONTAL_CS_CODE")
        )
    return [
        Plane(
            product,
            str(folder),
            name,
            band_of(file, grid),
            grid,
            1 / whole,
            offsets.get(BANDS[name].code, 0.0),
        )
        for name, file in images.items()
    ]


def _images(files: list[File]) -> dict[str, File]:
    """Each band at its finest, which sorts first."""
    images = [file for file in files if "IMG_DATA" in file.name.parts and file.suffix in RASTERS]
    named = (
        (band_in(file.name.stem), file)
        for file in sorted(images, key=lambda f: f.name.stem[-3:], reverse=True)
    )
    return {name: file for name, file in named if name}


def _product_name(folder: PurePosixPath) -> str:
    return re.sub(r"(?i)(\.safe)?(\.zip)?$", "", folder.name, count=1)


def _text(root: ElementTree.Element, tag: str) -> str:
    if not (text := root.findtext(f".//{tag}")):
        raise ValueError(f"it has no {tag}")
    return text.strip()


def _time(text: str) -> dt.datetime:
    return dt.datetime.fromisoformat(text.strip()).replace(tzinfo=dt.UTC)
