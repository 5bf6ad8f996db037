"""CDAA's step against devices, batch and resolution: throughput, efficiency, memory, compilation.

    python benchmarks/scaling.py [--out=runs/scaling] [AXIS ...]

Each point is a new process with empty caches. On a CPU the devices are simulated and share its
cores, so that axis shows what sharding costs. It writes scaling.csv and scaling.png.
"""

import argparse
import math
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from speed.harness import fresh, job

USUAL = {"shape": (64, 80, 64), "batch": 16, "devices": 1}
SHAPES = {4: (48, 56, 48), 2: (96, 112, 96), 1: (192, 232, 192)}  # a head, by voxel size in mm
FRUGAL = {
    "plain": {},
    "accumulate=4": {"accumulate": 4},
    "rematerialise": {"rematerialise": True},
}
PANELS = {
    "samples_per_second": "Samples a second",
    "efficiency": "Efficiency",
    "peak_mb": "Peak memory (MB)",
    "compile_seconds": "Compilation (s)",
}


def axes(on_cpu, count):
    """For each axis, its points as a line's name, a place on the axis and the job's changes."""
    devices = [2**power for power in range(int(math.log2(4 if on_cpu else count)) + 1)]
    return {
        "devices": [("plain", n, {"devices": n}) for n in devices],
        "batch": [("plain", n, {"batch": n}) for n in ((4, 16, 64) if on_cpu else (16, 64, 256))],
        "voxel_mm": [
            (name, mm, {"shape": shape} | settings)
            for name, settings in FRUGAL.items()
            for mm, shape in SHAPES.items()
            if name == "plain" or mm == 1
        ],
    }


def measure(changes, on_cpu):
    settings = USUAL | changes
    voxels = math.prod(settings["shape"])
    block = math.ceil(2e7 / voxels / settings["batch"]) * (1 if on_cpu else 10)
    variables = {"JAX_NUM_CPU_DEVICES": str(settings["devices"])} if on_cpu else {}
    found = fresh(job("speed.steps:throughput", block=block, **settings), "", variables)
    pace = found["samples_per_second"] * voxels / settings["devices"]
    return found | {"pace": pace, "peak_mb": found["host_mb" if on_cpu else "device_mb"]}


def plot(table, title, file):
    names = table["axis"].unique()
    figure = Figure(figsize=(11, 2.3 * len(names) + 0.4), layout="constrained")
    for panels, name in zip(figure.subplots(len(names), 4, squeeze=False), names, strict=True):
        own = table[table["axis"] == name]
        for panel, (column, label) in zip(panels, PANELS.items(), strict=True):
            for line, rows in own.groupby("line", sort=False):
                panel.plot(rows["at"], rows[column], "o-", label=line)
            panel.set(xscale="log", xlabel=name, title=label, ylim=(0, 1.1 * own[column].max()))
            panel.set_xticks(own["at"].unique(), own["at"].unique())
            panel.minorticks_off()
        if own["line"].nunique() > 1:
            panels[0].legend(frameon=False)
    figure.suptitle(title)
    figure.savefig(file, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("axes", nargs="*", metavar="AXIS", help="devices, batch or voxel_mm")
    parser.add_argument("--out", type=Path, default=Path("runs/scaling"))
    options, machine, rows = parser.parse_args(), fresh(job("speed.steps:hardware")), []
    on_cpu = machine["platform"] == "cpu"
    points = axes(on_cpu, machine["count"])
    for axis in options.axes or [name for name, own in points.items() if len(own) > 1]:
        for line, at, changes in points[axis]:
            rows.append({"axis": axis, "line": line, "at": at} | measure(changes, on_cpu))
            print(f"{axis} {at}, {line}: {rows[-1]['samples_per_second']:.1f} a second", flush=True)
    table = pd.DataFrame(rows)
    # Voxels a second for each device, against the axis's first point.
    table["efficiency"] = table["pace"] / table.groupby("axis")["pace"].transform("first")
    table = table[["axis", "line", "at", "weights", *PANELS]].round(2)
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "scaling.csv", index=False)
    plot(table, f"CDAA's step on {machine['kind']}", options.out / "scaling.png")
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
