"""Training ShuffleNet V2 0.5x in PyTorch, with no augmentation, clipping or averaging."""

import torch
from torch import nn


def conv(inputs, outputs, size=1, stride=1, depthwise=False):
    groups = inputs if depthwise else 1
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), *([] if depthwise else [nn.ReLU(True)]))


class Unit(nn.Module):
    def __init__(self, inputs, half, stride):
        super().__init__()
        self.side = None
        if stride == 2:
            self.side = nn.Sequential(conv(inputs, inputs, 3, 2, True), conv(inputs, half))
        self.main = nn.Sequential(
            conv(inputs, half), conv(half, half, 3, stride, True), conv(half, half)
        )

    def forward(self, x):
        kept, x = (self.side(x), x) if self.side else x.chunk(2, 1)
        return nn.functional.channel_shuffle(torch.cat([kept, self.main(x)], 1), 2)


def network():
    layers = [conv(1, 24, 3, 2), nn.MaxPool2d(3, 2, 1)]
    for half, units in ((24, 4), (48, 8), (96, 4)):
        layers += [Unit(half, half, 1 if unit else 2) for unit in range(units)]
    head = conv(192, 1024), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 4)
    return nn.Sequential(*layers, *head)


def train(batch, steps, bfloat16):
    """Channels-last, which is the faster layout at either precision."""
    net = network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    x = torch.rand(batch, 1, 128, 128).to(memory_format=torch.channels_last)

    def work():
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = nn.functional.cross_entropy(net(x), torch.arange(batch) % 4)
            loss.backward()
            optimiser.step()

    return work
