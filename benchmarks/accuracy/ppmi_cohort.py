"""Write a simulated Parkinson's cohort in PPMI's layout: raw T1 and DaT SPECT, each in its pose.

python benchmarks/accuracy/ppmi_cohort.py FOLDER [PEOPLE]
python launch.py --config=configs/cdaa.py --config.data.table=FOLDER/Participant_Status.csv \
    --config.data.images=FOLDER/PPMI
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from neurojax.cohort import phantom
from neurojax.cohort.simulate import DISEASES, SCANNERS, draw_visits
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import write_scan

SERIES = (  # description, modality, renderer, voxel size and shape
    ("MPRAGE_GRAPPA", "MR", phantom.render_t1, 2.0, (96, 112, 96)),
    ("Reconstructed_DaTSCAN", "NM", phantom.render_dat, 3.0, (72, 80, 64)),
)


def write_person(folder, person):
    rng = np.random.default_rng(person.session)
    brain = phantom.Brain(
        person.anatomy, person.brain_age, denervation=person.severity, asymmetry=person.asymmetry
    )
    size = rng.normal(1.1, 0.03, 3)  # the template is larger than most brains
    for number, (description, modality, render, mm, shape) in enumerate(SERIES):
        voxels = from_matvec(mm * np.eye(3), -mm * np.array(shape) / 2)
        turn = Rotation.from_euler("xyz", rng.uniform(-15, 15, 3), degrees=True).as_matrix()
        pose = from_matvec(size[:, None] * turn, phantom.BOX_CENTRE + rng.uniform(-10, 10, 3))
        data = render(brain, SCANNERS[person.site], phantom.Grid(shape, pose @ voxels), rng)
        image = 100_000 + 2 * person.Index + number
        series = folder / f"PPMI/{person.PATNO}/{description}/2012-03-1{number}_09_30_00.0/I{image}"
        name = f"PPMI_{person.PATNO}_{modality}_{description}_Br_S{image}_I{image}.nii.gz"
        origin = from_matvec(np.eye(3), rng.uniform(-100, 100, 3))  # each scanner has its own
        write_scan(series / name, np.ceil(data).astype(np.int16), origin @ voxels)


def main(folder, people=100, seed=10):
    visits = draw_visits(int(people), DISEASES["parkinson"], np.random.default_rng(seed))
    rows = visits.drop_duplicates("subject", ignore_index=True)
    rows = rows.assign(PATNO=3000 + rows.index)
    on_all_cores(lambda row: write_person(Path(folder), row), list(rows.itertuples()), "Simulating")
    status = {
        "PATNO": rows.PATNO,
        "COHORT": np.where(rows.patient, 1, 2),
        "COHORT_DEFINITION": np.where(rows.patient, "Parkinson's Disease", "Healthy Control"),
        "ENROLL_DATE": "03/2012",
        "ENROLL_STATUS": "Enrolled",
        "ENROLL_AGE": rows.age,
    }
    pd.DataFrame(status).to_csv(Path(folder) / "Participant_Status.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
