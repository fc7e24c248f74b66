"""Noisy recordings with a known change, or with none, through the tutorial's study."""

import numpy as np
import pytest
from conftest import PROGRAM
from documentation import assert_at_least, assert_at_most, load_documented_function
from generate import CASES, generate_case, write_case
from result_tables import contains_value, get_findings
from scipy.integrate import solve_ivp
from score import score_cases
from unseen_systems import UNSEEN_CASES

QUICK_CASES = """stuart_landau_mixed oregonator_8_movies repressilator_2_channels_gain
li_rinzel_bleaching repressilator_drift stuart_landau_saturated_frame ramp switch_gain waves
turing_endpoint oregonator_null_damped li_rinzel_null_oscillating repressilator_null_shuffled
switch_null""".split()

SERIES_STUDY = """name = "lab"
[import.data]
files = ["series.csv"]
[train.model]
from = "data"
[bifurcations.onset]
from = "model"
vary = {{ {name} = [{low}, {high}] }}
"""


def get_verdicts(onset):
    return [row["verdict"] for row in onset.export_rows("lab/onset", "--table", "scans")]


def run_series(onset, doses, runs, interval, *arguments):
    """`runs` is (run, time, channel). Returns what `onset run` printed."""
    runs = np.asarray(runs)
    channels = [f"x{index}" for index in range(runs.shape[2])]
    lines = [",".join(["run", "dose", "time", *channels])]
    for index, (dose, run) in enumerate(zip(doses, runs, strict=True)):
        lines += [
            ",".join(map(str, [index, dose, round(frame * interval, 9), *values]))
            for frame, values in enumerate(run)
        ]
    (onset.directory / "series.csv").write_text("\n".join(lines))
    study = SERIES_STUDY.format(name="dose", low=min(doses), high=max(doses))
    return onset.run_study(study, *arguments).stdout


def run_case(onset, name, *arguments, seed=3):
    case = generate_case(CASES, name, seed)
    write_case(case, onset.directory)
    return case, onset("run", "study.toml", *arguments).stdout


def integrate_hopf_normal_form(growth_rates, rng, frame_count=150):
    """The real part of z' = (growth + 1.5i - |z|^2) z every 0.4, in closed form, with noise."""
    growth = np.asarray(growth_rates)[:, None]
    times = 0.4 * np.arange(frame_count)
    initial = rng.uniform(0.2, 0.4, growth.shape) ** 2
    decay = np.exp(-2 * growth * times)
    radius = np.sqrt(growth / (1 - decay + decay * growth / initial))
    signal = radius * np.cos(1.5 * times + rng.uniform(0, 2 * np.pi, growth.shape))
    return (signal + rng.normal(0, 0.005, signal.shape))[..., None]


def test_a_subset_of_the_benchmark_meets_its_targets():
    score = score_cases(PROGRAM, {name: CASES[name] for name in QUICK_CASES}, [3], 600)
    assert score.meets_targets(), score.format_summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "seeds", "minima", "maxima"),
    [
        (CASES, [101, 102, 103], ["95.5%", "97.3%"], ["0.2%", "2.2%", "3.4%"]),
        (UNSEEN_CASES, [101], ["100.0%", "100.0%"], ["0.2%", "1.0%", "3.7%"]),
    ],
    ids=["main", "unseen"],
)
def test_the_benchmark_gives_the_documented_figures(cases, seeds, minima, maxima):
    score = score_cases(PROGRAM, cases, seeds, 600)
    print(score.format_summary())
    assert score.meets_targets()
    figures = score.compute_figures()
    assert (figures["detected"], figures["false"]) == (1, 0)
    for name, figure in zip(["named", "covered"], minima, strict=True):
        assert_at_least(figures[name], figure)
    for name, figure in zip(["median_error", "p90_error", "median_width"], maxima, strict=True):
        assert_at_most(figures[name], figure)


@pytest.mark.parametrize("variable_count", [1, 3])
def test_rossler_recordings_on_the_attractor_give_the_period_doubling(onset, variable_count):
    def compute_rate(_, state, a):
        x, y, z = state
        return [-y - z, x + a * y, 2 + z * (x - 4)]

    doses, times = np.linspace(0.2, 0.37, 14), 600 + 0.25 * np.arange(600)
    runs = [
        solve_ivp(compute_rate, (0, times[-1]), [1, 1, 0], "DOP853", times, args=(a,), rtol=1e-8).y
        for a in doses
    ]
    run_series(onset, doses, np.transpose(runs, (0, 2, 1))[..., :variable_count], 0.25)
    (point,) = get_findings(onset, "lab/onset")
    print(point)
    assert point["kind"] == "period_doubling" and contains_value(point, 0.3349)
    assert point["status"] == "observed"
    assert_at_most(abs(float(point["dose"]) - 0.3349), {1: "0.0006", 3: "0.0001"}[variable_count])


@pytest.mark.parametrize("lower_amplitude", [0, 0.25])
def test_a_jump_in_the_amplitude_of_stationary_recordings_is_bracketed(onset, lower_amplitude):
    rng = np.random.default_rng(5)
    doses = np.repeat(np.linspace(1, 8, 8), 2)
    amplitudes = np.where(doses > 4.4, 1, lower_amplitude) * rng.lognormal(0, 0.1, 16)
    phases = 0.5 * np.arange(200) + rng.uniform(0, 2 * np.pi, (16, 1))
    runs = 5 + amplitudes[:, None] * np.sin(phases) + rng.normal(0, 0.03, phases.shape)
    run_series(onset, doses, runs[..., None], 1)
    (point,) = get_findings(onset, "lab/onset")
    assert (point["kind"], point["status"]) == ("transition", "observed")
    assert (float(point["low"]), float(point["high"])) == (4, 5)


def test_a_dilution_series_with_a_zero_control_gives_its_hopf_point(onset):
    doses = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10], 2)
    growth_rates = 0.5 * (doses / (doses + 0.5) - 0.5)
    run_series(
        onset, doses, integrate_hopf_normal_form(growth_rates, np.random.default_rng(1)), 0.4
    )
    (point,) = get_findings(onset, "lab/onset")
    assert (point["kind"], point["in_gap"]) == ("hopf", "false") and contains_value(point, 0.5)
    assert float(point["dose"]) == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 21))]
)
def test_hundreds_of_runs_with_shuffled_conditions_give_no_finding(onset, seed):
    rng = np.random.default_rng(seed)
    doses = rng.uniform(0.2, 1.1, 300)
    runs = integrate_hopf_normal_form(0.6 * (doses - 0.62), rng, frame_count=100)
    stdout = run_series(onset, rng.permutation(doses), runs, 0.4)
    assert get_findings(onset, "lab/onset") == [] and get_verdicts(onset) == ["inconclusive"]
    assert "check the conditions table" in stdout.splitlines()[0]


def test_no_change_is_said_only_if_the_runs_would_have_shown_one(onset):
    doses = np.repeat(np.linspace(0, 1, 6), 2)
    runs = integrate_hopf_normal_form(0.1 * doses - 0.3, np.random.default_rng(2))
    assert run_series(onset, doses, runs, 0.4).startswith("No bifurcation was found")
    assert get_verdicts(onset) == ["no_change"]
    for kept, frame_count, reason in [
        (slice(None, 8, 2), 150, "too few"),
        (slice(None), 10, "too short"),
    ]:
        answer = run_series(onset, doses[kept], runs[kept, :frame_count], 0.4).splitlines()[0]
        assert "inconclusive" in answer and reason in answer
        assert get_verdicts(onset) == ["inconclusive"]


def test_a_ramp_without_its_conditions_is_searched_along_time(onset):
    case = generate_case(CASES, "ramp", 3)
    write_case(case, onset.directory)
    study = (
        (onset.directory / "study.toml").read_text().replace('parameters = "conditions.csv"', "")
    )
    onset.run_study(study[: study.index("vary")] + "vary = { time = [0, 640] }")
    (point,) = get_findings(onset, "lab/onset")
    expected = np.interp(case.true_points[0][1], case.doses[0], 0.4 * np.arange(1600))
    assert point["status"] == "observed" and contains_value(point, expected)
    assert float(point["time"]) == pytest.approx(expected, abs=0.1 * 640)


def test_a_ramp_keeps_its_clock_when_the_first_frames_are_left_out(onset):
    case, _ = run_case(onset, "ramp", "--set", "movies.frames=[400]")
    (point,) = get_findings(onset, "lab/onset")
    assert float(point["dose"]) == pytest.approx(case.true_points[0][1], abs=0.05 * 0.9)


def test_the_times_of_a_ramp_must_rise(onset):
    write_case(generate_case(CASES, "ramp", 3), onset.directory)
    (onset.directory / "conditions.csv").write_text("file,time,dose\nwell1,5,0\nwell1,5,1\n")
    message = onset("run", "study.toml", status=2).stderr
    assert "line 3" in message and "expected rising times" in message


def test_a_latent_model_forecasts_exports_and_is_drawn(onset):
    _, stdout = run_case(onset, "stuart_landau_mixed", "--out", "report")
    assert stdout.startswith("An oscillation of period 4.") and "by latent" in stdout
    assert "late amplitude" in (onset.directory / "report/onset-recordings.svg").read_text()
    assert (onset.directory / "report/model-forecast.svg").exists()

    onset("predict", "lab/model", "--at", "dose=0.3,1", "--duration", "80", "--frames", "801")
    rows = [row for row in onset.export_rows("predict/forecast") if float(row["time"]) > 60]
    damped, sustained = (
        np.std([float(row["c0_mean"]) for row in rows if float(row["dose"]) == dose])
        for dose in (0.3, 1)
    )
    # The cycle's radius is sqrt(0.6 (dose - 0.62)), and a unit is about 79 counts at first.
    assert sustained == pytest.approx(79 * np.sqrt(0.6 * 0.38 / 2), rel=0.15)
    assert damped < 0.01 * sustained

    onset("export", "lab/model", "-o", "model.json")
    point = get_findings(onset, "lab/onset")[0]
    state, dose = [float(point["c0_mean"]), 0], [float(point["dose"])]
    compute_rate = load_documented_function("recordings.md", "load_rate")(
        onset.directory / "model.json"
    )
    jacobian = [
        compute_rate(state + step, dose) - compute_rate(state - step, dose)
        for step in np.eye(2) / 2
    ]
    assert np.linalg.eigvals(jacobian)[0] == pytest.approx(1.5j, abs=0.02)


def test_endpoint_images_give_a_bracket_but_no_forecast(onset):
    case, stdout = run_case(onset, "turing_endpoint")
    (point,) = get_findings(onset, "lab/onset")
    assert stdout.startswith("A pattern appears as dose increases")
    assert point["status"] == "observed" and contains_value(point, case.true_points[0][1])
    message = onset("predict", "lab/model", "--at", "dose=4", status=None).stderr
    assert "has no dynamics to forecast" in message
