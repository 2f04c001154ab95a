"""The one model of a run's settings, shared by the command line, job files and Python.

It is made of groups. A stage is given only its own, and names what it makes by their values, so
no setting can decide a result without entering its name.
"""

import datetime as dt
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from dateutil.relativedelta import relativedelta
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from s2superf.core.bands import COARSE, FINE, band_name
from s2superf.core.errors import UsageError
from s2superf.core.methods import STEPS, Method
from s2superf.core.times import Moment, parse_day

MAX_MONTHS = 36
MAX_INDICES = 40
# By the table's columns, an item's other assets, and the report's layers.
TAKEN_NAMES = (
    *("ndvi_sharp", "ndvi_original", "aoi", "filled", "zones", "patches", "timeline"),
    *("image", "before", "mask", "dates", "change"),
)
Group = TypeVar("Group", bound="Validated")
EveryDay = Literal["all", "composite"]
Wanted = dt.date | tuple[dt.date, ...] | EveryDay | None  # what to show
USUAL_MONTHS = 3
BLURS = (0.29, 2)  # pixels; a square pixel alone has the first


def _listed(value: Any) -> Any:
    return re.split(r"[,;\s]+", value.strip(" ,;[]()")) if isinstance(value, str) else value


def _day(value: Any) -> Any:
    return None if value is None else parse_day(value)


def _days_to_show(value: Any) -> Any:
    if value is None:
        return None
    if (word := str(value).strip().lower()) in get_args(EveryDay):
        return word
    given = [one for one in _as_list(value) if one]
    if len(given) > 1 and set(map(str, given)) & set(get_args(EveryDay)):
        raise ValueError("all and composite stand alone; run the command once for each")
    days = sorted(set(map(parse_day, given or [value])))
    return days[0] if len(days) == 1 else tuple(days)


def _moments(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):  # a space before a time of day, or around "..", parts nothing
        value = re.sub(r"\s+(?=\d\d:)", "T", re.sub(r"\s*\.\.\s*", "..", value))
    return tuple(sorted({str(Moment.parse(one)) for one in _as_list(value) if one}))


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, os.PathLike | int) else value


Day = Annotated[dt.date | None, BeforeValidator(_day)]
Moments = Annotated[tuple[str, ...], BeforeValidator(_moments)]
Text = Annotated[str | None, BeforeValidator(_text)]
Location = Annotated[str, BeforeValidator(_text)]
Rate = Annotated[float, Field(ge=0, le=1e9)]


class Validated(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate, and name the first setting at fault in one line."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                reason = "there is no such setting"
            where = f"{first['loc'][0]}: " if first["loc"] else ""
            raise UsageError(f"{where}{reason}") from None

    def only(self, group: type[Group]) -> Group:
        """One of its groups, without the others."""
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})


class AreaSettings(Validated):
    aoi: Any = Field(None, description="The area: a vector file, a zip or a folder that holds one.")
    bbox: Annotated[tuple[float, float, float, float] | None, BeforeValidator(_listed)] = Field(
        None, description="The area as west,south,east,north, instead of a file."
    )
    layer: Text = Field(None, description="The layer to use, where the file has several.")
    aoi_crs: Text = Field(None, description="The CRS of an area that states none.")
    aoi_encoding: Text = Field(None, description="The encoding of a shapefile that is not UTF-8.")
    where: Text = Field(None, description="Use only the features that meet this SQL condition.")
    buffer: float | None = Field(
        None, ge=-50_000, le=50_000, description="Metres to grow each shape by, or to shrink it."
    )
    id_field: Text = Field(None, description="Give each feature its own result, named by this.")
    crop_field: Text = Field(None, description="The attribute that names the crop. Default: crop.")
    name: Text = Field(None, description="Names the results. Default: the AOI file's name.")

    @field_validator("aoi_encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f"{value!r} is no encoding; write it like cp1252") from None
        return value

    @property
    def has_area(self) -> bool:
        return self.aoi is not None or self.bbox is not None

    @property
    def aoi_path(self) -> Path | None:
        return Path(self.aoi).expanduser() if isinstance(self.aoi, str | os.PathLike) else None

    @property
    def title(self) -> str:
        """The job's name."""
        return self.name or (self.aoi_path.stem if self.aoi_path else "area")


class DateSettings(Validated):
    start: Day = Field(None, description="First day of the period (UTC), instead of --months.")
    end: Day = Field(None, description="Last day of the period (UTC), included. Default: today.")
    months: int | None = Field(
        None, ge=1, le=MAX_MONTHS, description="Length of the period, back from --end. Default: 3."
    )
    date: Annotated[Wanted, BeforeValidator(_days_to_show)] = Field(
        None,
        description="Days to show, 'all' clear ones, or their 'composite'. Default: the latest.",
    )
    exclude_dates: Moments = Field(
        (), description="Leave out days, spans (FIRST..LAST) or overpasses (DAYTHH:MM)."
    )

    @property
    def days(self) -> tuple[dt.date, ...]:
        """Those that are asked for by name."""
        if isinstance(self.date, dt.date):
            return (self.date,)
        return self.date if isinstance(self.date, tuple) else ()

    def period(self, held: Sequence[dt.date] = ()) -> tuple[dt.date, dt.date]:
        """The first and last day, both included. By default they take in the `held` days."""
        end = self.end or max(held, default=dt.datetime.now(dt.UTC).date())
        months = self.months or (MAX_MONTHS if held else USUAL_MONTHS)
        start = self.start or end - relativedelta(months=months)
        if held and not (self.start or self.months):
            start = max(start, min(end, *held))
        return start, end

    @property
    def excluded(self) -> list[Moment]:
        return [Moment.parse(text) for text in self.exclude_dates]


class BandSettings(Validated):
    indices: tuple[str, ...] = Field(
        (), description="Indices beside NDVI: names such as ndre, or name=formula."
    )
    bands: tuple[str, ...] = Field(
        FINE,
        validate_default=True,
        description="Bands to add after red, green, blue and NIR, or 'all' for ten.",
    )

    @field_validator("bands", mode="before")
    @classmethod
    def _known_bands(cls, value: Any, given: ValidationInfo) -> tuple[str, ...]:
        names = list(FINE)
        for spelling in map(str, _as_list(value)):
            name = band_name(spelling)
            if spelling.lower() == "all":
                names += COARSE
            elif name is not None and name in FINE + COARSE:
                names.append(name)
            else:
                raise ValueError(f"{spelling!r} is not one of {', '.join(FINE + COARSE)} or all")
        if indices := given.data.get("indices"):
            from s2superf.core.formulas import Index

            names += [band for text in indices for band in Index.parse(text).bands]
        return tuple(dict.fromkeys(names))

    @field_validator("indices", mode="before")
    @classmethod
    def _known_indices(cls, value: Any) -> tuple[str, ...]:
        from s2superf.core.formulas import Index  # late, since it loads numpy
        from s2superf.core.products import RASTERS

        if isinstance(value, dict):
            value = [f"{name}={formula}" if formula else name for name, formula in value.items()]
        parts = re.split("[,;]", value) if isinstance(value, str) else map(str, value)
        # A formula may hold spaces, but between plain names they part the list.
        texts = [
            text for part in parts for text in ([part.strip()] if "=" in part else part.split())
        ]
        found: dict[str, str] = {}
        for text in dict.fromkeys(text for text in texts if text.lower() != "ndvi"):
            name = Index.parse(text).name
            if name in found or name in RASTERS or name in TAKEN_NAMES:
                raise ValueError(f"the name {name} is taken; choose another")
            found[name] = text
        if len(found) > MAX_INDICES:
            raise ValueError(f"there are over {MAX_INDICES}; choose fewer")
        return tuple(found.values())


class SceneSettings(BandSettings):
    """They decide which scenes there are, and what is read of them."""

    catalog: Location = Field(
        "earth-search",
        description="earth-search, planetary-computer, copernicus, other STAC, or your own files.",
    )
    collection: Text = Field(None, description="Default: the catalog's Sentinel-2 collection.")
    band_order: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(
        (), description="The bands of your files, in their order, such as B2,B3,B4,B8."
    )
    offset: float | None = Field(
        None,
        ge=-0.2,
        le=0.2,
        description="-0.1 if all scenes include ESA's 1000, or 0. Default: found.",
    )
    full_scale: float | None = Field(
        None,
        gt=0,
        le=1e9,
        description="The stored number that stands for a reflectance of 1. Default: found.",
    )
    cloud_mask: Literal["auto", "scl", "s2cloudless", "none"] = Field(
        "auto",
        description="What the cloud test starts from; none masks nothing at all.",
    )
    l1c_catalog: Text = Field(
        None, description="Where s2cloudless finds L1C scenes. Default: the same catalog."
    )

    @property
    def catalog_path(self) -> Path | None:
        """If it is on this machine. A provider's name comes before a folder of that name."""
        if re.fullmatch(
            r"earth-search|planetary-computer|copernicus|(?!file)\w+://.*", self.catalog
        ):
            return None
        path = Path(self.catalog.removeprefix("file://")).expanduser()
        return path if os.path.exists(path) else None  # noqa: PTH110  (it never raises)


class AccessSettings(Validated):
    requester_pays: bool = Field(False, description="Read buckets that charge your AWS account.")
    skip_unreadable: bool = Field(
        False,
        description="Leave out missing or corrupt scenes, and record them, instead of failing.",
    )
    cache: Text = Field(None, description="Where downloads are kept. Default: your cache folder.")
    cache_gb: float = Field(10, ge=0, description="The most that they may take; 0 keeps none.")


class SourceSettings(AccessSettings, SceneSettings):
    """All that a source of scenes is told."""


class MethodSettings(Validated):
    method: Method = Field("fast", description="The solver.")
    steps: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="Optimiser steps. Default: {field} for field, {paper} for paper.".format(
            **STEPS
        ),
    )
    loss: Literal["gnll", "mse"] = Field("gnll", description="What the fit minimises.")
    seed: int = Field(0, ge=0, lt=2**63, description="Of the first weights of field and paper.")

    @model_validator(mode="after")
    def _descends(self) -> Self:
        if self.method == "fast" and (self.steps or self.seed):
            option = "--steps" if self.steps else "--seed"
            raise ValueError(f"{option} applies only to --method field and paper")
        return self

    @property
    def step_count(self) -> int:
        return self.steps or STEPS.get(self.method, 0)


class RasterSettings(MethodSettings, BandSettings):
    """With the scenes and the outline, they decide a result's rasters."""

    scale: int = Field(5, ge=2, le=8, description="Output pixels per 10 m: 5 gives 2 m pixels.")
    blur: Annotated[tuple[float, ...], BeforeValidator(lambda value: _as_list(value))] = Field(
        (),
        description="The sensor's Gaussian sigma in pixels: one, or four. Default: the method's.",
    )
    tile_size: int = Field(160, ge=16, le=1024, description="Largest tile side, in 10 m pixels.")
    cloudy_parts: Literal["fill", "empty"] = Field(
        "fill", description="Fill them from the nearest clear dates, or leave them empty."
    )
    products: tuple[str, ...] = Field(
        ("all",), validate_default=True, description="The rasters to write."
    )
    write_masks: bool = Field(False, description="Also write every date's mask, as classes.")
    write_fit: bool = Field(
        False, description="Also write each date's alignment, gains and noise, and the loss."
    )
    crs: Text = Field(None, description="Reproject the results. Default: the scenes' UTM zone.")
    like: Text = Field(None, description="A raster whose CRS and pixel grid the results take.")

    @field_validator("blur")
    @classmethod
    def _per_band(cls, value: tuple[float, ...]) -> tuple[float, ...]:
        if len(value) not in (0, 1, len(FINE)):
            raise ValueError(f"give one sigma, or one each for {', '.join(FINE)}")
        if not all(BLURS[0] <= sigma <= BLURS[1] for sigma in value):
            raise ValueError("it counts in 10 m pixels, from {} to {}".format(*BLURS))
        return value * len(FINE) if len(value) == 1 else value

    @field_validator("products", mode="before")
    @classmethod
    def _known_products(cls, value: Any) -> tuple[str, ...]:
        from s2superf.core.products import CHOICES  # late, since it loads numpy

        wanted = {str(name).lower().replace("_", "-") for name in _as_list(value)}
        wanted = {name.replace("color", "colour") for name in wanted}
        if not wanted or wanted - {*CHOICES, "all"}:
            raise ValueError(f"choose among {', '.join(CHOICES)}")
        return tuple(name for name in CHOICES if wanted & {name, "all"})


class ZoneSettings(Validated):
    zones: int = Field(
        3, ge=0, le=7, description="The most zones per field; 0 for none, and no patches."
    )
    zone_min_ha: float = Field(
        0.2, ge=0, le=100, description="The smallest part of a zone, in hectares."
    )
    zone_margin: float = Field(
        10, ge=0, le=500, description="Metres along a field's edge that its zones do not go by."
    )
    zone_index: str = Field("ndvi", description="The index that zones go by.")
    zone_dates: Moments = Field(
        (), description="Days or spans (FIRST..LAST) that zones go by. Default: each its own."
    )

    @field_validator("zone_index")
    @classmethod
    def _plain_name(cls, value: str) -> str:
        if "=" in value:
            raise ValueError("give the formula in --indices, and only its name here")
        return value.strip().lower()


class ComputeSettings(Validated):
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where tiles are solved.")
    workers: int | None = Field(
        None, ge=1, le=1024, description="Worker processes. Default: one per GPU, or per CPU core."
    )
    scheduler: Text = Field(None, description="Use the dask cluster at this address.")
    cluster_wait: float = Field(
        600, ge=0, le=604_800, description="Seconds to wait for a cluster that has no workers."
    )


class Settings(
    ComputeSettings, ZoneSettings, RasterSettings, SourceSettings, DateSettings, AreaSettings
):
    """Each field is also a command-line option, with dashes for underscores, and a job-file key."""

    mark_cloud: Text = Field(
        None, description="Your own cloud masks: dated polygons or rasters, or a folder of them."
    )
    mark_ground: Text = Field(
        None, description="The same, for what is ground whatever it looks like."
    )
    output: Location = Field(
        "s2superf-output", min_length=1, description="A folder, or an s3:// prefix."
    )
    overwrite: bool = Field(False, description="Replace results that already exist.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.aoi is not None and self.bbox) or not (
            self.has_area or self.like or self.catalog_path
        ):
            raise ValueError("give the area with either --aoi or --bbox")
        if self.start and self.months:
            raise ValueError("give either --start or --months, not both")
        if self.like and self.crs:
            raise ValueError("--like brings its own CRS, so it does not go with --crs")
        if self.workers and self.scheduler:
            raise ValueError("--workers starts local workers, so it does not go with --scheduler")
        if self.end or not self.catalog_path:  # else the scenes may set the end
            self._check_period(*self.period())
        self._check_zone_index()
        whole_days = [moment for moment in self.excluded if not moment.time]
        for day in self.days:
            if any(moment.first <= day <= moment.last for moment in whole_days):
                raise ValueError(f"--date {day} is among --exclude-dates; drop one of them")
        return self

    def _check_zone_index(self) -> None:
        name = self.zone_index
        if name == "ndvi" or name in (
            text.partition("=")[0].strip().lower() for text in self.indices
        ):
            return
        from s2superf.core.formulas import Index

        if "reflectance" not in self.products or set(Index.parse(name).bands) - set(self.bands):
            raise ValueError(
                f"--zone-index {name} needs more than is written; add --indices {name}"
            )

    def _check_period(self, start: dt.date, end: dt.date) -> None:
        if start > end:
            raise ValueError(f"--start {start} is after the period's end, {end}")
        if start < end - relativedelta(months=MAX_MONTHS):
            raise ValueError(f"the period is longer than {MAX_MONTHS} months; shorten it")
        unlimited = self.catalog_path and not (self.start or self.months)
        for day in self.days:
            if not ((unlimited or start <= day) and day <= end):
                raise ValueError(
                    f"--date {day} is outside the period {start} to {end}; change it or --end"
                )

    def checked_period(self, held: Sequence[dt.date]) -> tuple[dt.date, dt.date]:
        start, end = self.period(held)
        try:
            self.model_copy(update={"start": start})._check_period(start, end)
        except ValueError as error:
            raise UsageError(str(error)) from None
        return start, end


class BurstSettings(MethodSettings):
    """For a hand-held camera's photos."""

    photos: tuple[Location, ...]
    scale: int = Field(4, ge=2, le=8, description="Output pixels per input pixel.")
    blur: float | None = Field(
        None, ge=0, le=1, description="The lens blur to undo, in pixels. Default: measured."
    )
    output: Location = Field("s2superf-burst.png", description="A PNG, JPEG or TIFF file.")
    overwrite: bool = Field(False, description="Replace it if it exists.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where tiles are solved.")


class ChangeSettings(Validated):
    """For the change between two dates of an output."""

    output: Location = Field(
        "s2superf-output", min_length=1, description="The output that holds both dates."
    )
    start: Day = Field(
        None, description="The earlier day, or the nearest. Default: the last but one."
    )
    end: Day = Field(None, description="The later day, or the nearest. Default: the last.")
    index: str = Field("ndvi", description="NDVI, or another index that was written.")


class ExportSettings(Validated):
    """For a part of an output."""

    output: Location = Field(
        "s2superf-output", min_length=1, description="The output that holds the results."
    )
    to: Location = Field("s2superf-export", min_length=1, description="A new folder, or a .zip.")
    where: Text = Field(None, description="Only the fields whose attributes meet this condition.")
    start: Day = Field(None, description="Only results from this day on.")
    end: Day = Field(None, description="Only results up to this day.")
    rates: Annotated[tuple[Rate, ...], BeforeValidator(lambda value: _as_list(value))] = Field(
        (),
        description="Write prescriptions, with these rates per hectare from the weakest zone on.",
    )
    unit: str = Field("kg", pattern=r"^\S{1,20}$", description="What the rates count, such as l.")
    overwrite: bool = Field(False, description="Replace an earlier export.")

    @field_validator("where")
    @classmethod
    def _not_blank(cls, value: str | None) -> str | None:
        """A script's unset variable must not send one client everybody's fields."""
        if value is not None and not value.strip():
            raise ValueError("it is empty; leave it out to export every field")
        return value

    @field_validator("unit")
    @classmethod
    def _without_hectares(cls, value: str) -> str:
        unit, per, area = value.partition("/")
        if per and area.lower() != "ha":
            raise ValueError("rates count per hectare; convert them, and write it like kg")
        return unit

    @field_validator("to")
    @classmethod
    def _on_this_machine(cls, value: str) -> str:
        if "://" in value:
            raise ValueError("it must be a folder or a zip on this machine")
        return value


def _as_list(value: Any) -> list[Any]:
    listed = _listed(value)
    return list(listed) if isinstance(listed, list | tuple | set) else [listed]
