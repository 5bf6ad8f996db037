"""The neural process and its training step in PyTorch."""

import json
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

FOLDER = Path("inputs")
SETTINGS = json.loads((FOLDER / "settings.json").read_text())
W = {k: torch.tensor(v, requires_grad=True) for k, v in np.load(FOLDER / "weights.npz").items()}
HEADS, STEPS, BINS, RANGE = SETTINGS["heads"], SETTINGS["flow_steps"], 4, 4.0
STARTS, WIDTHS = torch.tensor([0.0, 1, 2, 3, 5, 8]), torch.tensor([1, 1, 1, 2, 3, math.inf])
FREE = {"head", "latent", "query", "key"}
ENCODER = [w for name, w in W.items() if w.ndim == 2 and FREE.isdisjoint(name.split("/"))]
HEAD = [W[f"head/{name}/kernel"] for name in ("readout", "rate", "shortcut")]


def dense(name, x):
    return F.linear(x, W[f"{name}/kernel"].T, W.get(f"{name}/bias"))


def norm(name, x):
    return F.layer_norm(x, x.shape[-1:], W[f"{name}/scale"], W[f"{name}/bias"], 1e-6)


def attend(queries, keys, values, present):
    q, k, v = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in (queries, keys, values))
    mixed = F.scaled_dot_product_attention(q, k, v, present[:, None, None] > 0)
    return mixed.transpose(1, 2).flatten(2)


def masked_mean(x, weight):
    return (x * weight[..., None]).sum(1) / weight.sum(1, keepdim=True).clamp(min=1)


def spline(x, raw, inverse):
    """The rational-quadratic spline of Durkan et al. (2019), and its log derivative."""
    sizes = raw[..., : 2 * BINS].unflatten(-1, (2, BINS)).softmax(-1)
    edges = F.pad((sizes * (2 * RANGE - BINS * 0.01) + 0.01).cumsum(-1), (1, 0)) - RANGE
    slopes = F.softplus(raw[..., 2 * BINS + 1 : -1] + math.log(math.expm1(0.99))) + 0.01
    knots = torch.cat([edges, F.pad(slopes, (1, 1), value=1.0)[..., None, :]], -2)
    inside, held = x.abs() < RANGE, x.clamp(-RANGE, RANGE)
    place = (held[..., None] >= edges[..., int(inverse), 1:-1]).sum(-1)[..., None, None]
    place = place.expand(*x.shape, 3, 1)
    (x0, y0, d0), (x1, y1, d1) = (knots.gather(-1, place + n)[..., 0].unbind(-1) for n in (0, 1))
    width, height = x1 - x0, y1 - y0
    slope = height / width
    bend = d0 + d1 - 2 * slope
    if inverse:
        rise = (held - y0) / height
        b, c = d0 - bend * rise, -slope * rise
        t = 2 * c / (-b - (b * b - 4 * (slope - b) * c).clamp(min=1e-30).sqrt())
    else:
        t = (held - x0) / width
    both = t * (1 - t)
    below = slope + bend * both
    log_det = (slope**2 * (d1 * t * t + 2 * slope * both + d0 * (1 - t) ** 2) / below**2).log()
    y = x0 + t * width if inverse else y0 + height * (slope * t * t + d0 * both) / below
    return torch.where(inside, y, x), (log_det * inside).sum(-1)


def flow(encoding, z, inverse):
    """Noise to z or back, and the log density of z up to a constant."""
    mean, log_scale = dense("latent/Dense_0", encoding).chunk(2, -1)
    log_scale = 3 * torch.tanh(log_scale / 3)
    mirrors = F.normalize(dense("latent/mirrors", encoding).unflatten(-1, (STEPS, -1)), dim=-1)
    mirrors, contexts = mirrors.unbind(1), dense("latent/context", encoding).chunk(STEPS, -1)

    def reflect(z, step):
        return z - 2 * mirrors[step] * (mirrors[step] * z).sum(-1, keepdim=True)

    noise, total = z, log_scale.sum(-1)
    z = z if inverse else mean + log_scale.exp() * z
    for step in range(STEPS)[:: -1 if inverse else 1]:
        order = -1 if step % 2 else 1
        kept, moved = (z if inverse else reflect(z, step)).chunk(2, -1)[::order]
        hidden = F.relu(torch.addmm(contexts[step], kept, W[f"latent/inner{step}"]))
        raw = (hidden @ W[f"latent/outer{step}"]).unflatten(-1, (-1, 3 * BINS + 1))
        moved, log_det = spline(moved, raw, inverse)
        z, total = torch.cat([kept, moved][::order], -1), total + log_det
        z = reflect(z, step) if inverse else z
    noise = (z - mean) / log_scale.exp() if inverse else noise
    return z, -noise.square().sum(-1) / 2 - total


def log_mass(lower, upper, location, scale):
    floor, ceiling = lower.isinf(), upper.isinf()
    lower, upper = lower.masked_fill(floor, 0), upper.masked_fill(ceiling, 0)
    width = (upper - lower).masked_fill(floor | ceiling, 1)
    return (
        F.logsigmoid((upper - location) / scale).masked_fill(ceiling, 0)
        + F.logsigmoid((location - lower) / scale).masked_fill(floor, 0)
        + (-torch.expm1(-width / scale)).log().masked_fill(floor | ceiling, 0)
    )


def conversion(log_rates, free_until, converted_by):
    seen = converted_by.isfinite()
    years = torch.stack([free_until, torch.where(seen, converted_by, free_until + 1)])
    before, after = (
        (years[..., None] - STARTS).clamp(min=0).minimum(WIDTHS) * log_rates.exp()
    ).sum(-1)
    return (-torch.expm1(-(after - before).clamp(min=1e-12))).log() * seen - before


def loss(batch, noise):
    present, state, years, change = (batch[k] for k in ("present", "state", "horizon", "change"))
    clock = torch.stack([years / 4 - 0.5, (years + 0.25).log() - 0.8], -1)
    x = dense("embed", batch["visits"])
    for block in (f"block{n}" for n in range(SETTINGS["layers"])):
        normed = norm(f"{block}/before", x)
        qkv = (dense(f"{block}/{name}", normed) for name in ("query", "key", "value"))
        x = x + dense(f"{block}/mix", attend(*qkv, present))
        x = x + dense(f"{block}/down", F.relu(dense(f"{block}/up", norm(f"{block}/between", x))))
    pooled = masked_mean(x, present)
    keys = dense("key", torch.cat([x, batch["visits"]], -1))
    attended = attend(dense("query", clock) + pooled[:, None], keys, x, present)

    outcomes = [batch["label"], change.nan_to_num().clamp(-4, 4), change.isnan().float(), clock]
    seen = F.leaky_relu(dense("seen", torch.cat(outcomes, -1)) + pooled[:, None], 0.5)
    z, log_posterior = flow(
        pooled + dense("news", masked_mean(seen, batch["weight"])), noise, False
    )
    kl = log_posterior - flow(pooled, z, True)[1]

    hidden = (
        dense("head/time", clock) + dense("head/attended", attended) + dense("head/z", z)[:, None]
    )
    linear, states = dense("head/shortcut", batch["summary"]), state.shape[1]
    level, drift = linear[:, None, :-states].chunk(2, -1)
    out = dense("head/drift", clock) + dense("head/noise", z)[:, None]
    out = out + dense("head/readout", F.relu(hidden)) + level + drift * clock[..., :1] / 2
    logits, moves, log_scale = out.split([state.shape[1] - 1, *[change.shape[-1]] * 2], -1)
    location = batch["anchor"][:, None] + batch["spread"][:, None] * moves
    scale = batch["spread"][:, None] * 0.5 * (3 * torch.tanh(log_scale / 3)).exp()
    stay = 3 * (state[:, :-1] + dense("head/transitions", state))
    logits = logits + dense("head/link", location) + stay[:, None]
    rate = ((dense("head/rate", pooled) + 2.5 * linear[:, -states:]) * state).sum(-1, keepdim=True)
    log_rates = 8 * torch.tanh((rate + 2 * W["head/by_bin"]) / 8) - 3.5

    visits = log_mass(batch["lower"], batch["upper"], location, scale).sum(-1)
    visits = (visits + (batch["label"] * logits.log_softmax(-1)).sum(-1)) * batch["weight"]
    fit = visits.sum(1) + conversion(log_rates, batch["free_until"], batch["converted_by"])
    encoder, head = (sum(w.square().sum() for w in part) for part in (ENCODER, HEAD))
    return (kl - fit).mean() + SETTINGS["encoder_decay"] * encoder + SETTINGS["head_decay"] * head


def train(batch, steps, threads):
    """With clipping, fused AdamW and a moving average, as in neurojax, whose loss it must give."""
    torch.set_flush_denormal(True)  # as XLA does
    torch.set_num_threads(threads or torch.get_num_threads())
    examples = {k: torch.tensor(v) for k, v in np.load(FOLDER / "examples.npz").items()}
    noise = torch.tensor(SETTINGS["noise"])
    first = loss({name: array[: len(noise)] for name, array in examples.items()}, noise)
    np.testing.assert_allclose(first.item(), SETTINGS["loss"], rtol=1e-3)
    weights = list(W.values())
    optimiser = torch.optim.AdamW(weights, 1e-3, (0.9, 0.98), 1e-9, 0.0, fused=True)
    averaged = [w.detach().clone() for w in weights]

    def work():
        for _ in range(steps):
            rows = torch.randint(len(examples["state"]), (batch,))
            optimiser.zero_grad()
            chosen = {name: array[rows] for name, array in examples.items()}
            loss(chosen, torch.randn(batch, SETTINGS["latent"])).backward()
            torch.nn.utils.clip_grad_norm_(weights, SETTINGS["clip"], foreach=True)
            optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(averaged, weights, 1 - SETTINGS["average"])

    return work
