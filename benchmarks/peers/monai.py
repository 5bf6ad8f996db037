"""Training MONAI's VarAutoEncoder, with as many weights and decoder passes as CDAA has."""

import torch
from cdaa_monai import DECODER_PASSES, network, stepper

CHANNELS = [12, 24, 48, 96]


def train(shape, batch, steps, setting):
    step = stepper(network(shape, CHANNELS, [2] * len(CHANNELS), setting), setting, DECODER_PASSES)
    x = torch.rand(batch, 1, *shape)
    return lambda: [step(x) for _ in range(steps)]
