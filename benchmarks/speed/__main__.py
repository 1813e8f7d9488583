"""Time every case, each in a process of its own, and print one table.

``python -m benchmarks.speed [WORD ...]`` runs the cases whose area or name holds one of the words.
"""

import argparse
import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

import roadgraph as rg
from benchmarks.common import markdown
from benchmarks.speed.harness import peak_megabytes, run_command

#: A call is repeated, up to ten times, until it has taken this long; the best time counts.
ENOUGH_S = 1.0
#: Shorter jobs are not timed again with one worker.
WORTH_SHARING_S = 0.25


def best_time(call) -> float:
    times: list[float] = []
    while len(times) < 10 and sum(times) < ENOUGH_S:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(area: str, name: str) -> list[dict]:
    """Run one case at both sizes in this process."""
    build, rows, absent = importlib.import_module(f"benchmarks.speed.{area}").CASES[name], [], set()
    warnings.simplefilter("ignore")
    for large in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            job = build(large, Path(folder))
            if not large:
                job.ours()
            with peak_megabytes() as peak:
                ours = best_time(job.ours)
            with rg.workers(1):
                alone = best_time(job.ours) if large and ours > WORTH_SHARING_S else None
            for peer, call in {} if large else job.peers.items():
                try:
                    call()
                except ImportError:
                    absent.add(peer)
            peers = {peer: best_time(call) for peer, call in job.peers.items() if peer not in absent}
            if job.command and not large:
                run_command(job.command)
            command = run_command(job.command) if job.command else None
        rows.append(
            {
                "size": job.size,
                "unit": job.unit,
                "ours": ours,
                "alone": alone,
                "peak": peak[0],
                "peers": peers,
                "command": command,
            }
        )
    if absent:
        print(f"{name}: not installed, so left out: {', '.join(sorted(absent))}", file=sys.stderr)
    return rows


def table_row(small: dict, large: dict) -> dict:
    def both(cell) -> str:
        return " / ".join(cell(row) for row in (small, large))

    fastest = min(large["peers"] or small["peers"], key=(large["peers"] or small["peers"]).get, default="")
    sizes = both(lambda row: format(row["size"], ",.0f" if row["size"] >= 10 else ".2g"))
    return {
        "Size": f"{sizes} {small['unit']}",
        "Python, s": both(lambda row: f"{row['ours']:.2g}"),
        "Command, s": both(lambda row: f"{row['command']:.1f}") if small["command"] else "",
        "Peak, MB": both(lambda row: f"{row['peak']:,.0f}"),
        "Growth": f"{large['ours'] / small['ours'] / (large['size'] / small['size']):.1f}",
        "Gain from workers": f"{large['alone'] / large['ours']:.1f}" if large["alone"] else "",
        "Fastest peer": fastest,
        "Times as fast": both(
            lambda row: f"{min(row['peers'].values()) / row['ours']:.1f}" if row["peers"] else "-"
        )
        if fastest
        else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--case", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        area, name, output = arguments.case
        Path(output).write_text(json.dumps(measure(area, name)))
        return
    rows, failed = {}, []
    for area in (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])):
        cases = (
            {}
            if area == "__main__"
            else getattr(importlib.import_module(f"benchmarks.speed.{area}"), "CASES", {})
        )
        for name in cases:
            if arguments.words and not any(
                word.lower() in f"{area} {name}".lower() for word in arguments.words
            ):
                continue
            with tempfile.TemporaryDirectory() as folder:
                result = Path(folder, "result.json")
                command = [sys.executable, "-m", "benchmarks.speed", "--case", area, name, str(result)]
                if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                    failed.append(name)
                    continue
                rows[name] = table_row(*json.loads(result.read_text()))
            print(name, *rows[name].values(), sep=" | ", file=sys.stderr)
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis("Job")))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
