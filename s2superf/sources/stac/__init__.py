"""Scenes from STAC APIs and static catalogs."""
