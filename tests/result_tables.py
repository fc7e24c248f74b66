"""Readers of the rows that `onset export` writes."""

import numpy as np


def get_findings(onset, ref):
    """The bifurcation points of `ref` whose status is not `unsupported`."""
    return [row for row in onset.export_rows(ref) if row["status"] != "unsupported"]


def contains_value(row, value):
    return float(row["low"]) <= value <= float(row["high"])


def get_column(rows, name):
    return np.array([float(row[name]) for row in rows])
