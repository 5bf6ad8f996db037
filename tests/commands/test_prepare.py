import sys

import numpy as np
import pytest

from neurojax.cli import main
from neurojax.cohort import images
from neurojax.errors import InputError
from neurojax.io.beam import on_beam
from neurojax.io.scans import write_scan
from neurojax.study.configs import load_config
from neurojax.study.inputs import read_cohorts, scan_recipe, with_images
from neurojax.tasks import classify

BAD = {3: "blank", 17: "truncated", 18: "another kind", 30: "outside"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def changes(tmp_path):
    """Three shards' worth of scans: four are bad, one has a NaN and one is flipped."""
    rng, lines = np.random.default_rng(0), ["subject,image,label"]
    for row in range(40):
        data, affine = 1 + rng.random((9, 7, 1 if row == 18 else 5)), np.diag([4.0, 4, 4, 1])
        data *= row != 3
        data[0, 0, 0] = np.nan if row == 8 else 0
        affine[0] = {9: [-4, 0, 0, 32], 30: [4, 0, 0, 900]}.get(row, affine[0])
        write_scan(file := tmp_path / f"{row}.nii.gz", data, affine)
        if row == 17:
            file.write_bytes(file.read_bytes()[:-200])
        lines.append(f"s{row:02},{file.name},{['CN', 'AD'][row % 2]}")
    (tmp_path / "cohort.csv").write_text("\n".join(lines))
    return {"data.table": str(tmp_path / "cohort.csv"), "data.aligned": "True"}


def test_beam_and_the_local_path_give_the_same_records(changes, tmp_path, monkeypatch, capsys):
    config, found = load_config("cdaa", changes), []
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    for cache, beam in (tmp_path / "local", []), (tmp_path / "beam", ["--beam"]):
        monkeypatch.setenv("NEUROJAX_CACHE", str(cache))
        assert main(["prepare", "--config=cdaa", *flags, *beam]) == 0
        out, err = capsys.readouterr()
        assert "36 of 40 rows" in out and ("Reading scans on Beam" in err) == bool(beam)
        with monkeypatch.context() as patch:
            patch.delattr(images, "load_volume")  # a study reads no scan again
            cohort, _ = read_cohorts(config, classify)
            cohort = with_images(cohort, scan_recipe(cohort, config))
        files = {p.relative_to(cache): p.read_bytes() for p in cache.glob("scans/**/*-of-*")}
        found.append((cohort.images.read(cohort.rows).tobytes(), cohort.problems, files))
        left_out = [each for each in cohort.problems if each.severity == "excluded"]
        for problem, (row, reason) in zip(left_out, BAD.items(), strict=True):
            assert problem.file.endswith(f"/{row}.nii.gz") and reason in problem.message
            assert str(problem) in err
    assert found[0] == found[1] and len(files) == 3


def test_beam_keeps_order_and_passes_on_a_users_error(monkeypatch):
    def work(number):
        if number < 0:
            raise InputError("Give 0 or more.")
        return 2 * number

    monkeypatch.setattr("neurojax.io.beam.MOST_BUNDLES", 12)
    assert on_beam()(work, range(35), "Doubling") == list(range(0, 70, 2))
    with pytest.raises(InputError, match="^Give 0 or more.$"):
        on_beam()(work, [1, -1], "Doubling")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--runner=DirectRunner", "Give one of FnApiRunner"),
        ("--runner=FlinkRunner", "needs --flink_job_server_jar"),
        ("--runner=PrismRunner", "needs --prism_location"),
        ("--direct_num_workers=many", "cannot be read"),
        ("--runner='FnApi", "cannot be read"),
    ],
)
def test_options_that_are_wrong_or_would_download_a_runner_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        on_beam(flags)


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    assert main(["prepare", "--config=cdaa:smoke", "--beam"]) == 2
    assert "[beam]" in capsys.readouterr().err


def test_a_missing_scan_is_listed_and_counted(changes, tmp_path, capsys):
    (tmp_path / "5.nii.gz").unlink()
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    assert main(["prepare", "--config=cdaa", *flags]) == 0
    out, err = capsys.readouterr()
    assert "35 of 40 rows" in out and "/5.nii.gz is missing" in err
