"""The Brusselator's Hopf curve, B = 1 + A^2, learned across gaps, occlusion and noise."""

import numpy as np
import pytest
from conftest import ROOT, Onset
from documentation import assert_at_most
from result_tables import get_column

A = np.linspace(1.5, 3.5, 21).round(2)
DELTA = "(B - 1 - A^2)"
SEEDS = [1, 2, 3, 4, 5]
# The keys that differ from the example, and the median and worst error in B of docs/training.md.
CASES = {
    "default": ({}, "0.0006", "0.0007"),
    "network": ({"model.method": "collocation"}, "0.006", "0.034"),
    "holdout-0.15": ({"model.holdout": f"abs{DELTA} < 0.15"}, "0.0006", "0.0007"),
    "holdout-1": ({"model.holdout": f"abs{DELTA} < 1"}, "0.0006", "0.0007"),
    "gap-above": ({"model.holdout": f"abs({DELTA} - 0.75) < 1"}, "0.0005", "0.0009"),
    "gap-below": ({"model.holdout": f"abs({DELTA} + 0.75) < 1"}, "0.0005", "0.0009"),
    "patches": ({"means.occlusion": "patches"}, "0.0006", "0.0007"),
    "boundaries": ({"means.occlusion": "boundaries"}, "0.0006", "0.0007"),
    "never-oscillating": ({"model.holdout": f"{DELTA} > -1"}, "0.0005", "0.0010"),
    "noise": ({"means.noise": 0.002}, "0.017", "0.021"),
}


@pytest.fixture(scope="module")
def shared_onset(tmp_path_factory):
    """One store for all the cases, so that each seed is simulated once."""
    return Onset(tmp_path_factory.mktemp("brusselator"))


def run_example(shared_onset, seed, keys):
    keys = keys | {"seed": seed, "hopf.at.A": A.tolist()}
    overrides = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    shared_onset("run", ROOT / "examples/brusselator.toml", *overrides)
    return shared_onset.export_rows("brusselator/hopf")


@pytest.mark.parametrize(
    ("seed", "case"),
    [
        pytest.param(seed, case, marks=[] if (seed, case) == (1, "default") else pytest.mark.slow)
        for seed in SEEDS
        for case in CASES
    ],
)
def test_the_hopf_curve_is_accurate_and_its_intervals_contain_the_truth(shared_onset, seed, case):
    keys, median, worst = CASES[case]
    points = [
        point for point in run_example(shared_onset, seed, keys) if point["status"] == "predicted"
    ]
    assert [(point["kind"], float(point["A"])) for point in points] == [("hopf", a) for a in A]
    truth = 1 + A**2
    errors = np.abs(get_column(points, "B") - truth)
    coverage = np.mean((get_column(points, "low") <= truth) & (truth <= get_column(points, "high")))
    print(
        f"{case}, seed {seed}: {np.median(errors):.4f} / {errors.max():.4f}, {coverage:.0%} covered"
    )
    assert_at_most(np.median(errors), median)
    assert_at_most(errors.max(), worst)
    assert coverage == 1


@pytest.mark.slow
def test_the_default_forecasts_far_better_than_the_paper_preset(shared_onset):
    def get_forecast_error():
        return float(
            shared_onset.export_rows("brusselator/model", "--table", "errors")[0]["median"]
        )

    points = [
        p for p in run_example(shared_onset, 1, {"model.preset": "paper"}) if p["kind"] == "hopf"
    ]
    errors = np.abs(get_column(points, "B") - 1 - get_column(points, "A") ** 2)
    paper = get_forecast_error()
    print(
        f"paper: forecast error {paper:.3f}; errors of its Hopf points {np.sort(errors).round(2)}"
    )
    run_example(shared_onset, 1, {})
    assert get_forecast_error() < 0.1 * paper
