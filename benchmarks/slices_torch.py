"""A training step of ShuffleNet V2 0.5x in PyTorch, on 32 slices of 128 x 128. See slices.py."""

import statistics
import time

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


for layout in (torch.contiguous_format, torch.channels_last):
    net, seconds = network().to(memory_format=layout), []
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    x, labels = torch.rand(32, 1, 128, 128).to(memory_format=layout), torch.arange(32) % 4
    for _ in range(41):
        start = time.perf_counter()
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(x), labels).backward()
        optimiser.step()
        seconds.append(time.perf_counter() - start)
    count, median = sum(p.numel() for p in net.parameters()), 1e3 * statistics.median(seconds)
    print(f"PyTorch, {layout}: {median:.0f} ms, first {seconds[0]:.1f} s, {count} weights")
