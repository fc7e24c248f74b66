"""Uploads, deletion, backup and corruption."""

import grpc
import numpy as np
import pytest
from server_fixture import make_probe_study, wait_until
from user_helpers import query_store


def import_noise(onset, name="noise", megabytes=8, status=0):
    frames = np.random.default_rng(list(name.encode())).random((megabytes, 512, 512), np.float32)
    np.save(onset.directory / f"{name}.npy", frames)
    outcome = onset("import", f"{name}.npy", "--axes", "TYX", status=status)
    return frames if status == 0 else outcome.stderr


def get_store_bytes(onset):
    return sum(path.stat().st_size for path in onset.store.glob("onset.db*"))


def test_deletion_respects_dependants_and_returns_the_space(onset):
    import_noise(onset)
    import_noise(onset)
    assert len(onset.run_json("list", "datasets")["results"]) == 1
    onset.run_study('name = "later"\n[features.f]\nfrom = "noise/data"\nkind = "mean"')
    assert "later/f" in onset("delete", "noise/data", status=1).stderr
    assert get_store_bytes(onset) > 6e6

    onset("delete", "later")
    onset("delete", "noise/data")
    assert get_store_bytes(onset) < 1e6
    assert "deleted" in onset("show", "noise/data", status=2).stderr
    onset("check")


def test_points_and_parameters_are_rows_for_plain_sql(onset):
    onset.run_study("""name = "fold"
        [system.s]
        equations = { x = "p - 2 - x^2" }
        parameters = { p = 3 }
        [bifurcations.b]
        from = "s"
        vary = { p = [0, 4] }""")
    query = "SELECT kind, name, value FROM bifurcation_points JOIN point_parameters ON point = id"
    assert query_store(onset.store, query) == [("fold", "p", pytest.approx(2))]
    assert len(onset.run_json("list", "bifurcations", "--kind", "fold")["points"]) == 1
    assert onset.run_json("list", "bifurcations", "--kind", "hopf")["points"] == []


def test_a_backup_taken_during_work_restores_and_finishes_that_work(onset, serve):
    server = serve()
    frames = import_noise(onset)
    study = server.submit_study(make_probe_study("busy", 40, 0.05))
    wait_until(lambda: server.get_status(study).jobs[0].progress > 0.1)
    onset("backup", "copy.db")
    summary = server.wait_for_study(study).jobs[0].summary

    server.close()
    assert "holds a store" in onset("restore", "copy.db", status=2).stderr
    onset.env["ONSET_STORE"] = str(onset.directory / "restored")
    onset("restore", "noise.npy", status=1)
    onset("restore", "copy.db")
    assert summary in onset("wait", "busy").stdout
    assert (onset.export_array("noise/data")[0, :, 0] == frames).all()


def test_a_flipped_bit_is_found_and_never_exported(onset):
    import_noise(onset, megabytes=2)
    ((data,),) = query_store(onset.store, "SELECT data FROM chunks WHERE rowid = 1")
    corrupted = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
    query_store(onset.store, f"UPDATE chunks SET data = x'{corrupted.hex()}' WHERE rowid = 1")
    assert "frames[0] is damaged" in onset("check", status=1).stdout
    assert "damaged" in onset("export", "noise/data", "-o", "out.npy", status=1).stderr
    assert not (onset.directory / "out.npy").exists()


def test_a_store_from_a_newer_release_is_refused_untouched(onset):
    onset.run_study(make_probe_study("a"))
    query_store(onset.store, "PRAGMA user_version = 9999")
    before = (onset.store / "onset.db").read_bytes()
    assert "newer Onset" in onset("list", "studies", status=2).stderr
    assert (onset.store / "onset.db").read_bytes() == before


def test_a_full_disk_refuses_new_work_and_corrupts_nothing(mount_small_disk, onset, serve):
    filler_path = mount_small_disk(100)
    server = serve()
    frames = import_noise(onset, megabytes=2)
    assert "too full" in import_noise(onset, "large", megabytes=60, status=2)
    study = server.submit_study(make_probe_study("through", 300, 0.01))
    wait_until(lambda: server.get_status(study).jobs[0].progress > 0)
    with pytest.raises(OSError), filler_path.open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))
    with pytest.raises(grpc.RpcError) as refusal:
        server.submit_study(make_probe_study("new"))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    wait_until(
        lambda: "was not stored" in server.log.read_text() or server.get_status(study).finished
    )
    assert (onset.export_array("noise/data")[0, :, 0] == frames).all()

    filler_path.unlink()
    summary = server.wait_for_study(study).jobs[0].summary
    assert (
        summary
        in onset.run_study(make_probe_study("through", 300, 0.01), "--store", "reference").stdout
    )
    assert list(server.call_rpc("CheckStore").faults) == []


def test_an_oversized_or_inconsistent_upload_leaves_nothing(onset, serve, api):
    server = serve("--largest-upload", "3MB", workers=0)
    assert "limit of 3000000 bytes" in import_noise(onset, status=2)

    result = api.Result(type="features", runs=api.Runs(rows=[api.Run(frames=3)]))
    result.detail.Pack(api.FeaturesInfo(labels=["x"]))
    chunk = api.Chunk(name="values", element_type="FLOAT32", row_shape=[1], data=bytes(8))
    with pytest.raises(grpc.RpcError, match=r"values\[0\] must have the shape \(3, 1\)"):
        server.call_rpc("Upload", iter([api.UploadPart(chunks=[chunk], result=result)]))
    wait_until(lambda: query_store(onset.store, "SELECT count(*) FROM results") == [(0,)])


@pytest.mark.parametrize("job_count", [3000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_deleting_many_jobs_during_other_work_drops_no_worker(serve, job_count):
    server = serve("--lease", 2, workers=2)
    steps = "".join(f'[system.s{i}]\nequations = {{ x = "{i} - x" }}\n' for i in range(1000))
    studies = [server.submit_study('name = "old"\n' + steps) for _ in range(job_count // 1000)]
    busy = server.submit_study(make_probe_study("busy", 20_000, 0.01))
    wait_until(lambda: len(server.list_busy_workers()) == 2)
    for study in studies:
        server.call_rpc("Delete", ref=str(study))
    status = server.call_rpc("GetServer")
    assert (status.workers, status.lost_leases) == (2, 0)
    assert [job.study for job in server.call_rpc("ListJobs").jobs] == [busy]
