"""Names belong to their owner, shared results outlive one name, and retries are idempotent."""

import contextlib
import json
import signal

import grpc
import numpy as np
import pytest
from http_client import HttpClient
from lossy_proxy import LossyProxy
from onset_client import Client
from server_fixture import make_probe_study
from user_helpers import (
    add_user,
    assert_stores_movie,
    get_used_bytes,
    import_movie,
    make_means_study,
    make_movie,
    query_store,
)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def ada(server):
    return add_user(server, "ada")


@pytest.fixture
def bob(server):
    return add_user(server, "bob")


@pytest.fixture
def proxy(server):
    with contextlib.closing(LossyProxy(lambda: server.address)) as proxy:
        yield proxy


def upload_movie(server, user, seed):
    """An upload that no study names."""
    client = Client(server=server.announcement["http"], token=user.token)
    return client.upload(make_movie(seed), "TYX").id


def test_a_name_means_the_callers_own_study(server, ada, bob):
    import_movie(ada, 1)
    import_movie(bob, 2)
    for user, seed in ((ada, 1), (bob, 2)):
        user.run_study(make_means_study("plate/data"))
        expected = make_movie(seed).mean(axis=(1, 2))
        np.testing.assert_allclose(user.export_array("means/f").ravel(), expected, rtol=1e-6)
        assert_stores_movie(user, "plate/data", seed)
        frames = HttpClient(server).get("/result/frames.raw", token=user.token, ref="plate/data")
        assert frames.body == make_movie(seed).tobytes()
    assert_stores_movie(ada, "bob/plate/data", 2)
    assert ada.run_json("status", "bob/plate")["owner"] == "bob"
    (job,) = ada.run_json("list", "jobs", "--study", "plate")["jobs"]
    assert job["study"] == ada.run_json("status", "ada/plate")["id"]


def test_a_reader_finds_anothers_name_only_while_one_user_has_it(server, ada, bob):
    viewer = add_user(server, "eve", "viewer")
    import_movie(ada, 1)
    assert_stores_movie(viewer, "plate/data", 1)
    import_movie(bob, 2)
    message = viewer("show", "plate/data", status=2).stderr
    assert "ada/plate" in message and "bob/plate" in message


def test_a_misspelt_input_or_an_admins_command_does_not_resolve_to_another_user(onset, ada, bob):
    import_movie(ada, 1, "plate")
    import_movie(bob, 2, "plates")
    assert "bob/plates" in ada.run_study(make_means_study("plates/data"), status=2).stderr
    ada.run_study(make_means_study("plates"), status=2)
    ada.run_study(make_means_study("bob/plates/data"))
    for ref in ("plate", "plate/data", "ada/plate"):
        onset("delete", ref, status=2)
    for command in ("cancel", "retry"):
        onset(command, "plate", status=2)
    assert_stores_movie(ada, "plate/data", 1)
    assert onset.run_json("delete", ada.run_json("status", "plate")["id"])["results"] == "1"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_deletion_whose_response_is_lost_is_applied_once(onset, server, proxy, restarts):
    ada = add_user(server, "ada", address=proxy.address)
    import_movie(ada, 1)
    import_movie(ada, 2)

    def is_committed():
        if query_store(onset.store, "SELECT count(*) FROM studies") == [(2,)]:
            return False
        if restarts:
            server.stop(signal.SIGKILL)
            server.start()
        return True

    proxy.drop_once_when(is_committed)
    deleted = ada.run_json("delete", "plate")
    assert (proxy.drop_count, deleted["studies"], deleted["results"]) == (1, "1", "1")
    assert_stores_movie(ada, "plate/data", 1)


def test_a_retry_and_a_token_whose_responses_are_lost_are_applied_once(onset, server, proxy):
    admin = add_user(server, "ada", "admin", proxy.address)
    admin("submit", admin.write_study(make_probe_study("long", 1, 600)))
    admin("cancel", "long")
    proxy.drop_once_when(lambda: server.get_status("long").state != "cancelled")
    assert admin.run_json("retry", "long")["state"] in ("queued", "running")

    def list_tokens():
        return query_store(onset.store, "SELECT id FROM tokens WHERE user = 'new'")

    proxy.drop_once_when(list_tokens)
    secret = admin("token", "create", "new").stdout.strip()
    assert (proxy.drop_count, len(list_tokens())) == (2, 1)
    assert server.call_rpc("GetServer", token=secret).user == "new"


def test_a_repeated_submission_does_not_resolve_its_inputs_again(server, ada):
    import_movie(ada, 1)
    request = {"token": ada.token, "idempotency_key": "k"}
    study = server.submit_study(make_means_study("plate/data"), **request)
    server.wait_for_study(study)
    ada("delete", "plate")
    assert server.submit_study(make_means_study("plate/data"), **request) == study


def test_http_takes_an_idempotency_key(server, ada):
    import_movie(ada, 1)
    import_movie(ada, 2)

    def send_delete(ref, key):
        body, headers = json.dumps({"ref": ref}), {"Idempotency-Key": key}
        return HttpClient(server).send_request("POST", "/v1/Delete", body, ada.token, headers)

    assert send_delete("plate", "k").json == send_delete("plate", "k").json
    assert send_delete("plate/data", "k").status == 409
    assert send_delete("plate", "cl\xe9").status == 400
    assert_stores_movie(ada, "plate/data", 1)


@pytest.mark.parametrize("name", ["ada", "bob"])
def test_an_upload_outlives_a_study_that_names_it(server, ada, name):
    upload = upload_movie(server, ada, 1)
    user = add_user(server, name)
    for ref in ("borrowed/data", "borrowed"):
        user.run_study(f'name = "borrowed"\n[import.data]\nupload = "{upload}"')
        deleted = user.run_json("delete", ref)
        assert_stores_movie(ada, upload, 1)
        assert (deleted["results"], deleted["kept_results"]) == ("0", "1")
    assert ada.run_json("delete", upload)["results"] == "1"
    assert get_used_bytes(server, "ada") == 0


def test_the_same_upload_by_two_users_stays_until_both_delete_it(server, ada, bob):
    upload = upload_movie(server, ada, 1)
    with pytest.raises(grpc.RpcError, match="belongs to ada"):
        server.call_rpc("Delete", ref=str(upload), token=bob.token)
    assert upload_movie(server, bob, 1) == upload
    ada("delete", upload)
    assert_stores_movie(bob, upload, 1)
    assert get_used_bytes(server, "ada") == 0 < get_used_bytes(server, "bob")
    assert bob.run_json("delete", upload)["results"] == "1"
    assert get_used_bytes(server, "bob") == 0


@pytest.mark.parametrize(("deleted", "kept"), [("trial", "paper"), ("paper", "trial")])
def test_a_result_stays_while_another_step_names_it(onset, deleted, kept):
    import_movie(onset, 1, "paper")
    import_movie(onset, 1, "trial")
    onset("delete", f"{deleted}/data")
    assert_stores_movie(onset, f"{kept}/data", 1)
    onset("show", f"{deleted}/data", status=2)
    assert "1 step(s) and 1 result(s)" in onset("delete", f"{kept}/data").stdout


def test_an_id_with_two_names_is_not_deleted(onset):
    import_movie(onset, 1, "paper")
    import_movie(onset, 1, "trial")
    message = onset("delete", onset.run_json("show", "trial/data")["id"], status=1).stderr
    assert "paper/data" in message and "trial/data" in message


def test_a_shared_result_and_its_charge_pass_to_the_user_who_still_names_it(server, ada, bob):
    import_movie(ada, 1)
    import_movie(bob, 1)
    size = get_used_bytes(server, "ada")
    assert "kept 1 result" in ada("delete", "plate").stdout
    assert (get_used_bytes(server, "ada"), get_used_bytes(server, "bob")) == (0, size)
    assert_stores_movie(bob, "plate/data", 1)
