from pv_gis.options import TrainPatternsOptions, TrainWarmthOptions
from pv_gis.training.patterns import train_patterns
from pv_gis.training.warmth import train_warmth
from pv_gis.work import silent


def test_the_pattern_net_learns_from_rendered_tables_alone(tmp_path):
    untrained, trained = (
        train_patterns(TrainPatternsOptions(tmp_path / f"{steps}.onnx", steps=steps), silent) for steps in (1, 60)
    )
    assert trained.counts["accuracy"] > max(untrained.counts["accuracy"], 0.6)


def test_the_warmth_net_learns_to_find_strings(tmp_path):
    figures = train_warmth(TrainWarmthOptions(tmp_path / "warmth.onnx", steps=80), silent).counts
    assert figures["found"] > figures["false"] + 0.2
