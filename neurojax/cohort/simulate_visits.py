"""An invented cohort in ADNIMERGE's layout: CN, MCI and dementia, followed for up to ten years.

Each person has a disease stage that rises at their own rate. Scores are noisy, bounded curves of
it, volumes shrink with it, and the diagnosis is a noisy reading of it. Visits slip and are missed,
and the more impaired drop out sooner.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

MONTHS = np.array([0, 6, 12, 24, 36, 48, 60, 72, 84, 96, 108, 120])
# Each score's healthy value, final value, stage at half way, noise, step and ceiling.
SCORES = {
    "CDRSB": (-0.6, 18, 3.0, 0.5, 0.5, 18),
    "ADAS11": (4, 62, 3.2, 2.0, 1 / 3, 70),
    "ADAS13": (6, 75, 2.8, 2.6, 1 / 3, 85),
    "MMSE": (30, 4, 3.1, 1.0, 1, 30),
    "RAVLT_immediate": (52, 8, 1.0, 4.0, 1, 75),
    "FAQ": (-2, 30, 2.2, 1.4, 1, 30),
}
# Each volume's healthy mm³, its log change a stage, and its log spread between people and scans.
VOLUMES = {
    "Ventricles": (32_000, 0.18, 0.4, 0.02),
    "Hippocampus": (7_400, -0.10, 0.10, 0.02),
    "WholeBrain": (1_030_000, -0.025, 0.05, 0.01),
    "Entorhinal": (3_800, -0.12, 0.13, 0.06),
    "MidTemp": (20_300, -0.065, 0.09, 0.03),
}


def simulate_visits(people: int, seed: int = 0) -> pd.DataFrame:
    """One row a visit, in no order, as ADNIMERGE.csv has them."""
    rng = np.random.default_rng(seed)
    apoe4, age = rng.binomial(2, 0.27, people), rng.normal(73, 6.5, people).clip(55, 90).round(1)
    declines = rng.random(people) < expit(-0.3 + 0.9 * apoe4 + (age - 73) / 12)
    start = np.where(declines, rng.normal(0.9, 0.8, people), rng.normal(0.1, 0.5, people))
    rate = rng.lognormal(np.log(np.where(declines, 0.24, 0.025)), 0.5)

    years = MONTHS / 12 + rng.normal(0, 0.05, (people, len(MONTHS))).clip(-0.2, 0.2) * (MONTHS > 0)
    stages = start[:, None] + rate[:, None] * years
    stayed = np.logical_and.accumulate(rng.random(years.shape) > expit(stages / 2 - 2.6), axis=1)
    who, visit = np.nonzero((stayed & (rng.random(years.shape) > 0.08)) | (MONTHS == 0))
    years, stage, baseline = years[who, visit], stages[who, visit], visit == 0

    site, rid = rng.integers(2, 14, people)[who], who + 1
    entered = pd.Timestamp("2005-09-01") + pd.to_timedelta(rng.integers(0, 570, people), "D")
    diagnosis = np.digitize(stage + rng.normal(0, 0.13, len(who)), [0.55, 1.7])
    head = rng.lognormal(0, 0.09, people)[who]
    table = pd.DataFrame(
        {
            "RID": rid,
            "PTID": [f"{s:03d}_S_{r:04d}" for s, r in zip(site, rid, strict=True)],
            "VISCODE": [f"m{month:02d}" if month else "bl" for month in MONTHS[visit]],
            "SITE": site,
            "COLPROT": "ADNI1",
            "EXAMDATE": (entered[who] + pd.to_timedelta((years * 365.25).round(), "D")).date,
            "DX_bl": np.array(["CN", "LMCI", "AD"])[diagnosis[baseline]][who],
            "DX": np.array(["CN", "MCI", "Dementia"])[diagnosis],
            "AGE": age[who],
            "PTGENDER": rng.choice(["Female", "Male"], people)[who],
            "PTEDUCAT": rng.integers(8, 21, people)[who],
            "APOE4": apoe4[who],
            "Years_bl": years.round(4),
        }
    )
    for name, (healthy, final, middle, noise, step, ceiling) in SCORES.items():
        level = expit(1.35 * (stage + rng.normal(0, 0.25, people)[who] - middle))
        value = healthy + (final - healthy) * level + rng.normal(0, noise * (1 + 2 * level))
        table[name] = ((value / step).round() * step).clip(0, ceiling).round(2)
    for name, (healthy, change, between, within) in VOLUMES.items():
        own = rng.normal(0, between, people)[who] + rng.normal(0, within, len(who))
        table[name] = (healthy * head * np.exp(change * (stage + years / 10) + own)).round()
    table["ICV"] = (1_520_000 * head * rng.lognormal(0, 0.005, len(who))).round()

    blanks = [(["DX"], 0.05), ([*VOLUMES, "ICV"], 0.3), *(([name], 0.03) for name in SCORES)]
    for columns, share in blanks:
        table.loc[~baseline & (rng.random(len(who)) < share), columns] = np.nan
    return table.sample(frac=1, random_state=rng, ignore_index=True)
