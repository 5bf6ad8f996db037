from dataclasses import replace

import jax
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh

from neurojax.cohort.images import with_scans
from neurojax.cohort.phantom import brain_grid
from neurojax.cohort.read import read_cohort
from neurojax.cohort.simulate_labels import simulate_labelled
from neurojax.errors import InputError
from neurojax.features.regions_anatomy import locate
from neurojax.imaging.grid import Grid
from neurojax.io.models import load_model, save_model
from neurojax.io.scans import read_scan
from neurojax.methods import detector
from neurojax.methods.baselines import label_prior
from neurojax.methods.parts import regional_scans
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.tasks import detect, detect_scores

NAMES = "hippocampus,ventricle"
SMALL = {"regions.names": NAMES, "detector.voxel_mm": 4.0, "detector.width": 8, "train.steps": 150}


def a_run():
    return Run(jax.random.key(0), Mesh(np.array(jax.devices()[:1]), ("data",)))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    cohort = read_cohort(str(simulate_labelled(folder / "cohort", 14, 4.0)))
    cohort = with_scans(cohort, ["image"], Grid(*brain_grid(4.0)))
    train, held_out = (cohort.take((np.arange(14) < 10) == side) for side in (True, False))
    config = load_config("detector", SMALL | {"train.warmup": 20, "train.learning_rate": 0.01})
    member = detector.fit(train, config, a_run())
    save_model(folder / "model", {"method": "detector", "members": [member]})
    return load_model(folder / "model")["members"][0], train, held_out, folder


def test_the_network_improves_on_its_prior_for_new_people(study):
    model, _, held_out, _ = study

    def dice(method):
        pairs = zip(
            method.predict(model, held_out).details, held_out.rows["segmentation"], strict=True
        )
        judged = [detect_scores.judge(one, detect_scores.reference_for(one, f)) for one, f in pairs]
        return pd.concat(judged)["dice"].mean()

    assert dice(detector) > dice(label_prior) + 0.02 > 0.6


def test_a_scan_stored_another_way_gets_the_same_labels_on_its_own_grid(study, tmp_path):
    model, _, held_out, _ = study
    row, turn = held_out.take(np.arange(4) == 0), [[2, -1], [0, -1], [1, 1]]
    turned = nib.load(row.rows["image"][0]).as_reoriented(turn)
    turned.to_filename(path := tmp_path / "turned.nii.gz")
    plain = detector.predict(model, held_out).details[0]
    [other] = detector.predict(model, replace(row, rows=row.rows.assign(image=str(path)))).details
    table = pd.DataFrame({"input": [str(path)], "details": [other], "qc": "ok"})
    detect.write_outputs(table, {path: "turned"}, tmp_path)

    written = read_scan(tmp_path / "turned_labels.nii.gz", labels=True)
    np.testing.assert_allclose(written.affine, turned.affine)
    assert (written.data == nib.apply_orientation(plain.labels(), np.array(turn))).all()
    boxes = pd.read_csv(tmp_path / "detections.csv", index_col="region")
    np.testing.assert_allclose(boxes.iloc[:, 2:], plain.boxes.reshape(-1, 6), atol=1e-3)
    assert boxes.loc["left_hippocampus", "x_max"] < 0 < boxes.loc["right_hippocampus", "x_min"]


def test_a_scan_of_finer_voxels_gets_the_same_volumes(study, tmp_path):
    model, _, held_out, _ = study
    scan = nib.load(path := held_out.rows["image"][0])
    halves = nib.affines.from_matvec(np.diag([0.5, 1, 1]), [-0.25, 0, 0])
    nib.Nifti1Image(scan.get_fdata().repeat(2, 0), scan.affine @ halves).to_filename(
        tmp_path / "f.nii"
    )
    coarse, fine = (
        label_prior.find(model, locate(str(one), False), detector.classifier(model)).volumes_ml
        for one in (path, tmp_path / "f.nii")
    )
    np.testing.assert_allclose(fine, coarse, rtol=0.25)


def test_radiomics_reads_a_saved_detectors_masks_but_not_for_people_it_saw(study):
    model, train, held_out, folder = study
    changes = {"regions.names": "ventricle", "regions.detector": str(folder)}
    config = load_config("radiomics:detector", changes | {"radiomics.families": "shape"})
    regional_scans.check(config)
    how = regional_scans.fit_measuring(regional_scans.prepare(held_out, config), config, a_run())
    measured = regional_scans.measure_rows(how, held_out)
    column = measured[0].features.index("original_shape_VoxelVolume")
    volumes = [one.radiomics[:, column] / 1000 for one in measured]
    expected = [one.volumes_ml[2:] for one in detector.predict(model, held_out).details]
    np.testing.assert_allclose(volumes, expected)

    renamed = replace(train, rows=train.rows.assign(subject="new " + train.rows["subject"]))
    rescanned = replace(held_out, rows=held_out.rows.assign(subject="SIM0001"))
    for cohort in (renamed, rescanned):
        with pytest.raises(InputError, match="The detector trained on"):
            regional_scans.prepare(cohort, config)
    config.regions.names = "thalamus"
    with pytest.raises(InputError, match="does not find left_thalamus"):
        regional_scans.check(config)


def test_numbers_that_the_label_maps_lack_are_refused(study):
    config = load_config("detector", {"regions.names": "hippocampus=17/53"})
    with pytest.raises(InputError, match="do not show hippocampus"):
        detector.fit(study[1].take(np.arange(10) < 2), config, a_run())


@pytest.mark.parametrize(
    "change",
    [{"split.inner": 2}, {"regions.names": "v1"}, {"regions.names": "a=1"}, {"detector.width": 0}],
)
def test_bad_settings_are_refused_before_any_work(change):
    with pytest.raises(InputError):
        detector.check(load_config("detector", change))
