"""Regenerate every published figure. All of it takes some hours on two cores.

    python benchmarks/figures.py DATA [PAGE ...]

DATA is the folder of real cohorts. For each page of docs/, the commands' output is saved as
runs/figures/PAGE.txt, beside the workdirs that hold the rest. Finished studies are not run again.
"""

import shlex
import subprocess
import sys
from pathlib import Path

OUT = Path("runs/figures")
SEEDS = (10, 20, 30)
OASIS = "data.table=DATA/oasis1_slab/cohort.csv data.aligned"
PAQUID = "data.table=DATA/paquid/cohort.csv data.features=MMSE,BVRT,IST,HIER,CESD,CEP"
IXI = "data.table=DATA/ixi_heads/cohort.csv"
PPMI = "split.inner=1 data.table=OUT/ppmi/Participant_Status.csv data.images=OUT/ppmi/PPMI"
FUSED = {
    "csf": "data.table=DATA/csf_apoe/cohort.csv data.modalities.fluid=csf_* "
    "data.modalities.genetic=APOE data.modalities.clinical=age_scaled,sex",
    "oasis": f"{OASIS} data.where=age>=60 data.join=DATA/oasis1_slab/oasis_cross-sectional.csv "
    "data.modalities.clinical=Educ,eTIV,nWBV",
    "simulated": "simulate.seed={seed}",
}


def study(name, recipe, changes="", seed=10):
    flags = " ".join(f"--config.{change}" for change in f"{changes} seed={seed}".split())
    return f"launch.py --config={recipe} {flags} --workdir=OUT/{name}"


def sweep(name, recipe, changes, variants):
    flags = " ".join(f"--config.{change}" for change in f"{changes} split.inner=1".split())
    grid = f"--variants={variants} --seeds=10,20,30"
    return f"launch.py sweep --config={recipe} {flags} {grid} --workdir=OUT/{name}"


PAGES = {
    "benchmarks": ["benchmarks/everything.py --data=DATA", "benchmarks/stacking.py"],
    "scaling": [
        "-m pytest -qs tests/training/test_hosts.py",
        "benchmarks/scaling.py --out=OUT",
        "benchmarks/streaming.py",
    ],
    "cdaa": [
        "benchmarks/accuracy/cdaa.py DATA OUT/cdaa",
        sweep("cdaa_ablations", "cdaa", OASIS, "ablations,terms"),
        "benchmarks/accelerator.py",
        "benchmarks/race.py DATA/oasis1_slab/cohort.csv",
    ],
    "forecasting": [
        "benchmarks/accuracy/forecasting.py DATA/paquid/cohort.csv --out=OUT/snp",
        sweep("snp_ablations", "snp", PAQUID, "ablations,flow_steps,width,depth"),
    ],
    "evidence": ["benchmarks/accuracy/evidence.py"],
    "harmonisation": [
        "benchmarks/accuracy/harmonisation.py sites DATA/fcon1000/fcon1000.csv",
        "benchmarks/accuracy/harmonisation.py histogram DATA/oasis1_slab/cohort.csv",
    ],
    "simulation": [
        f"benchmarks/accuracy/simulation.py --disease={name}" for name in ("alzheimer", "parkinson")
    ],
    "preprocessing": [
        "benchmarks/accuracy/preprocessing.py DATA",
        "benchmarks/accuracy/preprocessing_stress.py DATA",
        "benchmarks/agreement.py ants DATA",
        study("ixi", "cdaa", f"{IXI} data.columns.label=sex split.inner=1"),
        "benchmarks/accuracy/ppmi_cohort.py OUT/ppmi 60",
        study("ppmi_both", "cdaa", PPMI),
        study("ppmi_pet", "cdaa", f"{PPMI} data.channels=pet"),
    ],
    "radiomics": [
        "-m pytest -q tests/features/test_radiomics_reference.py",
        "benchmarks/agreement.py radiomics DATA",
    ],
    "detection": [
        study("detector", "detector", f"{IXI} data.where=subject!=IXI256-HH-1723|IXI438-HH-2155")
    ],
    "regions": [
        study("radiomics_oasis", "radiomics", f"{OASIS} baselines=demographics,volumetry,linear"),
        study("radiomics", "radiomics", "split.inner=1 baselines=volumetry"),
        study("region_vote", "region_vote", "split.inner=1 baselines=pnn"),
        "benchmarks/accuracy/regions.py OUT/detector",
    ],
    "slices": [
        "benchmarks/accuracy/slices.py people DATA/dementia_slices",
        "benchmarks/accuracy/slices.py accuracy DATA/dementia_slices screener 10 20 30",
        "benchmarks/accuracy/slices.py accuracy DATA/dementia_slices slice_cnn 10 20 30",
        study("screener", "screener", "data.table=DATA/dementia_slices/images"),
    ],
    "fusion": [
        *(
            study(f"{recipe}_{name}_{seed}", recipe, changes.format(seed=seed), seed)
            for name, changes in FUSED.items()
            for seed in SEEDS
            for recipe in ("fusion", "graph")
        ),
        study("speech", "speech", "data.table=DATA/pd_voice/cohort.csv"),
        "benchmarks/graph.py",
    ],
}


def regenerate(page, data):
    """The commands that failed."""
    failed = []
    with (OUT / f"{page}.txt").open("w", buffering=1) as log:
        for command in PAGES[page]:
            words = [w.replace("OUT", str(OUT)).replace("DATA", data) for w in command.split()]
            for file in (sys.stdout, log):
                print(f"$ python {shlex.join(words)}", file=file, flush=True)
            failed += [command] * bool(subprocess.call([sys.executable, *words], stdout=log))
    return failed


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir() or set(sys.argv[2:]) - set(PAGES):
        sys.exit(f"{__doc__}\nThe pages are {', '.join(PAGES)}.")
    OUT.mkdir(parents=True, exist_ok=True)
    failed = [each for page in sys.argv[2:] or PAGES for each in regenerate(page, sys.argv[1])]
    sys.exit("\n".join(["These failed:", *failed]) if failed else 0)
