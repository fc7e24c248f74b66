"""Prints a Markdown table of every comparison in peers/, or of those that are named."""

import argparse
import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import format_duration, print_header, print_row


def run_comparison(name):
    return importlib.import_module(f"peers.{name}").compare_timings()


def format_row(row):
    ratio, target = row["peer_seconds"] / row["onset_seconds"], row["target"]
    target_text = "" if target is None else f"{target:g}×" + (", missed" if ratio < target else "")
    times = format_duration(row["onset_seconds"]), format_duration(row["peer_seconds"])
    return row["work"], times[0], row["peer"], times[1], f"{ratio:.1f}×", target_text


def main():
    peer_names = sorted(path.stem for path in Path(__file__).parent.glob("peers/*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(peer_names)}")
    options = parser.parse_args()
    print_header("Work", "Onset", "Peer", "Its time", "Ratio", "Target")
    for name in options.names or peer_names:
        # The peers read their settings once a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for row in process.submit(run_comparison, name).result():
                print_row(*format_row(row))


if __name__ == "__main__":
    main()
