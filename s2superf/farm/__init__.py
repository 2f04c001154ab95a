"""Zones and weak patches, from one field's NDVI. Arrays in, polygons out."""
