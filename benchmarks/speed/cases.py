"""Every feature, at a usual size and at ten times that. `data` is the folder of real cohorts."""

from peers import SAME_ALLOCATOR

from speed.harness import Case, Peer, job

COLD = ("command cold", "python cold")
# The deep grey matter and ventricles, then the cortex, in Neuromorphometrics' numbers.
DEEP = [47, 48, 31, 32, 36, 37, 57, 58, 59, 60]
ABSENT = {110, 111, 126, 127, 130, 131, 158, 159, 188, 189}
CORTEX = [number for number in range(100, 208) if number not in ABSENT]
# A short study: each of 3 fits takes 20 steps. The networks, baselines and report are the usual.
SHORT = {"split.folds": 2, "split.inner": 1, "train.steps": 20}
ALIGNED = {"data.aligned": True}
MODALITIES = ALIGNED | {
    "data.modalities.fluid": "csf_*",
    "data.modalities.clinical": "memory,education,smoking",
}
SCANS = "scan_cohort", {"voxel_mm": 5.0}
MIXED = "multimodal_cohort", {"modalities": "image,genetic,fluid,clinical", "voxel_mm": 9.0}
VOICES = "multimodal_cohort", {"modalities": "speech", "disease": "parkinson", "missing": 0.0}
STUDIES = {  # usual people, the cohort's writer and its settings, and changes to the config
    "cdaa": (60, SCANS, ALIGNED),
    "snp": (300, ("visit_cohort", {}), {}),
    "detector": (12, ("labelled_cohort", {"voxel_mm": 3.0}), ALIGNED),
    "radiomics": (60, SCANS, ALIGNED),
    "region_vote": (60, SCANS, ALIGNED),
    "screener": (60, SCANS, ALIGNED),
    "slice_cnn": (60, SCANS, ALIGNED),
    "speech": (60, VOICES, {}),
    "fusion": (300, MIXED, MODALITIES),
    "graph": (300, MIXED, MODALITIES),
}


def written(writer, **settings):
    return job(f"speed.inputs:{writer}", **settings)


def ours(function, **arguments):
    return job(f"speed.calls:{function}", **arguments)


def plain(name, function):
    return (Peer(name, "", job(f"peers.plain:{function}")),)


def tables():
    for rows in (12_000, 120_000):
        inputs, size = written("table", rows=rows, columns=150), f"{rows:,} rows × 150"
        call = ours("read_table", table="inputs/cohort.csv", features="m_*")
        command = "check --config=cdaa --config.data.table=inputs/cohort.csv"
        command += " --config.data.features=m_*"
        yield "check", Case(size, inputs, call, command, plain("pandas", "read_table"))
        yield "table_leaks", Case(size, inputs, ours("table_leaks"))
    for rows, features, prior in [
        (360, 3_000, "parametric"),
        (360, 30_000, "parametric"),
        (360, 600, "nonparametric"),
    ]:
        peer = Peer("neuroCombat", "neurocombat", job("peers.neurocombat:combat", prior=prior))
        inputs, size = written("sites", rows=rows, features=features), f"{rows} × {features:,}"
        call = ours("combat", prior=prior)
        yield "combat", Case(f"{size}, {prior}", inputs, call, peers=(peer,), tolerance=1e-4)
    for people in (700, 7_000):
        size, inputs = f"{people:,} people", written("scores", people=people)
        peers = plain("SciPy", "interval")
        yield "interval", Case(size, inputs, ours("interval"), peers=peers, tolerance=0.01)
        yield "evidence", Case(size, None, ours("evidence", people=people))
    for points in (3_000, 30_000):
        inputs = written("sections", points=points)
        yield "report", Case(f"{points:,} points", inputs, ours("report"), "report inputs/study")


def signals():
    for scale in (1, 10):
        inputs, peers = written("noise_scans", count=scale), plain("nibabel", "read_scans")
        size, call = f"{scale} of 208 × 240 × 160", ours("read_scans")
        yield "read_scan", Case(size, inputs, call, peers=peers, tolerance=1e-6)

        call = ours("scan_leaks", count=700 * scale)
        yield "scan_leaks", Case(f"{700 * scale:,} scans", None, call)

        size, inputs = f"{70 * scale} slices", written("slices", count=70 * scale)
        peers = (Peer("scikit-image", "", job("peers.skimage_slices:measure")),)
        call = ours("slice_features")
        yield "slice_features", Case(size, inputs, call, peers=peers, tolerance=1e-4)

        size, inputs = f"24 of {11 * scale} s", written("recordings", count=24, seconds=11 * scale)
        ways = (job("peers.librosa:log_mel", way=way) for way in ("threads", "batch"))
        peers = tuple(Peer("librosa", "librosa", way) for way in ways)
        yield "log_mel", Case(size, inputs, ours("log_mel"), peers=peers, tolerance=1e-4)


def heads(data):
    ants = tuple(
        Peer(name, "ants", job("peers.ants:preprocess", tuned=tuned), calls=1)
        for name, tuned in (("ANTs", False), ("ANTs, tuned", True))
    )
    call, command = ours("preprocess"), "preprocess inputs/scans --out=out"
    for size, count, peers, slow in [
        ("1 head, 1 mm", 0, ants, ("python cold",)),
        ("1 head, 2 mm", 1, (), COLD),
        ("10 heads, 2 mm", 10, ants, ("python cold",)),
    ]:
        inputs = written("heads", data=data, count=count)
        yield "preprocess", Case(size, inputs, call, command, peers, slow=slow)
    for size, folder, slow in [
        ("1 head, 1 mm", "inputs/fine", ("python cold",)),
        ("1 head, 2 mm", "inputs/heads1", COLD),
        ("10 heads, 2 mm", "inputs/heads10", COLD),
    ]:
        inputs, call = written("raw_scan_model", data=data), ours("predict", given=folder)
        command = f"predict inputs/model {folder} --out=out.csv"
        yield "predict", Case(size, inputs, call, command, slow=slow)
    for regions, options, slow in [
        (DEEP, {}, ()),
        (DEEP + CORTEX[:90], {}, COLD),
        (DEEP, {"wavelet": "coif1"}, COLD),
    ]:
        size = f"{len(regions)} regions" + ", wavelets" * bool(options)
        call = ours("radiomics", regions=regions, **options)
        peer = job("peers.pyradiomics:extract", regions=regions, **options)
        peers = (Peer("PyRadiomics", "pyradiomics", peer, calls=1),)
        command = "features inputs/head.nii.gz --mask=inputs/labels.nii.gz --out=out.csv"
        command += f" --regions={','.join(map(str, regions))}" + " --wavelet" * bool(options)
        inputs = written("labelled_head", data=data)
        yield "features", Case(size, inputs, call, command, peers, 1e-3, slow)
    for count, slow in ((640, ()), (6_400, COLD + ("python warm",))):
        inputs = written("pictures", data=data, count=count)
        call = ours("read_table", table="inputs/images")
        command = "check --config=screener --config.data.table=inputs/images"
        yield "people", Case(f"{count:,} pictures", inputs, call, command, slow=slow)


def forecasts():
    inputs = written("forecast_model", sizes=[200, 2_000])
    for people, slow in ((200, ("python cold",)), (2_000, COLD)):
        table = f"inputs/visits{people}.csv"
        call = ours("predict", given=table, horizon=2.0)
        command = f"predict inputs/model {table} --horizon=2 --out=out.csv"
        yield "forecast", Case(f"{people:,} people", inputs, call, command, slow=slow)


def steps():
    def torch(name, function, **arguments):
        environment = "monai" if "monai" in function else "torch"
        return Peer(name, environment, job(function, **arguments), SAME_ALLOCATOR, calls=2)

    for batch, count in ((4, 20), (40, 2)):
        size = {"shape": [48, 80, 64], "batch": batch, "steps": count}
        peers = (torch("MONAI", "peers.monai:train", setting="channels_last", **size),)
        call = job("speed.steps:cdaa", **size)
        yield "cdaa_steps", Case(f"{count} steps of {batch}", None, call, peers=peers)
    for name, recipe, sizes in [
        ("snp_steps", "snp", ((64, 200), (640, 20))),
        ("snp_paper_steps", "snp:paper", ((64, 100), (640, 10))),
    ]:
        for batch, count in sizes:
            size, function = {"batch": batch, "steps": count}, "peers.torch_forecaster:train"
            peers = tuple(torch("PyTorch", function, threads=n, **size) for n in (1, 0))
            call = job("speed.steps:forecaster", recipe=recipe, **size)
            inputs = written("forecaster", recipe=recipe)
            yield name, Case(f"{count} steps of {batch}", inputs, call, peers=peers)
    for batch, count in ((32, 20), (320, 2)):
        size, function = {"batch": batch, "steps": count}, "peers.torch_shufflenet:train"
        peers = (
            torch("PyTorch", function, bfloat16=False, **size),
            torch("PyTorch, bfloat16", function, bfloat16=True, **size),
        )
        call = job("speed.steps:shufflenet", **size)
        yield "shufflenet_steps", Case(f"{count} steps of {batch}", None, call, peers=peers)
    for rows in (32, 320):
        yield "objectives", Case(f"{rows} rows", None, job("speed.steps:objectives", rows=rows))


def studies():
    for recipe, (usual, (writer, settings), changes) in STUDIES.items():
        changes = SHORT | changes | {"data.table": "inputs/cohort/cohort.csv"}
        flags = " ".join(f"--config.{key}={value}" for key, value in changes.items())
        call = ours("study", recipe=recipe, changes=changes)
        command = f"--config={recipe} --workdir=out {flags}"
        for people, slow in ((usual, ("python cold",)), (10 * usual, (*COLD, "python warm"))):
            inputs = written(writer, people=people, **settings)
            yield recipe, Case(f"{people:,} people", inputs, call, command, slow=slow)


def features(data):
    """Each feature's cases, smallest first. Without `data`, those on real heads are left out."""
    found = {}
    for group in (
        tables(),
        signals(),
        heads(data) if data else (),
        forecasts(),
        steps(),
        studies(),
    ):
        for name, case in group:
            found.setdefault(name, []).append(case)
    return found
