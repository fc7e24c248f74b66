"""What earlier releases wrote, and the programs that were written against them."""

import shutil

import numpy as np
import pytest
from conftest import ROOT
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from user_helpers import make_means_study, query_store

RELEASED = ROOT / "tests/data/released"


@pytest.mark.parametrize("is_backup", [True, False], ids=["restored", "opened"])
def test_a_store_of_format_1_exports_its_arrays_bit_for_bit(onset, is_backup):
    if is_backup:
        onset("restore", RELEASED / "format-1.db")
    else:
        onset.store.mkdir()
        shutil.copyfile(RELEASED / "format-1.db", onset.store / "onset.db")
    with np.load(RELEASED / "format-1.npz") as arrays:
        assert len(arrays) == 7
        for step, expected in arrays.items():
            actual = onset.export_array(f"released/{step}")
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), step
            assert actual.tobytes() == expected.tobytes(), step
    assert [point["kind"] for point in onset.export_rows("released/hopf")] == ["hopf"]
    onset("check")

    study = onset.run_json("status", "released")
    onset.run_study(make_means_study(f"{study['owner']}/released/spots"))
    onset("delete", "means")
    assert onset.run_json("delete", study["id"])["results"] == "15"
    assert query_store(onset.store, "SELECT sum(used_bytes) FROM users") == [(0,)]


def test_an_upload_that_no_step_named_in_format_1_stays_with_its_owner(onset):
    onset.store.mkdir()
    shutil.copyfile(RELEASED / "format-1.db", onset.store / "onset.db")
    query_store(onset.store, "UPDATE jobs SET result = NULL, state = 'deleted' WHERE result = 1")
    onset.run_study('name = "borrowed"\n[import.data]\nupload = "1"')
    onset("delete", "borrowed")
    assert onset.export_array(1).shape == (1, 1, 2, 50, 50)


@pytest.fixture(scope="module")
def released_files():
    """The output of `protoc --include_imports -o` at release 0.2.1."""
    data = (RELEASED / "protos-0.2.1.binpb").read_bytes()
    return descriptor_pb2.FileDescriptorSet.FromString(data).file


@pytest.fixture(scope="module")
def released_pool(released_files):
    pool = descriptor_pool.DescriptorPool()
    for file in released_files:
        pool.Add(file)
    return pool


def test_released_fields_keep_their_names_numbers_and_types(api, released_files, released_pool):
    current_pool = api.Study.DESCRIPTOR.file.pool

    def describe_field(field):
        description = descriptor_pb2.DescriptorProto()
        field.containing_type.CopyToProto(description)
        (entry,) = (entry for entry in description.field if entry.name == field.name)
        return entry.number, entry.type, entry.label, entry.type_name

    def compare_message(released):
        current = current_pool.FindMessageTypeByName(released.full_name)
        for field in released.fields:
            assert describe_field(current.fields_by_name[field.name]) == describe_field(field)
        for name, value in released.enum_values_by_name.items():
            assert current.enum_values_by_name[name].number == value.number
        for nested in released.nested_types:
            compare_message(nested)

    # Only the coordinator and workers of the same release exchange these, and never by name.
    internal_files = ("task.proto", "workers_service.proto")
    internal_messages = ("DesignFinds", "FeatureWork")
    for file in released_files:
        if file.package == "onset.v1" and not file.name.endswith(internal_files):
            for message in released_pool.FindFileByName(file.name).message_types_by_name.values():
                if message.name not in internal_messages:
                    compare_message(message)


def test_a_client_with_the_released_protos_submits_waits_and_reads(onset, serve, released_pool):
    server = serve()

    def call_rpc(name, /, **fields):
        method = released_pool.FindMethodByName(f"onset.v1.{name}")
        request = message_factory.GetMessageClass(method.input_type)(**fields)
        connect = getattr(
            server.channel, "unary_stream" if method.server_streaming else "unary_unary"
        )
        stub = connect(
            f"/{method.containing_service.full_name}/{method.name}",
            type(request).SerializeToString,
            message_factory.GetMessageClass(method.output_type).FromString,
        )
        return stub(request, metadata=[("authorization", f"Bearer {server.token}")], timeout=300)

    study = {
        "name": "old",
        "simulate": [{"name": "runs", "system": "brusselator", "duration": 1, "frames": 5}],
        "features": [{"name": "means", "from": "runs", "kind": "MEAN"}],
        "bifurcations": [
            {
                "name": "scan",
                "from": "brusselator",
                "vary": [{"name": "B", "values": [1, 12]}],
                "at": [{"name": "A", "values": [2]}],
            }
        ],
    }
    call_rpc("Submissions.Submit", study=study, idempotency_key="k")
    assert call_rpc("Studies.WaitStudy", ref="old", timeout=240).state == "done"
    (entry,) = call_rpc("Results.ListBifurcations", study="old", kind="hopf").points
    assert entry.point.low == pytest.approx(5)
    result = call_rpc("Results.GetResult", ref="old/means")
    (batch,) = call_rpc("Results.ReadArray", result=result.id, name="values", raw=True)
    assert batch.chunks[0].data == onset.export_array("old/means").tobytes()
    assert call_rpc("Results.Delete", ref="old").studies == 1
