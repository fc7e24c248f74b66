"""Backups, restores, corruption and full disks."""

import contextlib
import signal

import grpc
import numpy as np
import pytest
from server_fixture import make_probe_study
from user_helpers import assert_stores_movie, import_movie, make_means_study, query_store

LARGE = (24, 512, 512)


def corrupt_chunk(store, result):
    ((row, data),) = query_store(
        store, "SELECT rowid, data FROM chunks WHERE result = ? LIMIT 1", result
    )
    middle = len(data) // 2
    corrupted = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    query_store(store, "UPDATE chunks SET data = ? WHERE rowid = ?", corrupted, row)


@pytest.fixture
def good_backup(onset):
    """A function that returns whether good.db is unchanged."""
    import_movie(onset, 1)
    onset("backup", "good.db")
    expected = (onset.directory / "good.db").read_bytes()
    return lambda: (onset.directory / "good.db").read_bytes() == expected


def test_a_misspelt_or_truncated_store_is_refused(onset, good_backup):
    (onset.store / "onset.db").write_bytes(b"")
    for command in (("check",), ("backup", "good.db")):
        assert "no store" in onset(*command, "--store", "misspelt", status=2).stderr
        assert "0 bytes" in onset(*command, status=2).stderr
    assert "0 bytes" in onset("list", "studies", status=2).stderr
    assert good_backup() and not (onset.directory / "misspelt").exists()


def test_a_store_that_never_held_data_does_not_replace_a_backup(onset, good_backup):
    onset("list", "studies", "--store", "misspelt")
    assert "never held" in onset("backup", "good.db", "--store", "misspelt", status=2).stderr
    assert good_backup()
    import_movie(onset, 2)
    onset("backup", "good.db")
    assert not good_backup()


@pytest.mark.parametrize("path", ["plate.npy", "store/onset.db", "store/token"])
def test_a_backup_replaces_nothing_but_a_backup(onset, path):
    import_movie(onset, 1)
    expected = (onset.directory / path).read_bytes()
    assert "not replaced" in onset("backup", path, status=2).stderr
    assert (onset.directory / path).read_bytes() == expected


def test_a_corrupt_snapshot_is_saved_separately_and_its_intact_results_restore(onset, good_backup):
    import_movie(onset, 2, "later")
    corrupt_chunk(onset.store, onset.run_json("show", "plate/data")["id"])
    assert "plate/data" in onset("backup", "good.db", status=1).stderr
    assert good_backup()

    onset.env["ONSET_STORE"] = str(onset.directory / "restored")
    assert "plate/data" in onset("restore", "good.db.damaged", status=1).stderr
    assert_stores_movie(onset, "later/data", 2)
    onset("export", "plate/data", "-o", "out.npy", status=1)


@pytest.mark.parametrize("part", ["chunk", "body"])
def test_importing_the_original_again_repairs_a_result(onset, part):
    import_movie(onset, 1)
    result = onset.run_json("show", "plate/data")["id"]
    if part == "chunk":
        corrupt_chunk(onset.store, result)
    else:
        query_store(onset.store, "UPDATE results SET body = x'ff' WHERE id = ?", result)
    onset("check", status=1)
    import_movie(onset, 1, "again")
    onset("check")
    assert_stores_movie(onset, "plate/data", 1)


def test_a_computed_result_that_is_found_corrupt_is_computed_again(onset):
    import_movie(onset, 1)
    onset.run_study(make_means_study("plate/data"))
    expected = onset.export_array("means/f")
    corrupt_chunk(onset.store, onset.run_json("show", "means/f")["id"])
    onset("check", status=1)
    onset.run_study(make_means_study("plate/data"))
    np.testing.assert_array_equal(onset.export_array("means/f"), expected)


def test_a_token_revoked_after_the_backup_does_not_work_after_a_restore(onset, serve):
    server = serve(workers=0)
    token = server.call_rpc("CreateToken", user="ada", role="member")
    onset("backup", "copy.db")
    server.call_rpc("RevokeToken", id=token.id)
    server.close()
    onset.store.rename(onset.directory / "lost")
    onset("restore", "copy.db")
    with pytest.raises(grpc.RpcError, match="revoked"):
        serve(workers=0).call_rpc("GetServer", token=token.secret)


def test_a_restore_keeps_the_tokens_on_request(onset, serve):
    token = onset("token", "create", "ada").stdout.strip()
    onset("backup", "copy.db")
    onset.store.rename(onset.directory / "lost")
    onset("restore", "copy.db", "--keep-tokens")
    assert serve(workers=0).call_rpc("GetServer", token=token).user == "ada"


def test_a_drain_persists_across_a_restart(onset, serve):
    server = serve()
    onset("drain")
    study = server.submit_study(make_probe_study("held"))
    server.stop(signal.SIGKILL)
    server.start()
    assert server.call_rpc("GetServer").draining and server.get_status(study).state == "queued"
    onset("drain", "--resume")
    assert server.wait_for_study(study).state == "done"


@pytest.fixture
def fill_disk(mount_small_disk):
    """A function that fills the store's file system until `free_bytes` are left."""
    filler_path = mount_small_disk(160)

    def write_filler(free_bytes):
        with filler_path.open("ab", buffering=0) as filler:
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(1 << 20))
            filler.truncate(filler.tell() - free_bytes)

    return write_filler


@pytest.mark.parametrize("free_bytes", [0, 1_000_000])
@pytest.mark.parametrize("is_served", [False, True])
def test_a_full_store_is_read_backed_up_and_emptied(fill_disk, onset, serve, is_served, free_bytes):
    import_movie(onset, 1, "old", shape=LARGE)
    import_movie(onset, 2, "new", shape=LARGE)
    if is_served:
        serve(workers=0)
    fill_disk(free_bytes)
    assert_stores_movie(onset, "old/data", 1, LARGE)
    fill_disk(free_bytes)
    onset("backup", "copy.db")
    fill_disk(free_bytes)
    size = (onset.store / "onset.db").stat().st_size
    deleted = onset.run_json("delete", "old")
    assert size - (onset.store / "onset.db").stat().st_size > 0.95 * int(deleted["bytes"]) > 0
    assert deleted["reclaim_error"] == ""
    assert_stores_movie(onset, "new/data", 2, LARGE)

    onset.env["ONSET_STORE"] = str(onset.directory / "restored")
    onset("restore", "copy.db")
    assert_stores_movie(onset, "old/data", 1, LARGE)
