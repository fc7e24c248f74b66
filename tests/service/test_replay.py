"""Datasets that are simulated on one kind of processor and read on another."""

import numpy as np
import pytest
from conftest import ROOT
from server_fixture import wait_until

HIDE_FMA = ROOT / "build/release/hide_fma.so"
STUDY = """name = "s"
[simulate.runs]
system = "gray-scott"
grid = 64
frames = 4
duration = 20000
samples = 12
parameters = { k = { uniform = [0.05, 0.06] } }
"""

pytestmark = pytest.mark.skipif(not HIDE_FMA.exists(), reason="hide_fma.so is built only on x86")


def add_worker_without_fma(server):
    environment = {"LD_PRELOAD": str(HIDE_FMA), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    options = {"env": server.onset.env | environment, "stdout": None, "stderr": None}
    server.workers.append(server.onset.start("worker", **options))


def test_a_replay_that_a_worker_cannot_do_goes_to_another_or_fails_with_the_cause(onset, serve):
    onset.run_study(STUDY)
    server = serve(workers=0)
    add_worker_without_fma(server)
    study = server.submit_study('name = "later"\n[features.f]\nfrom = "s/runs"\nkind = "gradient"')
    assert "fused multiply-add" in server.wait_for_study(study).error

    server.add_worker()
    wait_until(lambda: len(server.call_rpc("ListWorkers").workers) == 2)
    server.call_rpc("RetryStudy", ref=str(study))
    assert server.wait_for_study(study).state == "done"


def test_runs_made_without_fused_multiply_add_are_read_with_it(onset, serve):
    server = serve(workers=0)
    add_worker_without_fma(server)
    server.add_worker()
    wait_until(lambda: len(server.call_rpc("ListWorkers").workers) == 2)
    onset.run_study(STUDY + '[features.f]\nfrom = "runs"\nkind = "gradient"')

    frames = onset.export_array("s/runs")
    assert frames.shape == (12, 4, 2, 64, 64)
    result = server.call_rpc("GetResult", ref="s/runs").id
    batches = server.call_rpc("ReadArray", result=result, name="frames")
    stored_runs = {chunk.index for batch in batches for chunk in batch.chunks}
    assert 0 < len(stored_runs) < 12
    onset("export", "s/runs", "--array", "means", "-o", "means.npy")
    means = np.load(onset.directory / "means.npy")
    np.testing.assert_allclose(frames.mean(axis=(3, 4), dtype=float), means, atol=1e-6)
    for run in range(12):
        onset("export", "s/runs", "--run", run, "-o", "run.npy")
        np.testing.assert_array_equal(np.load(onset.directory / "run.npy")[0], frames[run])
