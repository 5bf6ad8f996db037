"""CDAA on this machine's GPU or TPU: agreement with its CPU, and speed beside MONAI.

    python benchmarks/accelerator.py [agreement] [speed]

Without an accelerator, `speed` compares the two on the CPU. MONAI cannot use a TPU.
"""

import sys
from importlib.util import find_spec

import numpy as np
from peers import SAME_ALLOCATOR
from speed.harness import fresh, job

SHAPE = (64, 80, 64)
SIZES = [(SHAPE, 8), (SHAPE, 64), ((128, 160, 128), 8)]
ARITHMETIC = {
    "float32, exact products": {"precision": "float32", "products": "highest"},
    "float32": {"precision": "float32"},
    "bfloat16, the default": {"precision": "bfloat16"},
}
SETTINGS = [
    "plain", "channels_last", "channels_last+compiled",
    "bfloat16", "channels_last+bfloat16", "channels_last+bfloat16+compiled",
]  # fmt: skip


def agreement(on_cpu):
    if on_cpu:
        return print("JAX sees no accelerator, so there is nothing to compare with the CPU.")

    def run(variables=(), **settings):
        return fresh(job("speed.steps:trajectory", shape=SHAPE, batch=8, **settings), "", variables)

    cpu = run({"JAX_PLATFORMS": "cpu"}, precision="float32")
    print(f"CPU: largest gradient {np.abs(cpu['gradient']).max():.3g}, loss {cpu['loss'][-1]:.3g}")
    for name, settings in ARITHMETIC.items():
        own = run(**settings)
        gap = own["gradient"] - cpu["gradient"]
        print(
            f"{name}: first gradient differs by {np.abs(gap).max():.1e} at most and "
            f"{np.linalg.norm(gap) / np.linalg.norm(cpu['gradient']):.1e} of its norm, "
            f"the loss at step 20 by {abs(own['loss'][-1] - cpu['loss'][-1]):.1e}",
            flush=True,
        )


def speed(on_cpu):
    environment = "" if find_spec("monai") else "monai"
    for shape, batch in SIZES[: 1 if on_cpu else None]:
        size = {"shape": shape, "batch": batch, "block": 2 if on_cpu else 20}
        ours = fresh(job("speed.steps:throughput", **size | {"block": 10 if on_cpu else 50}))
        print(f"{' × '.join(map(str, shape))}, batch {batch}")
        show("neurojax", ours, ours)
        for setting in SETTINGS:
            peer = job("peers.monai:throughput", setting=setting, **size)
            show(f"MONAI {setting}", fresh(peer, environment, SAME_ALLOCATOR), ours)


def show(name, own, ours):
    print(
        f"  {name:38} {own['weights']:>10,} weights, compiles in {own['compile_seconds']:3.0f} s, "
        f"{own['samples_per_second']:7,.0f} samples/s, "
        f"{ours['samples_per_second'] / own['samples_per_second']:.1f}× our time",
        flush=True,
    )


if __name__ == "__main__":
    machine = fresh(job("speed.steps:hardware"))
    print(f"{machine['kind']}, JAX {machine['jax']}", flush=True)
    for part in sys.argv[1:] or ["agreement", "speed"]:
        {"agreement": agreement, "speed": speed}[part](machine["platform"] == "cpu")
