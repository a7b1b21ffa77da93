"""The history of one module's fault, from logs that are written out here."""

import json

import pytest

from pv_gis.register.history import replay
from pv_gis.schema import EVIDENCE, LAYERS

SPOT = {"source": "thermal", "detected_class": "hot_spot", "delta_t_k": 4, "loss_share": 0.01}
BROKEN_AND_WARM = SPOT | {"source": "both", "fault_class": "glass_breakage"}
# So faint that it hardly stands out from the other modules.
FAINT = {"spot_excess": 1.2, "area_excess": 0.5, "t_max_c": 49}
COOL = {"spot_excess": 0.3, "area_excess": 0.2, "t_max_c": 46}


def track_after(*surveys):
    """Each survey is the sighting or None, the module's observation, and the models' checksums."""
    runs, sightings, observations = [], [], []
    for number, (sighting, seen, models) in enumerate(surveys, 1):
        checksums = {role: {"sha256": checksum} for role, checksum in models.items()}
        runs.append({"survey": number, "product_version": "1", "models": json.dumps(checksums)})
        module = {"survey": number, "module_key": 1, "good_view": True, "t_mean_c": 45, "usual_excess": 1}
        module["usual_t_c"] = 45
        module["thermal_class"] = sighting["detected_class"] if sighting else "normal"
        observations.append(dict.fromkeys(LAYERS["observations"]) | module | seen)
        if sighting:
            sightings.append(dict.fromkeys([*EVIDENCE, "rgb_picture"]) | sighting | {"survey": number, "members": [1]})
    (track,) = replay({run["survey"]: run for run in runs}, runs, sightings, observations)
    return track


@pytest.mark.parametrize(
    ("sighting", "seen", "same_model", "other_model"),
    [
        (None, FAINT, "resolved", "not_observed"),
        (SPOT | {"delta_t_k": 8}, FAINT, "worse", "persisting"),
        (None, COOL, "resolved", "resolved"),
        (SPOT | {"delta_t_k": 30}, {"spot_excess": 25, "area_excess": 3, "t_max_c": 75}, "worse", "worse"),
        # Another method measures another excess in the same pixels.
        (None, COOL | {"t_max_c": 49}, "resolved", "not_observed"),
        (SPOT | {"delta_t_k": 8}, FAINT | {"spot_excess": 5}, "worse", "persisting"),
        (None, COOL | {"t_max_c": None}, "resolved", "not_observed"),
    ],
)
def test_a_change_of_method_alone_makes_nothing_worse_or_resolved(sighting, seen, same_model, other_model):
    first = (SPOT, FAINT, {"thermal": "a"})
    assert track_after(first, (sighting, seen, {"thermal": "a"})).history == same_model
    assert track_after(first, (sighting, seen, {"thermal": "b"})).history == other_model


@pytest.mark.parametrize(
    ("in_rgb", "model", "history"),
    [
        ({"fault_class": "good"}, "a", "resolved"),
        ({}, "a", "not_observed"),
        ({"fault_class": "good", "rgb_unchecked": "snail_trail, glass_breakage"}, "a", "not_observed"),
        ({"fault_class": "good"}, "b", "not_observed"),
    ],
)
def test_broken_glass_is_resolved_only_by_an_rgb_view_that_would_show_it(in_rgb, model, history):
    track = track_after((BROKEN_AND_WARM, FAINT, {"faults": "a"}), (None, COOL | in_rgb, {"faults": model}))
    assert track.history == history
    assert history == "resolved" or track.latest["detected_class"] == "glass_breakage"


def test_a_flight_without_rgb_does_not_forget_the_broken_glass_on_a_warm_module():
    track = track_after((BROKEN_AND_WARM, FAINT, {"faults": "a"}), (SPOT, FAINT, {}))
    assert (track.history, track.latest["fault_class"]) == ("persisting", "glass_breakage")
