from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.features.regions import parse_regions
from neurojax.io.scans import write_scan
from neurojax.tasks import detect, detect_scores
from neurojax.tasks.detect_found import Found
from neurojax.tasks.task import Targets

REGIONS = parse_regions("hippocampus")
AFFINE = np.array([[0, 0, 2.0, -10], [-1, 0, 0, 5], [0, 3, 0, 0], [0, 0, 0, 1]])


def cubes(shift=0, right=True):
    places = np.zeros((20, 8, 12), np.uint8)
    places[2 + shift : 8 + shift, 1:5, 1:4] = 1
    places[2:8, 1:5, 7:10] = 2 * right
    return places


def found(places, scores=(0.9, 0.8)):
    return Found.of(places, AFFINE, REGIONS, np.array(scores))


def cohort_of(folder, maps):
    write_scan(folder / "scan.nii", np.random.default_rng(0).random(cubes().shape), AFFINE)
    files = [str(folder / f"{place}.nii") for place in range(len(maps))]
    for file, places in zip(files, maps, strict=True):
        write_scan(file, found(places).labels(), AFFINE)
    rows = pd.DataFrame({"subject": list("abcdefgh"[: len(maps)]), "segmentation": files})
    rows = rows.assign(image=str(folder / "scan.nii"), visit="", label="CN", file="t.csv", row=2)
    return Cohort(rows, pd.DataFrame(index=rows.index), ("CN",))


def test_a_box_is_in_world_millimetres_around_whole_voxels():
    boxes = found(cubes(right=False)).boxes
    np.testing.assert_allclose(boxes[0], [[-9, -2.5, 1.5], [-3, 3.5, 13.5]])
    assert np.isnan(boxes[1]).all()


def test_overlap_and_volume_match_their_closed_forms():
    judged = detect_scores.judge(found(cubes(shift=2, right=False)), found(cubes()))
    np.testing.assert_allclose(judged[["iou", "dice"]], [[4 / 8, 4 / 6], [0, 0]])
    np.testing.assert_allclose(judged[["ml", "score"]], [[72 * 6 / 1000, 0.9], [0, 0]])


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_matches_scikit_learn_with_ties_weights_and_misses(seed):
    rng = np.random.default_rng(seed)
    said = rng.random(60) < 0.9
    score, hit = rng.integers(1, 12, 60) * said, (rng.random(60) < 0.7) & said
    weights = rng.integers(1, 4, 60).astype(float)
    precision, recall, _ = precision_recall_curve(
        hit[said], score[said], sample_weight=weights[said]
    )
    expected = -np.diff(recall) @ np.maximum.accumulate(precision[:-1])
    expected *= weights[hit].sum() / weights.sum()  # its recall knows only of regions that were hit
    actual = detect_scores.average_precision(score, hit, said, np.ones(60, bool), weights[None])
    np.testing.assert_allclose(actual, [expected])


def test_volume_correlation_is_pearsons():
    x, y = np.random.default_rng(0).normal(8, 1, (2, 40))
    assert detect_scores.correlation(x, x + y).value == pytest.approx(np.corrcoef(x, x + y)[0, 1])


def test_a_study_counts_hits_misses_and_false_boxes_and_names_a_faulty_reference(tmp_path):
    cohort = cohort_of(tmp_path, [cubes(), cubes(), cubes(), cubes(right=False)])
    own = [found(cubes()), found(cubes(5), (0.1, 0.8)), found(cubes(right=False)), found(cubes())]
    tables = {
        name: detect.answers(cohort).assign(details=pd.Series(details, dtype=object))
        for name, details in {"mine": own, "off": [found(cubes(9))] * 4}.items()
    }
    evidence = detect.evaluate(tables, cohort, Targets(resamples=50), 0)
    values = {name: each["value"] for name, each in evidence.metrics["mine"].items()}
    assert (values["recall"], values["precision"]) == pytest.approx((5 / 7, 5 / 7))
    assert values["map"] == pytest.approx((3 / 4 + 2 / 3 * 2 / 3) / 2)
    assert values["map_minus_off"] == pytest.approx(values["map"] - (0 + 3 / 4) / 2)
    assert "1 of the label maps look faulty" in evidence.verdict
    by_name = {section.name: section for section in evidence.sections}
    assert by_name["references"].table["Subject"].tolist() == ["d"]


def test_the_label_map_is_hidden_and_rows_without_one_are_left_out(tmp_path):
    cohort = cohort_of(tmp_path, [cubes(), 0 * cubes(), cubes(), cubes()])
    cohort.rows.loc[2, "segmentation"] = ""
    (tmp_path / "3.nii").write_bytes(b"cut short")
    prepared = detect.prepare(cohort)
    assert prepared.rows["subject"].tolist() == ["a"] and len(prepared.problems) == 3
    assert "segmentation" not in detect.questions(prepared, ["segmentation"]).rows
    with pytest.raises(InputError, match="columns.segmentation"):
        detect.prepare(replace(cohort, rows=cohort.rows.drop(columns="segmentation")))


def test_a_missing_or_unusually_weak_region_is_flagged():
    held_out = pd.DataFrame({"a_score": [0.88, 0.9, 0.92], "b_score": [0.4, 0.7, 1.0]})
    new = pd.DataFrame({"a_score": [0.85, 0.7, 0.7], "b_score": [0.2, 0.2, 0.0]})
    decided = detect.decide(detect.calibrate(held_out, (), Targets()), new)
    assert decided["doubtful"].tolist() == ["", "a", "a|b"]
    assert sum(detect.warnings(decided).values()).tolist() == [0, 1, 1]
