"""The batched descriptors against PyRadiomics itself."""

from itertools import product, starmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pv_gis.detectors import classical
from pv_gis.detectors.classical.descriptors import BATCHED, DEFAULT_DESCRIPTORS, IMAGES, describe, is_batched
from pv_gis.detectors.classical.radiomics import by_pyradiomics, paper_descriptors
from pv_gis.detectors.classical.svm import read_svms
from pv_gis.detectors.classical.views import TEXTURE_VIEWS, make_views
from pv_gis.geometry.modules import outlines
from pv_gis.simulate.scenes import random_scene


def some_outlines(seed):
    """A scene, with a module if it has one, and outlines that lie anywhere, over its edge too."""
    rng = np.random.default_rng(seed)
    scene = random_scene(rng, 96, 16)
    image, truth = scene.image, scene.corners
    anywhere = outlines(rng.uniform(0, 96, (2, 2)), rng.normal([[16, 0], [0, 28]], 3, (2, 2, 2)))
    return image, np.concatenate([truth[:1], anywhere])


def assert_equal_to_pyradiomics(image, corners, names):
    expected = by_pyradiomics(make_views(image, corners), names)
    for name, column in zip(names, describe(image, corners, names).T, strict=True):
        np.testing.assert_allclose(column, expected[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_the_shipped_descriptors_equal_those_of_pyradiomics():
    svms = read_svms(classical.load(None).model)
    names = sorted({*svms.segments.descriptors, *svms.cells.descriptors, *DEFAULT_DESCRIPTORS})
    assert all(map(is_batched, names))
    assert_equal_to_pyradiomics(*some_outlines(2), names)


@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_every_batched_descriptor_equals_that_of_pyradiomics_on_every_wavelet(seed):
    names = list(filter(is_batched, starmap("{}/{}_{}".format, product(TEXTURE_VIEWS, IMAGES, BATCHED))))
    assert_equal_to_pyradiomics(*some_outlines(seed), names)


def test_a_saturated_segment_has_the_descriptors_of_pyradiomics():
    assert_equal_to_pyradiomics(np.full((96, 96), 255, "f4"), some_outlines(0)[1][:1], DEFAULT_DESCRIPTORS)


def test_the_full_set_has_the_papers_classes_and_images():
    names = paper_descriptors()
    image, corners = some_outlines(1)
    assert np.isfinite(describe(image, corners[:1], names)).all()
    assert len(names) >= 440
    assert {name.split("_")[1] for name in names} == {"shape2D", "firstorder", "glcm", "glrlm", "glszm", "gldm"}
    assert {name.split("_")[0].split("-")[0] for name in names} == {
        "segment/original",
        "segment/log",
        "segment/wavelet",
    }


@given(seed=st.integers(0, 1000), gain=st.floats(0.1, 100), start=st.integers(0, 3))
def test_neither_units_nor_the_first_corner_change_the_probability(seed, gain, start):
    image, corners = some_outlines(seed)
    svm = read_svms(classical.load(None).model).segments
    changed = svm.probability((image + np.float32(273.15)) * np.float32(gain), np.roll(corners, start, axis=1))
    assert changed == pytest.approx(svm.probability(image, corners), abs=0.05)
