"""How the detector learns: random windows of each training scan's crop, and its loss."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from neurojax.cohort.cohort import Cohort
from neurojax.features.regions import parse_regions
from neurojax.features.regions_anatomy import labels_onto, locate
from neurojax.features.regions_crops import as_inputs, propose, structure_map
from neurojax.io.scans import read_scan
from neurojax.models.detector import Detector
from neurojax.objectives.focal import dice_loss, focal_loss, ramped
from neurojax.records import Model
from neurojax.training.batches import Batch, Rows
from neurojax.training.loop import Scalars

WINDOW = 16
CENTRES = 256  # a scan; drawn evenly from its structures and from the rest of their reach
JITTER = 4


@dataclass(frozen=True)
class Learner:
    net: Detector
    STATE_COUNTS_STEPS = True  # so gradient accumulation does not hurry the schedule

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        return self.net.init(key, as_inputs(batch["x"]))["params"], jnp.float32(0)

    def loss(
        self, params: PyTree, step: Array, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, tuple[Array, Scalars]]:
        inputs = _other_scanner(as_inputs(batch["x"]), constants, key)
        logits = self.net.bind({"params": params})(inputs)
        gamma = ramped(constants["gamma"], step, constants["ramp"])
        focal, dice = focal_loss(logits, batch["y"], gamma), dice_loss(logits, batch["y"])
        loss = constants["focal"] * focal + constants["dice"] * dice
        return loss, (step + 1, {"focal": focal, "dice": dice, "gamma": gamma})

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        logits = self.net.bind({"params": params})(as_inputs(batch["x"]))
        return jax.vmap(focal_loss, (0, 0, None))(logits, batch["y"], 0.0)


def _other_scanner(inputs: Array, constants: PyTree, key: PRNGKeyArray) -> Array:
    """The scan's channel with another gain, contrast and noise in each window."""
    image, (window_key, voxel_key) = inputs[..., 0], jax.random.split(key)
    gain, contrast, noise = jax.random.normal(window_key, (3, len(image), 1, 1, 1))
    image = 1 + (image - 1) * jnp.exp(constants["contrast"] * contrast)
    image += constants["noise"] * noise * jax.random.uniform(voxel_key, image.shape, minval=-1)
    return inputs.at[..., 0].set(image * jnp.exp(constants["gain"] * gain))


@contextmanager
def windows(model: Model, cohort: Cohort, count: int, seed: int) -> Iterator[Rows | None]:
    """`count` windows, each decided by its number. The crops wait on disk, not in memory."""
    if not len(cohort):
        yield None
        return
    rng, centres = np.random.default_rng(seed), []
    with tempfile.TemporaryFile() as file:
        for image, segmentation in cohort.rows[["image", "segmentation"]].to_numpy():
            example = _example(model, image, segmentation)
            centres.append(_centres(example, rng))
            file.write(example.tobytes())
        file.flush()
        crops = np.memmap(file, np.uint8, "r", shape=(len(cohort), *example.shape))
        size = np.minimum(WINDOW, example.shape[:3])
        scan, flip = rng.integers(len(cohort), size=count), rng.choice([1, -1], count)
        centre = np.array(centres)[scan, rng.integers(CENTRES, size=count)]
        centre += rng.integers(-JITTER, JITTER + 1, centre.shape)
        start = np.clip(centre - size // 2, 0, example.shape[:3] - size)

        def read(index: np.ndarray) -> dict[str, np.ndarray]:
            boxes = [tuple(map(slice, start[i], start[i] + size, strict=True)) for i in index]
            cut = np.stack(
                [crops[scan[i]][box][:: flip[i]] for i, box in zip(index, boxes, strict=True)]
            )
            return {"x": cut[..., :-1], "y": cut[..., -1]}

        yield Rows(count, read)


def _example(model: Model, image: str, segmentation: str) -> np.ndarray:
    """A crop's channels, then its structure map."""
    crop = propose(locate(image, model["register"]), model["prior"], model["voxel_mm"])
    structures = structure_map(
        read_scan(segmentation, labels=True), parse_regions(model["regions"])
    )
    return np.concatenate([crop.channels, labels_onto(structures, crop.grid)[..., None]], axis=-1)


def _centres(example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    structures = example[..., -1]
    pools = [np.flatnonzero(structures == place) for place in range(1, example.shape[-1] - 2)]
    pools = [pool for pool in (*pools, np.flatnonzero(example[..., 2:-1].max(-1))) if len(pool)]
    drawn = np.stack([rng.choice(pool, CENTRES) for pool in pools], axis=1).ravel()[:CENTRES]
    return np.transpose(np.unravel_index(drawn, structures.shape))
