"""The command line: flags in, one call out. Imports wait for their command, to keep help quick."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from neurojax.errors import InputError
from neurojax.study.plugins import shipped
from neurojax.training.process import tune_process

CHANGE = "--config."
HOST_FLAGS = ("coordinator", "processes", "process")
CONFIG_HELP = "a recipe's name or path, with an optional :variant such as :smoke"
SCANS_HELP = "files, DICOM folders or BIDS roots"


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a user's mistake."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        words, changes = _take_changes(words)
        arguments = vars(_parser().parse_args(words))
        command = arguments.pop("command")
        if "config" in arguments:
            from neurojax.study.configs import load_config

            arguments |= {"recipe": arguments["config"]} if command == "sweep" else {}
            arguments["config"] = load_config(arguments["config"], changes)
        elif changes or not command:
            raise InputError("Name a recipe with --config, such as --config=cdaa. See --help.")
        config = arguments.get("config")
        tune_process(large_steps=config is None or config.data.channels != "none")
        _join_hosts(command, arguments)
        if command:
            return getattr(import_module(f"neurojax.commands.{command}"), command)(**arguments)
        from neurojax.study.run import run_study

        run_study(**arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(
            f"Error: {error}. Check the path, its permissions and the free space.", file=sys.stderr
        )
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return 130
    return 0


def _join_hosts(command: str | None, arguments: dict[str, Any]) -> None:
    """Take the flags for several hosts out of the arguments, and act on them."""
    flags = {name: arguments.pop(name) for name in HOST_FLAGS if name in arguments}
    if not flags:
        return
    if command or "coordinator" not in flags:
        raise InputError("Several processes share one study. Give --coordinator and no command.")
    from neurojax.training.hosts import join

    slurm = {"processes": "SLURM_NTASKS", "process": "SLURM_PROCID"}
    flags = {name: int(os.environ.get(variable, -1)) for name, variable in slurm.items()} | flags
    join(**flags)


def _take_changes(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Separate --config.KEY=VALUE from the rest. A bare --config.KEY is a switch."""
    rest, changes = [], {}
    while words:
        word, *words = words
        if not word.startswith(CHANGE):
            rest.append(word)
            continue
        key, equals, value = word.removeprefix(CHANGE).partition("=")
        if not equals:
            value = words.pop(0) if words and not words[0].startswith("--") else "True"
        changes[key] = value
    return rest, changes


def _parser() -> argparse.ArgumentParser:
    configs = ", ".join(shipped("configs"))
    parser = argparse.ArgumentParser(
        "neurojax",
        description="With --config and no command, run or resume a study.",
        epilog=f"Change a setting with {CHANGE}KEY=VALUE. Configs: {configs}.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--config", help=CONFIG_HELP)
    parser.add_argument("--workdir", help="where to write; by default runs/<method>-<hash>")
    add: Callable[..., Any] = parser.add_argument_group("one study on several hosts").add_argument
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    add("--processes", type=int, metavar="N", help="how many there are; by default Slurm's tasks")
    add("--process", type=int, metavar="I", help="which this is, from 0; by default Slurm's rank")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> Callable[..., Any]:
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        ).add_argument

    add = command("check", "read a cohort and list every problem, training nothing")
    add("--config", required=True, help=CONFIG_HELP)

    add = command("prepare", "register a study's scans and build its shards ahead of time")
    add("--config", required=True, help=CONFIG_HELP)
    add("--beam", nargs="?", const="", metavar="OPTIONS", help="run on Apache Beam: --beam='...'")

    add = command("predict", "apply a saved model to new scans or a table")
    add("model", type=Path, metavar="WORKDIR", help="a study's workdir, or a model folder")
    add("inputs", nargs="+", metavar="INPUT", help="scans, or a table")
    add("--out", type=Path, required=True, help="F.csv; each input's own files go in F/")
    add(
        "--horizon", type=float, metavar="YEARS", help="for a forecast: how far past the last visit"
    )
    add("--images", help="for a table: the folder of its scans, as data.images")
    add("--join", help="for a table: further tables, as data.join")
    add("--columns", help="for a table: other names for its columns, such as subject=ID,image=T1")
    add("--site", help="the site of scans given as files, for a model that harmonises sites")

    add = command("preprocess", "register raw scans, with masks, atlas labels and quality control")
    add("scans", nargs="+", metavar="SCAN", help=SCANS_HELP)
    add("--out", type=Path, required=True, help="the folder to write")
    add("--atlas", help="an atlas's name or file, or none; by default Neuromorphometrics")
    add("--pet", help="each scan's PET or SPECT; {folder} and {name} stand for the scan's")

    _feature_flags(command("features", "measure radiomic features in each region of each scan"))

    add = command("tadpole", "score a TADPOLE submission against the visits that followed")
    add("submission", type=Path)
    add("truth", type=Path)

    add = command("sweep", "run seeds and variants of one config, and compare them")
    add("--config", required=True, help=CONFIG_HELP)
    add("--variants", type=_list_of(str), help="the recipe's variants or sweeps, such as ablations")
    add("--vary", action="append", metavar="KEY=A,B", help="values to try; repeat it for a grid")
    add("--seeds", type=_list_of(int), help="such as 10,20,30; by default the config's")
    add("--part", metavar="I/N", help="run one share of the studies, in a job array")
    add("--jobs", type=int, help="studies at once; by default one a CPU core, within limits")
    add("--reports", action="store_true", help="also give each study a final model and a report")
    add("--workdir", type=Path, help="where to write; by default runs/<method>-sweep-<hash>")

    add = command("report", "draw a study's report again, or compare several on shared folds")
    add("workdirs", nargs="+", type=Path, metavar="WORKDIR", help="studies, or a sweep's folder")
    add("--out", type=Path, help="the folder for a comparison; by default the one that holds all")
    return parser


def _feature_flags(add: Callable[..., Any]) -> None:
    add("scans", nargs="+", metavar="SCAN", help=SCANS_HELP)
    add("--out", type=Path, required=True, help="the CSV to write")
    add("--mask", help="a mask or label map; {name} and {folder} stand for each scan's")
    add("--atlas", help="register this atlas to each scan; the default without --mask")
    add("--regions", type=_list_of(int), help="only these label numbers, such as 47,48")
    add("--bins", type=int, help="grey levels in each region; by default 32")
    add("--bin-width", type=float, help="a fixed bin width instead, for units such as SUVR")
    add("--families", type=_list_of(str), help="such as shape,firstorder,glcm; by default seven")
    add("--dimensions", choices=["3D", "2.5D", "2D"], help="volume, slices pooled or averaged")
    add("--axis", type=int, choices=[0, 1, 2], help="sagittal, coronal or axial (default) slices")
    add("--merge-directions", action="store_true", help="pool the directions' matrices")
    add("--distances", type=_list_of(int), help="neighbour distances in voxels, such as 1,3,5")
    add("--wavelet", nargs="?", const="coif1", help="add a wavelet's bands; by default coif1")
    add("--log-sigmas-mm", type=_list_of(float), help="add Laplacian-of-Gaussian images")
    add("--resample-mm", type=float, help="resample to this voxel size first")
    add("--intensity-range", type=_list_of(float), help="LOW,HIGH: leave out voxels outside it")
    add("--outlier-sigmas", type=float, help="leave out voxels this far from their region's mean")
    add("--like-pyradiomics", action="store_true", help="use its conventions, not IBSI's")


def _list_of(kind: type) -> Callable[[str], tuple]:
    def comma_separated(text: str) -> tuple:
        return tuple(kind(item.strip()) for item in text.split(","))

    return comma_separated
