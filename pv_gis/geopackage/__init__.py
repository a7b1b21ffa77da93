"""Reading, merging, migrating and styling the GeoPackage. What its rows should say is decided in `register`."""
