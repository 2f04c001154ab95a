"""What differs between the catalogs that serve Sentinel-2. To add one, describe it here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    url: str = ""
    landing_id: str = ""  # recognises the catalog behind any address
    href_prefixes: tuple[str, ...] = ()  # recognise its items once they are saved elsewhere
    collection: str | None = None
    l1c_collection: str | None = None
    l1c_is_dear: bool = False  # in money or in requests, so it is read only on request
    token_url: str | None = None  # hands out the short-lived tokens that hrefs need
    s3_endpoint: str | None = None  # needs the user's keys
    connections: int = 256  # at once, over all workers
    requests_per_minute: int | None = None  # for files, likewise


PROVIDERS = {
    "earth-search": Provider(
        url="https://earth-search.aws.element84.com/v1",
        landing_id="earth-search-aws",
        collection="sentinel-2-c1-l2a",
        l1c_collection="sentinel-2-l1c",
        l1c_is_dear=True,
    ),
    "planetary-computer": Provider(
        url="https://planetarycomputer.microsoft.com/api/stac/v1",
        landing_id="microsoft-pc",
        href_prefixes=("https://sentinel2l2a01.blob.core.windows.net/",),
        collection="sentinel-2-l2a",
        token_url="https://planetarycomputer.microsoft.com/api/sas/v1/token",
    ),
    "copernicus": Provider(
        url="https://stac.dataspace.copernicus.eu/v1",
        landing_id="cdse-stac",
        href_prefixes=("s3://eodata/",),
        collection="sentinel-2-l2a",
        l1c_collection="sentinel-2-l1c",
        s3_endpoint="eodata.dataspace.copernicus.eu",
        connections=4,
        requests_per_minute=2000,
        l1c_is_dear=True,
    ),
}
OTHER = Provider()
CHARGING_BUCKETS = ("s3://sentinel-s2-l1c/", "s3://sentinel-s2-l2a/")


def provider_of(landing_id: str, href: str) -> Provider:
    for provider in PROVIDERS.values():
        if landing_id == provider.landing_id or href.startswith(provider.href_prefixes):
            return provider
    return OTHER
