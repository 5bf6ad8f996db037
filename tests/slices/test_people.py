import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import adjusted_rand_score

from neurojax.cohort import likeness, people
from neurojax.cohort.class_folders import with_known_ids
from neurojax.cohort.likeness import pattern
from neurojax.cohort.read import read_cohort
from neurojax.errors import InputError


@pytest.fixture(autouse=True)
def no_cached_groups(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path / ".cache"))


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path)
    return str(path)


def write_folders(root, stack, name="{part}/{label}/{person}_{place}.png"):
    truth = {}
    for person in range(8):
        for place, one in enumerate(stack(person)):
            part, label = "test" if place > 3 else "train", ["NonDemented", "Mild"][person % 2]
            code = (person * 6 + place) * 37 % 101
            file = name.format(part=part, label=label, person=person, place=place, code=code)
            truth[save(root / file, one)] = person
    return truth


def verdict(cohort):
    return " ".join(problem.message for problem in cohort.problems if problem.in_verdict)


def grouped(pictures):
    return people.group(np.stack([pattern(np.float32(one)) for one in pictures]))


def test_class_folders_give_people_whatever_the_files_are_called(tmp_path, stack):
    truth = write_folders(tmp_path / "a", stack)
    write_folders(tmp_path / "b", stack, "{part}/{label}/{code}.PNG")
    (tmp_path / "b/train/Mild/._1.png").write_text("a resource fork")
    cohort, renamed = (read_cohort(str(tmp_path / name)) for name in "ab")
    assert cohort.classes == ("NonDemented", "Mild")
    assert adjusted_rand_score(cohort.rows["image"].map(truth), cohort.rows["subject"]) == 1
    columns = ["subject", "slice", "label"]
    pd.testing.assert_frame_equal(cohort.rows[columns], renamed.rows[columns])
    assert "into 8 people" in verdict(cohort)
    assert "8 of the 8 people are in more than one" in verdict(cohort)


def test_train_and_test_given_apart_still_share_their_people(tmp_path, stack):
    write_folders(tmp_path, stack)
    train, test = (read_cohort(str(tmp_path / part)) for part in ("train", "test"))
    assert set(with_known_ids(train, test).rows["subject"]) == set(train.rows["subject"])
    assert read_cohort(f"{tmp_path}/train,{tmp_path}/test").rows["subject"].nunique() == 8
    save(tmp_path / "new/Mild/1.png", stack(99)[0])
    stranger = with_known_ids(train, read_cohort(str(tmp_path / "new")))
    assert not stranger.rows["subject"].isin(train.rows["subject"]).any()


def test_a_persons_own_folder_keeps_unlike_pictures_together(tmp_path, stack):
    write_folders(tmp_path, stack, "{label}/p{person}/{place}.png")
    save(tmp_path / "Mild/p1/far.png", stack(99)[0])
    cohort = read_cohort(str(tmp_path))
    assert cohort.classes == ("NonDemented", "Mild")
    assert sorted(cohort.rows["subject"].value_counts()) == [6] * 7 + [7]


@pytest.mark.parametrize("name", ["{part}_x/{label}/{code}.png", "{label}/{place}/{code}.png"])
def test_the_class_is_found_among_other_folders(tmp_path, stack, name):
    write_folders(tmp_path, stack, name)
    assert read_cohort(str(tmp_path)).classes == ("NonDemented", "Mild")


def test_real_people_and_their_altered_copies_are_recovered(tmp_path, real_data):
    table = pd.read_csv(real_data / "dementia_slices/cohort.csv").query("slice < 83")
    table = table[table["subject"].isin(table["subject"].unique()[::10])]
    changes = [
        ImageOps.mirror,
        ImageOps.flip,
        lambda one: one.rotate(12, Image.BILINEAR),
        lambda one: ImageOps.mirror(one).rotate(-5, Image.BILINEAR, translate=(4, -3)),
        lambda one: one.resize((400, 400)).convert("RGB").point(lambda level: 0.7 * level),
    ]
    truth = {}
    for n, row in enumerate(table.itertuples()):
        one = Image.open(real_data / "dementia_slices" / row.image)
        truth[save(tmp_path / row.label / f"{n}.png", one)] = row.subject
        if n % 2:
            truth[save(tmp_path / row.label / f"{n}.jpg", changes[n % 5](one))] = row.subject
    cohort = read_cohort(str(tmp_path))
    assert adjusted_rand_score(cohort.rows["image"].map(truth), cohort.rows["subject"]) == 1
    assert "into 20 people" in verdict(cohort)


def test_real_strangers_stay_apart_in_a_small_folder(real_data):
    table = pd.read_csv(real_data / "dementia_slices/cohort.csv").query("80 <= slice < 86")
    table = table.groupby("label").head(60).query("label in ('NonDemented', 'MildDemented')")
    person, doubts = grouped(Image.open(real_data / "dementia_slices" / f) for f in table["image"])
    assert adjusted_rand_score(table["subject"], person) == 1
    assert not doubts


def test_the_search_by_cells_misses_no_chain(stack, monkeypatch):
    monkeypatch.setattr(likeness, "EXACT", 100)
    monkeypatch.setattr(likeness, "CELL", 20)
    person, doubts = grouped(one for seed in range(100) for one in stack(seed))
    assert adjusted_rand_score(np.arange(600) // 6, person) == 1
    assert not doubts


def test_unrelated_pictures_stay_apart_and_copies_earn_no_confidence(tmp_path, stack):
    pictures = [stack(seed, 1)[0] for seed in range(30)]
    pictures += list(np.random.default_rng(0).integers(256, size=(10, 50, 70), dtype=np.uint8))
    for n, one in enumerate(pictures):
        save(tmp_path / "AB"[n % 2] / f"{n}.png", one)
        save(tmp_path / "AB"[n % 2] / f"{n}_copy.png", one[:, ::-1])
    cohort = read_cohort(str(tmp_path))
    assert (cohort.rows["subject"].value_counts() == 2).all()
    assert "could not be recovered with confidence: 100% of the pictures" in verdict(cohort)


def test_strangers_who_look_alike_are_a_doubt_and_not_one_person(stack):
    common = stack(99, 1)[0]
    person, doubts = grouped(0.55 * common + 0.45 * one for n in range(8) for one in stack(n))
    assert len(set(person)) >= 8
    assert any("resemble one another" in doubt for doubt in doubts)


def test_bad_folders_and_files(tmp_path, stack, monkeypatch):
    save(tmp_path / "loose.png", stack(0)[0])
    with pytest.raises(InputError, match="nor a folder of class folders"):
        read_cohort(str(tmp_path))
    write_folders(tmp_path, stack)
    (tmp_path / "train/Mild/broken.jpg").write_text("not a picture")
    cohort = read_cohort(str(tmp_path))
    assert cohort.rows["subject"].nunique() == 9
    assert cohort.rows.loc[cohort.labels < 0, "image"].tolist() == [str(tmp_path / "loose.png")]
    monkeypatch.setattr(people, "MAX_PICTURES", 10)
    with pytest.raises(InputError, match="at most 10"):
        read_cohort(str(tmp_path))
