"""Tiles and crops show the right ground, whatever the tiling, and cost no more decoding than they must."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from raster_forms import NORTH_UP, UTM, write

from pv_gis.geometry.frame import Frame
from pv_gis.raster import block_cache, pixels
from pv_gis.raster.crops import batches, read_crops
from pv_gis.raster.source import open_thermal
from pv_gis.raster.tiles import patch_around, plan_tiles, read_tile

TRANSFORMS = st.builds(
    lambda gsd_m, angle, flip: (
        Affine.translation(500_000.37, 4_500_000.11) * Affine.rotation(angle) * Affine.scale(gsd_m, flip * gsd_m)
    ),
    st.floats(0.012, 0.12),
    st.sampled_from([0, 0, 31, 90, 200]),
    st.sampled_from([-1, 1]),
)


def opened(folder, image, transform=NORTH_UP, **profile):
    return open_thermal([write(folder / "a.tif", image.astype(np.float32), transform, **profile)], "celsius")[0]


def noise(height, width):
    return np.random.default_rng(0).normal(35, 3, (height, width))


def plane(x, y):
    return 35 + 0.3 * (x - 500_000) - 0.2 * (y - 4_500_000)


@pytest.fixture
def decoded(monkeypatch):
    """The windows that GDAL is asked for."""
    windows, read = [], pixels.read_bands
    monkeypatch.setattr(pixels, "read_bands", lambda *a: windows.append(a[2]) or read(*a))
    return windows


@given(transform=TRANSFORMS, tile_size=st.integers(64, 200))
def test_ground_pixel_has_the_same_bits_in_every_tile(transform, tile_size, tmp_path_factory):
    image = noise(333, 601)
    image[100:140, 200:320] = image[::37, ::41] = np.nan
    raster = opened(tmp_path_factory.mktemp("bits"), image, transform, tiled=True)
    whole = read_tile(raster, patch_around(raster.bounds, 16))
    for patch in plan_tiles(raster, 16, tile_size)[:6]:
        tile = read_tile(raster, patch)
        x, y = whole.to_pixels(tile.origin).round().astype(int)
        there = np.s_[y : y + patch.shape[0], x : x + patch.shape[1]]
        assert tile.values.tobytes() == whole.values[there].tobytes()
        assert (tile.valid == whole.valid[there]).all()


@given(transform=TRANSFORMS)
def test_tile_and_crop_show_each_point_where_it_is(transform, tmp_path_factory):
    rows, columns = np.indices((300, 420)) + 0.5
    raster = opened(tmp_path_factory.mktemp("plane"), plane(*transform * (columns, rows)), transform).shifted(2, -1)
    tile = read_tile(raster, patch_around(raster.bounds, 16))
    x, y = np.moveaxis(tile.to_metres(np.stack(np.indices(tile.valid.shape)[::-1], axis=-1) + 0.5), -1, 0)
    assert tile.valid.sum() / 16**2 == pytest.approx(300 * 420 * abs(transform.determinant), rel=0.03)
    # 0.003 K on this slope is under a centimetre.
    assert np.percentile(np.abs(tile.values - plane(x - 2, y + 1))[tile.valid], 85) < 0.003

    start, across, down = raster.outline.mean(axis=0), np.array([0.3, 0.4]), np.array([0.8, -0.6])
    (crop,), _ = read_crops(raster, start + np.array([[0 * down, across, across + down, down]]), (6, 3), margin=0.25)
    for row, column, u, v in ((0, 0, 0, -0.125), (5, 2, 1, 1.125), (0, 2, 1, -0.125)):
        assert crop[row, column] == pytest.approx(plane(*start + u * across + v * down - (2, -1)), abs=0.003)


@given(transform=TRANSFORMS)
def test_fill_never_bleeds_into_data(transform, tmp_path_factory):
    image = np.where(noise(200, 200) > 40, -10000, 40.0)
    image[50:120, 70:] = -10000
    raster = opened(tmp_path_factory.mktemp("fill"), image, transform, nodata=-10000)
    tile = read_tile(raster, patch_around(raster.bounds, 16))
    for values, valid in ((tile.values, tile.valid), read_crops(raster, raster.outline[None], (90, 90), margin=0.1)):
        assert valid.any()
        np.testing.assert_allclose(values, 40 * valid, atol=1e-3)


@given(transform=TRANSFORMS, tile_size=st.integers(64, 700))
def test_each_point_of_a_raster_has_one_owner(transform, tile_size, tmp_path_factory):
    raster = opened(tmp_path_factory.mktemp("owner"), noise(200, 300), transform)
    points = raster.to_metres(np.random.default_rng(0).random((300, 2)) * (300, 200))
    on_borders = points.round()[shapely.contains_xy(shapely.polygons(raster.outline), points.round())]
    patches = plan_tiles(raster, 16, tile_size)
    assert (sum(patch.owns(np.vstack([points, on_borders])) for patch in patches) == 1).all()


def test_seam_one_pixel_wide_keeps_its_contrast_wherever_it_falls(tmp_path):
    image = np.full((64, 2000), 40.0)
    image[:, 20::37] = 36
    raster = opened(tmp_path, image)
    row = read_tile(raster, patch_around(raster.bounds, 16, 0)).values[10, :950]
    dips = 40 - row[1:-1][(row[1:-1] < row[:-2]) & (row[1:-1] <= row[2:]) & (row[1:-1] < 39.5)]
    # An ideal 6.25 cm pixel sees 1.92 K of it, or half that when two share it.
    assert len(dips) > 50
    assert dips.min() > 1.1


@pytest.mark.parametrize("storage", [{"tiled": True}, {"blockysize": 1}], ids=["tiles", "strips"])
def test_pass_on_several_threads_decodes_each_pixel_once(storage, tmp_path, decoded):
    raster = opened(tmp_path, noise(2000, 2100), **storage)
    corners = raster.to_metres(np.mgrid[30:2050:35, 30:1950:70].T.reshape(-1, 1, 2) + 30 * np.eye(4, 2))
    passes = [
        (lambda patch: read_tile(raster, patch), plan_tiles(raster, 16, 256)),
        (lambda rows: read_crops(raster, corners[rows], (4, 4)), batches(raster, corners)),
    ]
    for task, items in passes:
        decoded.clear()
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(task, items))
        assert 0.9 < sum(window.width * window.height for window in decoded) / (2000 * 2100) <= 1


def test_cache_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(block_cache, "CACHE_BYTES", 2 << 20)
    raster = opened(tmp_path, noise(1500, 1500), Affine(0.0625, 0, 500_000, 0, -0.0625, 4_500_000), tiled=True)
    tile = read_tile(raster, patch_around(raster.bounds, 16, 0))
    np.testing.assert_allclose(tile.values[:1500, :1500], noise(1500, 1500), atol=1e-4)
    assert sum(future.result()[0].nbytes for future in block_cache._cache.values()) <= 2 << 20


@pytest.mark.parametrize("side, sparse", [(100_000, True), (12_000, False)])
@pytest.mark.parametrize("through_vrt", [False, True])
def test_blank_ground_is_skipped_and_the_least_data_is_not(side, sparse, through_vrt, tmp_path):
    path, place = tmp_path / "a.tif", {"crs": UTM, "transform": NORTH_UP, "dtype": "float32", "nodata": np.nan}
    with rasterio.open(
        path, "w", "GTiff", side, side, 1, **place, tiled=True, compress="zstd", sparse_ok=sparse
    ) as file:
        file.write(noise(400, 400), 1, window=((7000, 7400), (5000, 5400)))
        file.write(noise(4, 4), 1, window=((side - 900, side - 896), (1000, 1004)))
    if through_vrt:
        rasterio.shutil.copy(path, path := tmp_path / "a.vrt", driver="VRT")
    (raster,) = open_thermal([path])
    tiles = [(patch, read_tile(raster, patch)) for patch in plan_tiles(raster, 16, 512)]
    seen = np.vstack([(xy := t.to_metres(np.argwhere(t.valid)[:, ::-1] + 0.5))[p.owns(xy)] for p, t in tiles])
    assert raster.celsius
    assert len(seen) == pytest.approx((400 * 0.03 * 16) ** 2, rel=0.02)
    assert np.linalg.norm(seen - NORTH_UP * (1002, side - 898), axis=1).min() < 0.1
    assert len(tiles) <= 8


def test_overview_shows_the_same_ground_for_a_fraction_of_the_decoding(tmp_path, decoded):
    rows, columns = np.indices((1000, 1001)) + 0.5
    raster = opened(tmp_path, plane(*NORTH_UP * (columns, rows)), tiled=True)
    assert raster.coarsened(8) is raster
    with rasterio.open(raster.path, "r+") as file:
        file.build_overviews([2, 4, 8], rasterio.enums.Resampling.average)
    patch = patch_around(raster.bounds, 8, 0)
    coarse = read_tile(raster.coarsened(8), patch)
    assert sum(window.width * window.height for window in decoded) == 250 * 251
    np.testing.assert_allclose(coarse.values[3:230, 3:230], read_tile(raster, patch).values[3:230, 3:230], atol=0.005)


def test_only_tiles_in_the_area_are_planned(tmp_path):
    raster = opened(tmp_path, noise(1200, 1200))
    (patch,) = plan_tiles(raster, 16, 128, shapely.Point(500_020, 4_499_980).buffer(1))
    assert patch.owns([500_020, 4_499_980])


def test_file_written_anew_is_read_anew_and_a_raster_can_travel(tmp_path):
    for celsius in (30, 40):
        raster = pickle.loads(pickle.dumps(opened(tmp_path, np.full((50, 50), celsius))))
        assert read_crops(raster, raster.outline[None], (2, 2))[0].mean() == celsius


@pytest.mark.parametrize(
    "crs, lon, lat",
    [(4326, 15, 60), (3857, -70, -33), (2227, -122, 37.5), (32633, 15, 40), (2053, 29, -26), (5513, 15, 50)],
)
def test_frames_metres_are_metres_on_the_ground_with_north_up(crs, lon, lat):
    lons, lats, _ = Geod(ellps="WGS84").fwd([lon] * 3, [lat] * 3, [0, 90, 0], [0, 100, 100])
    frame = Frame.at(crs, *np.ravel(rasterio.warp.transform("EPSG:4326", f"EPSG:{crs}", [lon], [lat])))
    origin, east, north = points = frame.from_crs(np.column_stack([lons, lats]), 4326)
    np.testing.assert_allclose([east - origin, north - origin], 100 * np.eye(2), atol=2)
    assert np.linalg.norm(east - north) == pytest.approx(100 * 2**0.5, rel=1e-3)
    np.testing.assert_allclose(frame.lonlat(points), np.column_stack([lons, lats]), atol=1e-7)
