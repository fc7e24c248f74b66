"""The server's responses. The fields are those of proto/onset/v1."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

Json = dict[str, Any]
T = TypeVar("T")


class OnsetError(Exception):
    """A failed request. `code` is the name of a gRPC status code, such as "NOT_FOUND"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class StudyFailed(OnsetError):
    """A study that was waited for has failed, or was cancelled."""


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    kind: str
    state: str
    error: str
    result: int
    reused: bool
    progress: float
    worker_seconds: float
    summary: str


@dataclass(frozen=True)
class Study:
    id: int
    name: str
    owner: str
    state: str
    error: str
    created: float
    finished: float
    jobs: list[Job]

    def step(self, name: str) -> str:
        """The reference to a step's result."""
        return f"{self.id}/{name}"


@dataclass(frozen=True)
class Event:
    cursor: int
    time: float
    study: int
    step: str
    kind: str
    text: str


@dataclass(frozen=True)
class ResultEntry:
    id: int
    type: str
    origin: str
    owner: str
    summary: str
    bytes: int
    created: float


@dataclass(frozen=True)
class Result:
    id: int
    type: str
    summary: str
    notes: list[str]
    detail: Json = field(repr=False)
    runs: Json = field(repr=False)
    provenance: Json = field(repr=False)

    @property
    def ref(self) -> str:
        """The value of a step's `from` that refers to this result."""
        return str(self.id)


def parse_record(kind: type[T], message: Json) -> T:
    """Converts `message` to `kind`. JSON has 64-bit integers as strings and no unset messages."""

    def convert_value(hint: Any, value: Any) -> Any:
        if get_origin(hint) is list:
            return [convert_value(get_args(hint)[0], item) for item in value]
        return parse_record(hint, value) if hint is Job else hint(value)

    hints = get_type_hints(kind)
    return kind(
        **{name: convert_value(hint, message.get(name, {})) for name, hint in hints.items()}
    )
