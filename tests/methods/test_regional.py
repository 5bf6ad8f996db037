from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.images import with_scans
from neurojax.cohort.phantom import brain_grid
from neurojax.cohort.read import read_cohort
from neurojax.cohort.simulate import simulate_cohort
from neurojax.errors import InputError
from neurojax.imaging.grid import Grid
from neurojax.methods import radiomics, region_vote
from neurojax.methods.baselines import pnn
from neurojax.methods.parts import regional, tuning
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.tasks import classify

RUN = Run(jax.random.key(0), Mesh(np.array(jax.devices()[:1]), ("data",)))


def halves(cohort):
    first = pd.factorize(cohort.rows["subject"])[0] % 2 == 0
    return cohort.take(first), cohort.take(~first)


def concluded(method, cohort, config, folder):
    """Two folds of one member each, as the harness would run them."""
    examined, tables = [], []
    for fold, (train, held_out) in enumerate([halves(cohort), halves(cohort)[::-1]]):
        member = method.fit(train, config, RUN)
        examined.append(method.examine({"members": [member]}, held_out).assign(fold=fold))
        tables.append(classify.answers(held_out).assign(**method.predict(member, held_out).values))
    tables, examined = {"own": pd.concat(tables)}, pd.concat(examined, ignore_index=True)
    _, sections = method.conclude(tables, cohort, config, folder, examined)
    return {section.name: section for section in sections}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    table = simulate_cohort(tmp_path_factory.mktemp("regional") / "c", people=80, voxel_mm=6.0)
    cohort = read_cohort(str(table))
    cohort = cohort.take((cohort.rows["visit"] == "v1").to_numpy())
    return with_scans(cohort, ["image"], Grid(*brain_grid(6.0)))


@pytest.fixture(scope="module")
def table():
    """Hippocampus falls in patients, lingual volume with obesity, and site B reads 8% high."""
    rng, count = np.random.default_rng(0), 300
    patient, site = rng.random(count) < 0.5, rng.choice(["A", "B"], count)
    head, bmi, noise = rng.normal(1, 0.1, count), rng.normal(27, 5, count), rng.normal
    rows = pd.DataFrame({"subject": [f"s{n}" for n in range(count)], "visit": "", "site": site})
    rows = rows.assign(label=np.where(patient, "AD", "CN"), sex=rng.choice(["F", "M"], count))
    rows = rows.assign(age=rng.uniform(60, 85, count), bmi=bmi)
    gain = head * np.where(site == "B", 1.08, 1)
    measures = {
        "eTIV": 1.5e6 * head,
        "Left-Hippocampus": gain * noise(4000 - 400 * patient, 200),
        "lh_lingual_volume": gain * noise(6000 - 400 * (bmi >= 30), 300),
        "lh_precuneus_thickness": noise(2.4, 0.1, count),
        **{f"lh_parsopercularis_glcm_{n}": noise(0, 1, count) for n in range(40)},
    }
    return Cohort(rows, pd.DataFrame(measures), ("CN", "AD"))


def examples(rows, width, classes=3):
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    inputs = rng.normal(size=(rows, width)) + rng.normal(size=(classes, width))[labels] / 2
    return tuning.Examples(inputs, labels, np.ones(rows), np.zeros(rows, int), classes)


def test_selection_follows_the_f_statistic_and_skips_repeats():
    own = examples(90, 12)
    expected = np.argsort(-f_classif(own.inputs, own.labels)[0])
    assert radiomics.select(own, 5, 1.0).tolist() == expected[:5].tolist()
    twice = own._replace(inputs=np.hstack([own.inputs, -2 * own.inputs]))
    assert (radiomics.select(twice, 99, 0.9) % 12).tolist() == expected.tolist()


@pytest.mark.parametrize("width", [5, 80])
def test_the_discriminant_matches_scikit_learn(width):
    own = examples(40, width)
    expected = LinearDiscriminantAnalysis("lsqr", shrinkage=0.4).fit(own.inputs, own.labels)
    actual = tuning.logits(region_vote.discriminant(own, 0.4), own.inputs)
    np.testing.assert_allclose(actual, expected.decision_function(own.inputs), atol=1e-5)


def test_the_parzen_classifier_matches_a_kernel_density_and_survives_far_rows():
    own, asked = examples(30, 4), np.random.default_rng(1).normal(size=(6, 4))
    densities = [KernelDensity(bandwidth=0.8).fit(own.inputs[own.labels == k]) for k in range(3)]
    expected = softmax([each.score_samples(asked) for each in densities], axis=0).T
    distances, votes = ((asked[:, None] - own.inputs) ** 2).sum(-1), np.eye(3)[own.labels].T
    for far in (0, 1e6):
        actual = softmax(pnn.parzen(distances + far, votes, 0.8), axis=1)
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_class_that_training_lacks_gets_no_probability():
    own = examples(60, 4)
    linear = tuning.logistic(own.take(own.labels != 1), 1.0)
    assert softmax(tuning.logits(linear, own.inputs), axis=1)[:, 1].max() < 1e-9


def test_shap_ranks_the_planted_structure_first(scans, tmp_path):
    names = {"regions.names": "precuneus,thalamus,hippocampus,posterior_cingulate"}
    sections = concluded(radiomics, scans, load_config("radiomics:smoke", names), tmp_path)
    assert sections["shap_structures"].table["Structure"][0] == "hippocampus"
    assert "hippocampus" in pd.read_csv(tmp_path / "importance.csv")["Region"][0]
    painted = next(v for k, v in sections["importance_map"].arrays.items() if k != "Template")
    affine = np.array(sections["importance_map"].options["affine"])
    centre = (affine @ [*np.argwhere(painted > 0.99 * painted.max()).mean(axis=0), 1])[:3]
    np.testing.assert_allclose(centre, [0, -20, -14], atol=5)


def test_grouped_importance_ranks_the_planted_group_first(scans, tmp_path):
    sections = concluded(region_vote, scans, load_config("region_vote:smoke"), tmp_path)
    assert sections["importance"].table["Group"].iloc[0] == "memory"
    assert "obesity" not in sections


def test_a_ready_table_is_grouped_and_its_planted_effects_are_found(table, tmp_path):
    sections = concluded(region_vote, table, load_config("region_vote:smoke"), tmp_path)
    groups = sections["importance"].table["Group"]
    assert groups.iloc[0] == "memory"
    assert set(groups) == {"memory", "vision", "speech", "obesity", "other"}
    assert sections["classifiers"].table["AUC"].min() > 0.8
    by_sex = sections["importance_by_sex"].table.sort_values("AUC lost").groupby("Sex").last()
    assert by_sex["Measures"].tolist() == ["memory: volume"] * 2
    obesity = sections["obesity"].table
    assert obesity.loc[obesity["Holm's p"] == "< 0.001", "Group"].tolist() == ["vision"]


def test_head_size_and_site_leave_a_measure_and_the_disease_stays(table):
    train, held_out = halves(table)
    model = radiomics.fit(train, load_config("radiomics"), RUN)
    z = radiomics.predict(model, held_out).values["Left-Hippocampus_z"]
    control, rows = held_out.labels == 0, held_out.rows
    assert abs(z[control].mean()) < 0.4 and z[~control].mean() < -1.3
    assert abs(np.corrcoef(z[control], held_out.measures["eTIV"][control])[0, 1]) < 0.3
    assert (
        abs(z[control & (rows["site"] == "A")].mean() - z[control & (rows["site"] == "B")].mean())
        < 0.6
    )


def test_shap_values_add_up_to_the_log_odds(table):
    train, held_out = halves(table)
    model = radiomics.fit(train, load_config("radiomics"), RUN)
    values = radiomics.examine({"members": [model]}, held_out).groupby("place")["shap"].sum()
    own, base = (
        np.diff(np.log(radiomics.predict(model, c).probabilities)) for c in (held_out, train)
    )
    np.testing.assert_allclose(values, own[:, 0] - base.mean(), atol=1e-8)


@pytest.mark.parametrize("method", [radiomics, region_vote, pnn])
def test_a_row_with_blanks_or_a_new_site_is_flagged_and_scores_alike_alone(table, method):
    train, held_out = halves(table)
    model = method.fit(
        train, load_config("radiomics" if method is radiomics else "region_vote"), RUN
    )
    held_out.measures.loc[0, "Left-Hippocampus"] = np.nan
    held_out = replace(held_out, rows=held_out.rows.drop(columns="bmi").assign(age=np.nan))
    held_out.rows.loc[0, "site"] = "new"
    together = method.predict(model, held_out).probabilities
    alone = method.predict(model, held_out.take(np.arange(len(held_out)) == 0)).probabilities
    np.testing.assert_allclose(alone, together[:1], atol=1e-9)
    assert roc_auc_score(held_out.labels, together[:, 1]) > 0.75
    said = " ".join(text for text, rows in regional.warnings(model, held_out).items() if rows[0])
    assert "Left-Hippocampus" in said and "not harmonised" in said


@pytest.mark.parametrize(
    "change",
    [
        {"regions.source": "mask"},
        {"regions.detector": "somewhere"},
        {"radiomics.distances": "one"},
        {"radiomics.wavelet": "wavy"},
        {"selection.most": 0},
    ],
)
def test_bad_settings_are_refused_before_any_work(change):
    with pytest.raises(InputError):
        radiomics.check(load_config("radiomics", change))
