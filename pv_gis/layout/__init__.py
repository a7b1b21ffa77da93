"""From a detector's outlines to tables of addressed modules.

Start at `find.py`, which runs `detection`, `zoom`, `grid` and `unmapped` in turn. The grid step, `grid.py`:

- groups outlines into `tables`, without `outliers` and `strays`, and learns the `plant` from the clear ones (`belief`);
- fits the others from `pieces` of them, and from the places of a `prediction`. `fitting` follows each as one of the
  `strips` to its `extent`, divides it at its `seams` into `columns`, and tests the cells' `occupancy`;
- combines fits and detections (`merging`), adds `hot_strings` and single `cells`, and opens `gaps`.

All that it knows of the raster comes through `evidence`: the image and the `table_map`. `address` numbers the result.
"""
