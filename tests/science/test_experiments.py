"""Real experiments with a known transition, through the tutorial's study with nothing set."""

import csv
from collections import defaultdict

import pytest
from result_tables import get_findings

STUDY = """name = "lab"
[import.data]
files = ["{file}"]
{import_keys}
[train.model]
from = "data"
[bifurcations.onset]
from = "model"
vary = {{ {vary} }}
"""


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("seed", "channels"),
    [
        pytest.param(seed, channels, marks=pytest.mark.slow if seed > 1 else [])
        for seed in range(1, 6)
        for channels in (["pitch"], ["pitch", "heave"])
    ],
    ids=str,
)
def test_wind_tunnel_flutter_gives_one_hopf_point(onset, shared, seed, channels):
    file = shared / "experiments/flutter.csv"
    study = STUDY.format(file=file, import_keys=f"channels = {channels}", vary="speed = [14, 27]")
    onset.run_study(study, "--set", f"seed={seed}")
    (point,) = get_findings(onset, "lab/onset")
    print(point)
    assert (point["kind"], point["status"]) == ("hopf", "observed")
    speeds = [float(point[key]) for key in ("low", "speed", "high")]
    assert speeds == pytest.approx([23.7, 24.8, 25.9], abs=0.05)
    assert float(point["period"]) == pytest.approx(0.42, rel=0.1)


def test_heart_cells_double_their_period_at_the_recorded_beat(onset, shared):
    series = defaultdict(list)
    for row in read_rows(shared / "experiments/chick_heart.csv"):
        series[row["type"], row["tsid"]].append(row["IBI (s)"])
    recorded = read_rows(shared / "experiments/chick_heart_transitions.csv")
    onsets = {row["tsid"]: int(row["transition"]) for row in recorded}
    lines = [
        f"{run},{beat},{interval}"
        for run, intervals in enumerate(series.values())
        for beat, interval in enumerate(intervals)
    ]
    (onset.directory / "beats.csv").write_text("\n".join(["run,time,interval", *lines]))
    onset.run_study(STUDY.format(file="beats.csv", import_keys="", vary="time = [0, 1000]"))

    beats = defaultdict(list)
    for row in get_findings(onset, "lab/onset"):
        beats[int(row["run"]), row["kind"]].append(float(row["time"]))
    located_count = false_count = 0
    for run, ((label, number), intervals) in enumerate(series.items()):
        doublings = beats[run, "period_doubling"]
        print(
            label, number, onsets.get(number), len(intervals), doublings, beats[run, "transition"]
        )
        if label == "neutral":
            false_count += bool(doublings)
        elif doublings:
            located_count += abs(doublings[0] - onsets[number]) <= 0.15 * len(intervals)
    print(f"{located_count} of 23 located, {false_count} of 23 false")
    assert located_count >= 18
    assert false_count == 0
