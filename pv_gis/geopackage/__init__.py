"""The GeoPackage and its styles."""
