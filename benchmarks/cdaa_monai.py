"""MONAI's side of benchmarks/cdaa.py. It runs in the peer's environment, and prints JSON."""

import json
import sys
import time

import numpy as np
import torch
from monai.networks.nets import VarAutoEncoder

DECODER_PASSES = 3  # as in one CDAA step
LATENT = 24


def network(shape, channels, strides, setting):
    torch.manual_seed(0)
    net = VarAutoEncoder(3, (1, *shape), 1, LATENT, channels, strides, use_sigmoid=False)
    return net.to(memory_format=torch.channels_last_3d) if "channels_last" in setting else net


def stepper(net, setting, passes, rate=1e-3):
    """One update on the ELBO, with the decoder run on `passes` draws of the code."""
    optimiser = torch.optim.Adam(net.parameters(), rate, fused=True)

    def loss(x):
        with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in setting):
            mean, log_variance = net.encode_forward(x)
            decoded = [
                net.decode_forward(net.reparameterize(mean, log_variance), False)
                for _ in range(passes)
            ]
        kl = 0.5 * (mean**2 + log_variance.expm1() - log_variance).sum(1).mean()
        return sum(((each.float() - x) ** 2).mean() for each in decoded) / passes + 1e-4 * kl

    loss = torch.compile(loss) if "compiled" in setting else loss

    def step(x):
        if "channels_last" in setting:
            x = x.contiguous(memory_format=torch.channels_last_3d)
        optimiser.zero_grad()
        loss(x).backward()
        optimiser.step()

    return step


def throughput(shape, batch, channels, setting, passes=DECODER_PASSES):
    net = network(shape, channels, [2] * len(channels), setting)
    step, x, seconds = stepper(net, setting, passes), torch.rand(batch, 1, *shape), []
    for _ in range(9):
        start = time.perf_counter()
        step(x)
        seconds.append(time.perf_counter() - start)
    parameters = sum(each.numel() for each in net.parameters())
    return {"parameters": parameters, "first": seconds[0], "step": float(np.median(seconds[2:]))}


def race(file, channels, setting, rate, limit):
    """Held-out error against seconds of training. One decoder pass, as its users would run it."""
    data = np.load(file)
    train, held_out = (torch.from_numpy(data[name]).movedim(-1, 1) for name in ("train", "test"))
    shape, strides = train.shape[2:], []
    for depth in range(len(channels)):
        strides.append([2 if size % 2 ** (depth + 1) == 0 else 1 for size in shape])
    net = network(shape, channels, strides, setting)
    step, spent, curve = stepper(net, setting, 1, rate), 0.0, []
    while spent < limit:
        start = time.perf_counter()
        net.train()
        for _ in range(25):
            step(train[torch.randint(len(train), (16,))])
        spent += time.perf_counter() - start
        with torch.no_grad():
            curve.append([spent, float(((net.eval()(held_out)[0] - held_out) ** 2).mean())])
    return curve


if __name__ == "__main__":
    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    print(json.dumps({"throughput": throughput, "race": race}[name](**arguments)))
