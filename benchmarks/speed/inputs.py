"""Inputs, written into the current folder. No setting was tuned on this seed or these shapes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.io.scans import read_scan, to_ras, write_scan

SEED = 4177
FINE_HEAD = "single_scans/IXI533-Guys-1066-T1.nii.gz"
UNSEEN = 78  # no head from this row of ixi_heads on was used in development
rng = np.random.default_rng(SEED)


def table(rows, columns):
    """Three dated visits a person, in no order, with 5% of the measures blank."""
    import pyarrow as pa
    import pyarrow.csv

    person, visit = np.divmod(rng.permutation(rows), 3)
    cells = {
        "subject": [f"S{n:06}" for n in person],
        "visit": np.array(["bl", "m12", "m24"])[visit],
        "time": (np.datetime64("2010-01-01") + person % 2000 + 365 * visit).astype(str),
        "label": rng.choice(["CN", "MCI", "AD"], rows)[person],
        "age": 60 + person % 25 + visit,
        "sex": np.array(["F", "M"])[person % 2],
        "site": [f"site{n % 23}" for n in person],
    }
    for n in range(columns - len(cells)):
        cells[f"m_{n}"] = pa.array(rng.normal(100, 15, rows).round(4), mask=rng.random(rows) < 0.05)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(cells), "cohort.csv", options)


def noise_scans(count):
    for number in range(count):
        write_scan(f"{number}.nii.gz", np.int16(rng.poisson(50, (208, 240, 160))), np.eye(4))


def heads(data, count, first=UNSEEN):
    """Real heads at 2 mm, or for a count of 0 the one at 1 mm; and what ANTs needs beside them."""
    from neurojax.imaging import template as icbm
    from neurojax.imaging.atlas import load_atlas

    for folder in ("scans", "masks"):
        Path(folder).mkdir()
    if count:
        cohort = pd.read_csv(f"{data}/ixi_heads/cohort.csv")[first : first + count]
        for row in cohort.itertuples():
            for folder, file in (("scans", row.image), ("masks", row.segmentation)):
                shutil.copyfile(f"{data}/ixi_heads/{file}", f"{folder}/{row.subject}.nii.gz")
    else:  # it has no labels, so ANTs gets our mask
        shutil.copyfile(f"{data}/{FINE_HEAD}", "scans/head.nii.gz")
        labels = _labels("scans/head.nii.gz")
        write_scan("masks/head.nii.gz", labels.data, labels.affine)
    for mm in (1, 2):
        write_scan(f"template{mm}.nii", icbm.template("t1", mm), icbm.grid_affine(mm))
    write_scan("atlas.nii", load_atlas().labels.data, load_atlas().labels.affine)


def _labels(path):
    from neurojax.imaging.native import native_labels
    from neurojax.imaging.store import registered

    return native_labels(registered(path))


def labelled_head(data):
    """The 1 mm head under its registered atlas, as files and as arrays."""
    from nibabel.affines import voxel_sizes
    from scipy import ndimage

    scan, labels = (to_ras(read(f"{data}/{FINE_HEAD}")) for read in (read_scan, _labels))
    write_scan("head.nii.gz", scan.data, scan.affine)
    write_scan("labels.nii.gz", labels.data, scan.affine)
    boxes = [None, *ndimage.find_objects(labels.data)]
    np.savez(
        "head.npz",
        image=scan.data.astype(float),  # PyRadiomics would filter float32 in float32
        labels=labels.data,
        spacing=voxel_sizes(scan.affine),
        boxes=[[(at.start, at.stop) for at in box or [slice(0, 0)] * 3] for box in boxes],
    )


def _briefly_trained(recipe, **changes):
    """A model of the default size. Prediction takes as long however well it was trained."""
    from neurojax import load_config, run_study

    changes |= {"baselines": "", "split.folds": 2, "train.steps": 2, "evidence.resamples": 100}
    run_study(load_config(recipe, changes), "study")
    shutil.move("study/model", "model")


def raw_scan_model(data):
    """CDAA on raw heads, with sex standing in for a diagnosis."""
    cohort = pd.read_csv(f"{data}/ixi_heads/cohort.csv")[:24]
    cohort = cohort.assign(image=f"{data}/ixi_heads/" + cohort["image"], label=cohort["sex"])
    cohort[["subject", "image", "label", "age"]].to_csv("cohort.csv", index=False)
    _briefly_trained("cdaa", **{"data.table": "cohort.csv"})
    cohort = pd.read_csv(f"{data}/ixi_heads/cohort.csv")[UNSEEN:]
    for count in (1, 10):
        Path(f"heads{count}").mkdir()
        for file in cohort["image"][:count]:
            shutil.copy(f"{data}/ixi_heads/{file}", f"heads{count}")
    Path("fine").mkdir()
    shutil.copy(f"{data}/{FINE_HEAD}", "fine")


def forecast_model(sizes):
    from neurojax.cohort.simulate_visits import simulate_visits

    _briefly_trained("snp")
    for people in sizes:
        simulate_visits(people, SEED).to_csv(f"visits{people}.csv", index=False)


def scan_cohort(people, voxel_mm):
    from neurojax.cohort.simulate import simulate_cohort

    simulate_cohort(Path("cohort"), people=people, voxel_mm=voxel_mm, seed=SEED)


def labelled_cohort(people, voxel_mm):
    from neurojax.cohort.simulate_labels import simulate_labelled

    simulate_labelled(Path("cohort"), people, voxel_mm)


def multimodal_cohort(**settings):
    from neurojax.cohort.simulate_multimodal import simulate_multimodal

    simulate_multimodal(Path("cohort"), seed=SEED, **settings)


def visit_cohort(people):
    from neurojax.cohort.simulate_visits import simulate_visits

    Path("cohort").mkdir()
    simulate_visits(people, SEED).to_csv("cohort/cohort.csv", index=False)


def forecaster(recipe):
    """Histories, random weights, and the loss that PyTorch's copy of the network must give."""
    import jax
    from flax.traverse_util import flatten_dict

    from neurojax import load_config
    from neurojax.cohort.read import read_cohort
    from neurojax.methods import forecaster, snp
    from neurojax.methods.parts import histories
    from neurojax.tasks import forecast

    visit_cohort(450)
    config, cohort = load_config(recipe), forecast.prepare(read_cohort("cohort/cohort.csv"))
    design, key = config.model.to_dict(), jax.random.key(SEED)
    scales, window = histories.fit_scales(cohort), design.pop("window")
    examples = histories.examples(scales, cohort, window, config.loss.visits_ahead)
    batch = {name: array[:64] for name, array in examples.items()}
    learner = forecaster.Learner(snp.network(design))
    noise = {"noise": forecaster.fixed_noise(design["latent"], SEED)}
    shapes, _ = jax.eval_shape(learner.init, key, batch, noise)
    weights = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.05, leaf.shape)), shapes)
    constants = {"encoder_decay": 0.01, "head_decay": 0.01, "kl_warmup": 1.0}
    loss, _ = jax.jit(learner.loss)(weights, 1.0, batch, constants, key)
    drawn = jax.random.normal(key, (1, 64, design["latent"]))[0].tolist()
    np.savez("examples.npz", **examples)
    np.savez("weights.npz", **flatten_dict(weights, sep="/"))
    settings = design | config.train.to_dict() | constants | {"loss": float(loss), "noise": drawn}
    Path("settings.json").write_text(json.dumps(settings))


def sites(rows, features):
    site = np.arange(rows) % 12
    people = pd.DataFrame({"site": site, "age": rng.uniform(50, 90, rows).round(1)})
    people.assign(sex=rng.integers(2, size=rows)).to_csv("people.csv", index=False)
    values = rng.normal(size=(rows, features)) * rng.lognormal(0, 0.2, (12, features))[site]
    values += rng.normal(size=(12, features))[site] + 0.05 * people[["age"]].to_numpy()
    np.save("by_row.npy", values)
    np.save("by_feature.npy", np.ascontiguousarray(values.T))


def scores(people):
    ill = rng.random(people) < 0.4
    np.savez("scores.npz", ill=ill, scores=rng.normal(size=people) + ill)


def pictures(data, count):
    """Real slices under scrambled names, since simulated people all share the template's folds."""
    folder = Path(data, "dementia_slices")
    files = pd.read_csv(folder / "cohort.csv")["image"][-count:]
    for name, file in enumerate(rng.permutation(files)):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / file, Path(file).with_stem(str(name)))


def slices(count):
    from scipy.ndimage import gaussian_filter

    smooth = gaussian_filter(rng.normal(size=(count, 128, 128)), (0, 2, 2))
    np.save("slices.npy", np.float16(np.clip(0.6 + 2 * smooth, 0, 1.2)))


def recordings(count, seconds):
    np.save("recordings.npy", np.float32(rng.normal(0, 0.1, (count, 16_000 * seconds))))


def sections(points):
    """Sixteen curves, and two scatter plots in each of three colourings."""
    from neurojax.io.sections import save_sections
    from neurojax.records import Section

    choices = {"label": ["CN", "MCI", "AD"], "sex": ["F", "M"], "site": list("abcdefg")}
    rows = pd.DataFrame({name: rng.choice(values, points) for name, values in choices.items()})
    rows = rows.assign(x=rows.index, y=rng.normal(size=points), term=rows.index % 16)
    rows["age"] = rng.normal(70, 8, points)
    xy, colours = {"x": "x", "y": "y"}, {"panel": "sex", "colour": ["label", "age", "site"]}
    figures = [
        Section("curves", "Curves", "", "lines", rows, options=xy | {"panel": "term"}),
        Section("codes", "Codes", "", "scatter", rows, options=xy | colours),
    ]
    save_sections(Path("study/sections"), figures)
