"""Time every feature, by command and from Python, cold and warm, beside its peers.

    python benchmarks/everything.py --data=DATA [FEATURE ...]

It prints the tables of docs/benchmarks.md, which gives the method. Each feature's figures are saved
as it ends, and replace those of an earlier run.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from peers import interpreter
from speed import cases, harness

STATES = ("command cold", "command warm", "python cold", "python warm")


def duration(seconds):
    if seconds is None:
        return ""
    value, unit = (seconds, "s") if seconds >= 0.0995 else (1e3 * seconds, "ms")
    return f"{figure(value)} {unit}"


def figure(value):
    return f"{value:.0f}" if value >= 9.95 else f"{value:#.2g}"


def own_row(case):
    return [*(duration(case.get(state)) for state in STATES), f"{case['megabytes']:,.0f} MB"]


def peer_row(case, name, peer):
    """Cold is set against our cold Python, or failing that against the whole command."""
    cold, warm = case.get("python cold", case.get("command cold")), case.get("python warm")
    ratios = [
        f"{figure(peer[state] / own)}×" if own else ""
        for state, own in (("cold", cold), ("warm", warm))
    ]
    times = duration(peer["cold"]), duration(peer["warm"])
    return [name, *times, f"{peer['megabytes']:,.0f} MB", *ratios]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(results):
    own, beside = [], []
    for feature, measured in results.items():
        for case in measured:
            start = [f"`{feature}`", case["size"]]
            own.append(start + own_row(case))
            beside += [start + peer_row(case, *peer) for peer in case["peers"].items()]
    peer_header = ["Peer", "Its cold", "Its warm", "Its memory", "Ratio, cold", "Ratio, warm"]
    return (
        markdown(["Feature", "Size", *peer_header], beside),
        markdown(["Feature", "Size", *map(str.capitalize, STATES), "Memory"], own),
    )


def run(name, own, options):
    inputs = [harness.written(case.inputs, options.out / "inputs") for case in own]
    for peer in (peer for case in own for peer in case.peers):
        interpreter(peer.environment)
    if options.prepare:
        return
    results, start = [], time.perf_counter()
    with harness.scratch() as folder:
        for case, files in zip(own, inputs, strict=True):
            results.append(harness.measure(case, files, folder, options.all))
            print(name, case.size, *own_row(results[-1]), sep=" | ", file=sys.stderr)
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    (options.out / f"{name}.json").write_text(json.dumps(results, indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("features", nargs="*", metavar="FEATURE", help=", ".join(cases.features("DATA")))
    add("--data", type=Path, help="holds ixi_heads/, single_scans/ and dementia_slices/")
    add("--out", type=Path, default=Path("runs/benchmarks"), help="for inputs and figures")
    add("--all", action="store_true", help="also the slow runs, whose cells are otherwise blank")
    add("--prepare", action="store_true", help="only install the peers and write the inputs")
    add("--show", action="store_true", help="only print the saved figures")
    options = parser.parse_args()
    options.out = options.out.resolve()
    features = cases.features(options.data and str(options.data.resolve()))
    for name in sorted(set(options.features) - set(features)):
        parser.error(f"{name} is no feature, or needs --data. Choose from {', '.join(features)}.")
    failed = []
    for name in [] if options.show else options.features or features:
        try:
            run(name, features[name], options)
        except RuntimeError as error:
            print(f"{name}: {error}", file=sys.stderr)
            (options.out / f"{name}.json").unlink(missing_ok=True)
            failed.append(name)
    saved = {name: options.out / f"{name}.json" for name in cases.features("DATA")}
    results = {name: json.loads(file.read_text()) for name, file in saved.items() if file.exists()}
    print(*tables(results), sep="\n\n")
    if not options.data:
        print("\nWithout --data, the features that need real heads were not run.")
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
