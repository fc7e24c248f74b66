"""A client for Onset's HTTP API. docs/api.md has examples."""

from .client import Client
from .records import Event, Job, OnsetError, Result, ResultEntry, Study, StudyFailed

__all__ = ["Client", "Event", "Job", "OnsetError", "Result", "ResultEntry", "Study", "StudyFailed"]
