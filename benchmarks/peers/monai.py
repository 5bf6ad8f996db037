"""Training MONAI's VarAutoEncoder, with about as many weights and decoder passes as CDAA has.

A setting joins any of channels_last, bfloat16 and compiled with "+".
"""

import time

import numpy as np
import torch
from monai.networks.nets import VarAutoEncoder

CHANNELS = [12, 24, 48, 96]
DECODER_PASSES = 3  # as in one CDAA step
LATENT = 24


def network(shape, strides, setting, device="cpu"):
    torch.manual_seed(0)
    channels = CHANNELS[: len(strides)]
    net = VarAutoEncoder(3, (1, *shape), 1, LATENT, channels, strides, use_sigmoid=False).to(device)
    return net.to(memory_format=torch.channels_last_3d) if "channels_last" in setting else net


def stepper(net, setting, passes, rate=1e-3):
    """One update on the ELBO, with the decoder run on `passes` draws of the code."""
    optimiser = torch.optim.Adam(net.parameters(), rate, fused=True)
    device = next(net.parameters()).device.type

    def loss(x):
        with torch.autocast(device, torch.bfloat16, enabled="bfloat16" in setting):
            mean, log_variance = net.encode_forward(x)
            decoded = [
                net.decode_forward(net.reparameterize(mean, log_variance), False)
                for _ in range(passes)
            ]
        kl = 0.5 * (mean**2 + log_variance.expm1() - log_variance).sum(1).mean()
        return sum(((each.float() - x) ** 2).mean() for each in decoded) / passes + 1e-4 * kl

    if "compiled" in setting:  # on a GPU, with CUDA graphs
        loss = torch.compile(loss, mode="reduce-overhead" if device == "cuda" else None)

    def step(x):
        if "channels_last" in setting:
            x = x.contiguous(memory_format=torch.channels_last_3d)
        optimiser.zero_grad()
        loss(x).backward()
        optimiser.step()

    return step


def train(shape, batch, steps, setting):
    step = stepper(network(shape, [2] * len(CHANNELS), setting), setting, DECODER_PASSES)
    x = torch.rand(batch, 1, *shape)
    return lambda: [step(x) for _ in range(steps)]


def throughput(shape, batch, block, setting):
    """As `speed.steps.throughput`, on the GPU if there is one."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    net = network(shape, [2] * len(CHANNELS), setting, device)
    step, x = stepper(net, setting, DECODER_PASSES), torch.rand(batch, 1, *shape, device=device)

    def work():
        times = [time.perf_counter()]
        for _ in range(6):
            for _ in range(block):
                step(x)
            getattr(torch, device).synchronize()
            times.append(time.perf_counter())
        first, *rest = np.diff(times)
        return {
            "weights": sum(each.numel() for each in net.parameters()),
            "compile_seconds": max(first - np.median(rest), 0),
            "samples_per_second": batch * block / np.median(rest),
        }

    return work


def race(setting, rate, limit):
    """Held-out error against seconds of training. One decoder pass, as its users would run it."""
    data = np.load("scans.npz")
    train, held_out = (torch.from_numpy(data[name]).movedim(-1, 1) for name in ("train", "test"))
    shape = train.shape[2:]
    strides = [[2 if size % 2**depth == 0 else 1 for size in shape] for depth in (1, 2, 3)]
    net = network(shape, strides, setting)
    step = stepper(net, setting, 1, rate)

    def work():
        spent, curve = 0.0, []
        while spent < limit:
            start = time.perf_counter()
            net.train()
            for _ in range(10):
                step(train[torch.randint(len(train), (16,))])
            spent += time.perf_counter() - start
            with torch.no_grad():
                curve.append([spent, float(((net.eval()(held_out)[0] - held_out) ** 2).mean())])
        return {"curve": curve}

    return work
