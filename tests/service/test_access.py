"""Tokens, roles and TLS."""

import queue
import stat

import grpc
import pytest
from server_fixture import make_probe_study

Code = grpc.StatusCode
READERS = {"viewer", "member", "admin"}
WRITERS = {"member", "admin"}
ROLES = {
    **dict.fromkeys(["GetStudy", "WaitStudy", "WatchEvents", "GetServer", "Reproduce"], READERS),
    **dict.fromkeys(["ListStudies", "ListJobs", "ListWorkers", "ListResults"], READERS),
    **dict.fromkeys(["ListBifurcations", "GetResult", "ReadArray"], READERS),
    **dict.fromkeys(["Submit", "CancelStudy", "RetryStudy", "Upload", "Delete"], WRITERS),
    **dict.fromkeys(["CreateToken", "RevokeToken", "ListAccounts", "SetLimits"], {"admin"}),
    **dict.fromkeys(["Drain", "Backup", "CheckStore"], {"admin"}),
    "Work": {"worker"},
}


def get_status_code(server, method, request=None, /, **fields):
    descriptor = server.api.methods[method]
    if descriptor.client_streaming and request is None:
        request = iter(())
    try:
        response = server.call_rpc(method, request, **fields)
        if descriptor.server_streaming:
            list(response)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


def test_every_rpc_checks_the_token_and_its_role(serve, api):
    assert set(ROLES) == set(api.methods)
    server = serve(workers=0)
    tokens = {role: server.create_token("ada", role) for role in READERS | {"worker"}}
    revoked = []
    for role in ("admin", "worker"):
        token = server.call_rpc("CreateToken", user="ada", role=role)
        server.call_rpc("RevokeToken", id=token.id)
        revoked.append(token.secret)

    for method, allowed in ROLES.items():
        for token in ("", "onset_guess", *revoked):
            assert get_status_code(server, method, token=token) == Code.UNAUTHENTICATED, method
        for role, token in tokens.items():
            code = get_status_code(server, method, token=token)
            assert code != Code.UNAUTHENTICATED
            assert (code != Code.PERMISSION_DENIED) == (role in allowed), (method, role, code)


def test_members_read_everything_and_change_only_their_own(serve):
    server = serve()
    ada, bob = server.create_token("ada"), server.create_token("bob")
    study = str(server.submit_study(make_probe_study("hers"), token=ada))
    server.wait_for_study(study)
    assert server.call_rpc("GetResult", ref="hers/hers", token=bob).provenance.owner == "ada"
    for method, ref in [("CancelStudy", study), ("RetryStudy", study), ("Delete", study)]:
        assert get_status_code(server, method, ref=ref, token=bob) == Code.PERMISSION_DENIED
    assert get_status_code(server, "Delete", ref="hers/hers", token=bob) == Code.PERMISSION_DENIED

    bob_study = str(server.submit_study(make_probe_study("hers"), token=bob))
    assert (
        get_status_code(server, "Delete", ref=f"{study}/hers", token=ada)
        == Code.FAILED_PRECONDITION
    )
    assert server.call_rpc("Delete", ref=study, token=ada).results == 0
    assert server.call_rpc("GetResult", ref=f"{bob_study}/hers", token=bob).type == "probe"


def test_a_workers_token_reads_only_its_tasks_inputs(serve, api):
    server = serve(workers=0)
    system = '[system.{0}]\nequations = {{ x = "{1} - x" }}\nparameters = {{ p = 0 }}\n'
    search = '[bifurcations.scan]\nfrom = "mine"\nvary = { p = [0, 1] }'
    server.submit_study(
        'name = "s"\n' + system.format("mine", "p") + system.format("other", 2) + search
    )
    input_id, other_id = (
        server.call_rpc("GetResult", ref=f"s/{name}").id for name in ("mine", "other")
    )
    token = server.create_token("node", "worker")

    def can_read(result):
        codes = {
            get_status_code(server, "GetResult", ref=str(result), token=token),
            get_status_code(server, "ReadArray", result=result, name="a", token=token),
        }
        assert codes in ({Code.OK}, {Code.PERMISSION_DENIED})
        return codes == {Code.OK}

    assert not can_read(input_id)
    version = server.call_rpc("GetResult", ref=str(input_id)).provenance.numerics_version
    reports = queue.Queue()
    reports.put(api.Report(registration=api.Registration(numerics_version=version, memory=1 << 40)))
    instructions = server.call_rpc("Work", iter(reports.get, None), token=token)
    assert next(instructions).heartbeat and next(instructions).assignment.inputs["mine"] == input_id
    assert can_read(input_id) and not can_read(other_id)
    server.call_rpc("CancelStudy", ref="s")
    assert not can_read(input_id)
    reports.put(None)


def test_a_worker_of_another_numerics_version_is_rejected(serve, api):
    server = serve(workers=0)
    registration = api.Report(registration=api.Registration(numerics_version=-7))
    with pytest.raises(grpc.RpcError, match="numerics version -7"):
        next(
            server.call_rpc(
                "Work", iter([registration]), token=server.create_token("node", "worker")
            )
        )


def test_the_store_is_private_and_holds_no_token(onset, serve):
    onset.store.mkdir(mode=0o755)
    server = serve()
    secret = onset("token", "create", "ada").stdout.strip()
    server.run_study(make_probe_study("any"), token=secret)
    for path in onset.store.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        if path.name.startswith("onset.db"):
            assert secret.encode() not in path.read_bytes()
    assert secret not in server.log.read_text() + onset("token", "list").stdout


def test_any_address_but_loopback_needs_a_certificate(onset):
    assert "onset certificate" in onset("serve", "--listen", "0.0.0.0:0", status=2).stderr


def test_a_second_server_cannot_share_the_port_or_the_store(onset, serve):
    server = serve(workers=0)
    assert "in use" in onset("serve", "--listen", server.address, "--store", "b", status=1).stderr
    assert "owns the store" in onset("serve", "--listen", "127.0.0.1:0", status=2).stderr


def test_login_over_tls_becomes_the_default_for_that_server_alone(onset, serve):
    certificate = onset("certificate", "localhost", "127.0.0.1").stdout.strip()
    untrusted_certificate = onset("certificate", "127.0.0.1", "--store", "other").stdout.strip()
    server = serve("--tls")
    private_address = (onset.store / "address").read_text()
    del onset.env["ONSET_STORE"]

    onset.env["ONSET_TOKEN"] = server.create_token("ada")
    onset("login", server.address, status=1)
    onset("login", server.address, "--certificate", untrusted_certificate, status=1)
    assert "as ada" in onset("login", server.address, "--certificate", certificate).stdout
    del onset.env["ONSET_TOKEN"]

    assert (
        onset.run_json("run", onset.write_study(make_probe_study("remote")))["study"]["owner"]
        == "ada"
    )
    assert "needs a token" in onset("list", "jobs", "--server", private_address, status=2).stderr
    onset("logout")
    onset("list", "jobs", "--server", server.address, "--certificate", certificate, status=2)


def test_requests_past_the_rate_limit_are_refused_for_that_token_alone(serve):
    server = serve("--rate", 2, workers=0)
    limited_token = server.create_token("ada")
    codes = [get_status_code(server, "GetServer", token=limited_token) for _ in range(40)]
    assert codes[0] == Code.OK and Code.RESOURCE_EXHAUSTED in codes
    assert get_status_code(server, "GetServer") == Code.OK
