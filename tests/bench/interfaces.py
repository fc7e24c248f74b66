"""Storing, fetching, drawing and listing, through each interface. Arguments pick datasets."""

import json
import sys

import numpy as np
from google.protobuf import json_format
from harness import (
    ROOT,
    format_duration,
    format_peak_memory,
    measure_seconds,
    print_header,
    print_row,
    run_server,
)
from http_client import HttpClient
from server_fixture import make_probe_study

sys.path.append(str(ROOT / "client/python"))
from onset_client import Client, arrays  # noqa: E402

# (run, time, channel, row, column) of noisy 16-bit pixels.
DATASETS = {
    "10_runs": (10, 100, 1, 50, 50),
    "10000_runs": (10_000, 20, 1, 8, 8),
    "100000_runs": (100_000, 20, 1, 8, 8),
    "movie": (1, 1000, 1, 512, 512),
}


def describe_movies(movies):
    runs = list(movies)
    return runs, arrays.make_result(runs, {}, None, 1, 1, "reflect")


class CommandLine:
    def __init__(self, server, movies):
        self.onset = server.onset
        np.save(self.onset.directory / "in.npy", movies)

    def upload_movies(self):
        self.onset("import", "in.npy", "--axes", "NTCYX")

    def export_frames(self):
        self.onset("export", "in/data", "-o", "out.npy")

    def export_features(self):
        self.onset("export", "f/means", "-o", "out.npy")

    def export_table(self):
        self.onset("export", "f/means", "--table", "runs", "-o", "out.csv")

    def plot_frames(self):
        self.onset("plot", "in/data", "-o", "out.png")

    def plot_features(self):
        self.onset("plot", "f/means", "-o", "out.png")

    def list_results(self):
        self.onset("list", "results")

    def run_empty_study(self):
        self.onset.run_study(make_probe_study("cli"))


class Grpc:
    """Python's own stubs. Figures and the table of runs are made by clients, so they are absent."""

    def __init__(self, server, movies):
        self.server, self.movies = server, movies

    def generate_parts(self):
        api, (runs, result) = self.server.api, describe_movies(self.movies)
        for batch in arrays.iter_batches(runs, result):
            yield api.UploadPart(chunks=[api.Chunk(**chunk, data=data) for chunk, data in batch])
        yield api.UploadPart(result=json_format.ParseDict(result, api.Result()))

    def upload_movies(self):
        self.server.call_rpc("Upload", self.generate_parts())

    def read_array(self, ref, name):
        result = self.server.call_rpc("GetResult", ref=ref).id
        for _ in self.server.call_rpc("ReadArray", result=result, name=name, raw=True):
            pass

    def export_frames(self):
        self.read_array("in/data", "frames")

    def export_features(self):
        self.read_array("f/means", "values")

    def list_results(self):
        self.server.call_rpc("ListResults")

    def run_empty_study(self):
        self.server.run_study(make_probe_study("grpc"))


class Http:
    def __init__(self, server, movies):
        self.web = HttpClient(server)
        self.body = list(arrays.iter_upload_body(*describe_movies(movies)))

    def fetch_response(self, target, body=None):
        with self.web.open_response("GET" if body is None else "POST", target, body) as response:
            assert response.status == 200, response.read()
            last = b""
            while block := response.read(1 << 20):
                last = block
            return last

    def upload_movies(self):
        self.fetch_response("/v1/Upload?raw=true", iter(self.body))

    def export_frames(self):
        self.fetch_response("/result/frames.raw?ref=in/data")

    def export_features(self):
        (entry,) = json.loads(self.fetch_response("/v1/ListResults?study=f&kind=features"))[
            "results"
        ]
        self.fetch_response(f"/v1/ReadArray?result={entry['id']}&name=values&raw=true")

    def export_table(self):
        self.fetch_response("/result/table.csv?ref=f/means&table=runs")

    def plot_frames(self):
        self.fetch_response("/result/figure.png?ref=in/data")

    def plot_features(self):
        self.fetch_response("/result/figure.png?ref=f/means")

    def list_results(self):
        self.fetch_response("/v1/ListResults")

    def run_empty_study(self):
        self.fetch_response("/v1/Submit", make_probe_study("http"))
        self.fetch_response("/v1/WaitStudy?ref=http&timeout=60")


class Python:
    def __init__(self, server, movies):
        self.client, self.movies = Client(server.onset.store), movies

    def upload_movies(self):
        self.client.upload(self.movies, "NTCYX")

    def export_frames(self):
        assert self.client.array("in/data").shape == self.movies.shape

    def export_features(self):
        self.client.array("f/means")

    def export_table(self):
        self.client.table("f/means", "runs")

    def list_results(self):
        list(self.client.results())

    def run_empty_study(self):
        self.client.wait(self.client.submit(make_probe_study("python")))


def time_dataset(name):
    movies = np.random.default_rng(0).integers(0, 4096, DATASETS[name], np.uint16)
    with run_server(workers=2) as server:
        interfaces = [kind(server, movies) for kind in (CommandLine, Grpc, Http, Python)]
        for action in [action for action in vars(CommandLine) if not action.startswith("_")]:
            methods = [getattr(interface, action, None) for interface in interfaces]
            print_row(
                name,
                action,
                *(format_duration(measure_seconds(method)) if method else "" for method in methods),
            )
            if action == "upload_movies":
                server.onset.run_study(
                    'name = "f"\n[features.means]\nfrom = "in/data"\nkind = "mean"'
                )
        print_row(name, format_peak_memory(server), *[""] * 4)


if __name__ == "__main__":
    print_header("Dataset", "Action", "CLI", "gRPC", "HTTP", "Python")
    for name in sys.argv[1:] or DATASETS:
        time_dataset(name)
