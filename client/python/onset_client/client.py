import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import tomli_w
from numpy.typing import ArrayLike

from . import arrays
from .connection_target import StrPath, resolve_target
from .records import Event, Json, OnsetError, Result, ResultEntry, Study, StudyFailed, parse_record
from .transport import decode_message, send_request

Ref = str | int | Study | Result | ResultEntry
Cell = float | str | bool | None

# Seconds for which `wait` and `events` retry while the server is unavailable.
_RECONNECT_TIMEOUT = 300


def _format_ref(ref: Ref) -> str:
    return str(ref.id if isinstance(ref, Study | Result | ResultEntry) else ref)


def _to_toml(study: StrPath | Mapping[str, Any]) -> str:
    if isinstance(study, Mapping):
        return tomli_w.dumps(json.loads(json.dumps(dict(study), default=_to_json)))
    if isinstance(study, str) and ("\n" in study or not study.endswith(".toml")):
        return study
    return Path(study).read_text(encoding="utf-8-sig")


def _to_json(value: Any) -> Any:
    return _format_ref(value) if isinstance(value, Result | ResultEntry) else value.tolist()


def _parse_cell(cell: Json) -> Cell:
    return float(cell["number"]) if "number" in cell else next(iter(cell.values()), None)


def _make_retry_handler(deadline: float = math.inf) -> Callable[[OnsetError], None]:
    """A handler that sleeps after UNAVAILABLE, and re-raises other errors or after a timeout."""
    failure_times: list[float] = []

    def handle_error(error: OnsetError) -> None:
        now = time.monotonic()
        failure_times[:] = [
            failure_times[0] if failure_times and now - failure_times[-1] < 10 else now,
            now,
        ]
        if error.code != "UNAVAILABLE" or now > min(
            deadline, failure_times[0] + _RECONNECT_TIMEOUT
        ):
            raise error
        time.sleep(0.2)

    return handle_error


class Client:
    """A store or a server. With neither, the target is resolved as by the command line.

    `server` is the HOST:PORT that `onset login` takes, or the dashboard's URL. A store that nothing
    is serving gets an `onset serve` of its own until the client is closed.

    A study is named by its id or name, and a result by its id or as "STUDY/STEP". Another
    user's name takes "OWNER/" in front.
    """

    def __init__(
        self,
        store: StrPath | None = None,
        *,
        server: str | None = None,
        token: str | None = None,
        certificate: StrPath | None = None,
    ) -> None:
        self._target = resolve_target(store, server, token, certificate)

    def close(self) -> None:
        self._target.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, /, **fields: Any) -> Json:
        """Any method of the API that returns one message."""
        (response,) = self._call_stream(method, fields)
        return response

    def submit(self, study: StrPath | Mapping[str, Any], *, idempotency_key: str = "") -> Study:
        """Queues a study, given as TOML text, as a .toml file or as the same in dictionaries."""
        return parse_record(
            Study, self.call("Submit", toml=_to_toml(study), idempotency_key=idempotency_key)
        )

    def status(self, study: Ref) -> Study:
        return parse_record(Study, self.call("GetStudy", ref=_format_ref(study)))

    def cancel(self, study: Ref) -> Study:
        return parse_record(Study, self.call("CancelStudy", ref=_format_ref(study)))

    def wait(self, study: Ref, timeout: float = math.inf) -> Study:
        """Returns when the study is done. Raises StudyFailed, or TimeoutError after `timeout` s."""
        deadline = time.monotonic() + timeout
        handle_error = _make_retry_handler(deadline)
        status = self.status(study)
        while not status.finished:
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"study {status.id} is still {status.state}")
            try:
                response = self.call(
                    "WaitStudy", ref=_format_ref(status), timeout=min(remaining, 30)
                )
                status = parse_record(Study, response)
            except OnsetError as error:
                handle_error(error)
        if status.state != "done":
            raise StudyFailed("ABORTED", f"study {status.id} {status.state}: {status.error}")
        return status

    def events(self, study: Ref = "", *, cursor: int = 0, follow: bool = True) -> Iterator[Event]:
        """The events after `cursor`, of one study until it ends, or of all without end."""
        ref = study and _format_ref(self.status(study))
        handle_error = _make_retry_handler()
        while True:
            try:
                fields = {"ref": ref, "cursor": cursor, "follow": follow}
                for message in self._call_stream("WatchEvents", fields):
                    cursor = (event := parse_record(Event, message)).cursor
                    yield event
                return
            except OnsetError as error:
                if not follow:
                    raise
                handle_error(error)

    def studies(self, *, name: str = "", owner: str = "", state: str = "") -> Iterator[Study]:
        """Newest first, without their jobs."""
        for study in self._list_items(
            "ListStudies", "studies", name=name, owner=owner, state=state
        ):
            yield parse_record(Study, study)

    def results(self, *, study: Ref = "", owner: str = "", type: str = "") -> Iterator[ResultEntry]:
        """Newest first."""
        for entry in self._list_items(
            "ListResults", "results", study=_format_ref(study), owner=owner, kind=type
        ):
            yield parse_record(ResultEntry, entry)

    def result(self, ref: Ref) -> Result:
        return parse_record(Result, self.call("GetResult", ref=_format_ref(ref)))

    def upload(
        self,
        data: ArrayLike | Sequence[ArrayLike],
        axes: str,
        *,
        parameters: Mapping[str, ArrayLike] | None = None,
        channels: Sequence[str] | None = None,
        frame_interval: float = 1.0,
        spacing: float = 1.0,
        boundary: str = "reflect",
    ) -> Result:
        """Stores an array, for steps to read `from`.

        `axes` has a letter for each axis: N run, T time, C channel, Y row, X column. Without Y and
        X the result is features, not a dataset. A list of arrays gives runs of unequal length. Each
        parameter has a value for each run.
        """
        runs = arrays.split_runs(data, axes)
        result = arrays.make_result(
            runs, parameters or {}, channels, frame_interval, spacing, boundary
        )
        body = arrays.iter_upload_body(runs, result)
        with send_request(self._target.get_endpoint(), "/v1/Upload?raw=true", body) as response:
            return parse_record(Result, decode_message(response.read()))

    def array(self, ref: Ref, name: str = "", *, run: int | None = None) -> arrays.Array:
        """A dataset as (run, time, channel, row, column), features as (run, time, feature), or the
        stored array `name`. Short runs are padded with NaN. With `run` there is no run axis.
        """
        result = self.result(ref)
        name = name or ("frames" if result.type == "dataset" else "values")
        lengths = [int(row["frames"]) for row in result.runs.get("rows", [])]
        if name == "frames":
            query = {"ref": result.id} | ({} if run is None else {"run": run})
            with send_request(
                self._target.get_endpoint(), f"/result/frames.raw?{urlencode(query)}"
            ) as response:
                chosen = lengths if run is None else [lengths[run]]
                stacked: arrays.Array | None = arrays.read_frames(response, result.detail, chosen)
        else:
            first, count = (0, 0) if run is None else (run, 1)
            fields = {
                "result": result.id,
                "name": name,
                "index": first,
                "count": count,
                "raw": True,
            }
            min_count = count or (len(lengths) if result.type == "features" else 0)
            stacked = arrays.join_chunks(self._call_stream("ReadArray", fields), first, min_count)
        if stacked is None:
            where = "" if run is None else f" for run {run}"
            raise OnsetError("NOT_FOUND", f"result {result.id} has no array '{name}'{where}")
        return stacked if run is None else stacked.squeeze(0)

    def table(self, ref: Ref, name: str = "") -> list[dict[str, Cell]]:
        """The rows of a result's main table, or of another. pandas.DataFrame takes them."""
        query = urlencode({"ref": _format_ref(ref), "table": name})
        with send_request(self._target.get_endpoint(), f"/result/table.json?{query}") as response:
            table = decode_message(response.read())
        cells = (map(_parse_cell, row["cells"]) for row in table["rows"])
        return [dict(zip(table["columns"], row, strict=False)) for row in cells]

    def _call_stream(self, method: str, fields: Json) -> Iterator[Json]:
        with send_request(
            self._target.get_endpoint(), f"/v1/{method}", json.dumps(fields).encode()
        ) as response:
            # Iterating over the lines would take a broken connection for the stream's end.
            pending = bytearray()
            while data := response.read1(1 << 16):
                *ends, rest = data.split(b"\n")
                for end in ends:
                    yield decode_message(bytes(pending) + end)
                    pending.clear()
                pending += rest

    def _list_items(self, method: str, items: str, **filters: str) -> Iterator[Json]:
        page: Json = {}
        while not page or page["next_page_token"]:
            page = self.call(method, page_token=page.get("next_page_token", ""), **filters)
            yield from page[items]
