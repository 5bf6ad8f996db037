"""Other tools, doing the same jobs. Each has an environment of its own, built on first use."""

import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parent.parent / ".peers"
# The arguments of each `pip install`, in turn. PyRadiomics needs a C compiler.
INSTALLS = {
    "ants": ["antspyx==0.6.3"],
    "librosa": ["librosa==1.1.0"],
    "monai": ["torch==2.13.0 monai==1.6.2"],  # it does not import under PyTorch 2.16
    "neurocombat": ["neuroCombat==0.2.12 numpy pandas"],
    "pyradiomics": [
        "numpy<2 setuptools<80 wheel versioneer SimpleITK PyWavelets pykwalify six",
        "--no-build-isolation pyradiomics==3.0.1",
    ],
    "torch": ["torch==2.16.0 numpy"],
}
# These two have no build for our Python.
PYTHONS = {"ants": "python3.11", "pyradiomics": "python3.11"}
# What neurojax asks of glibc's allocator for large steps. PyTorch gains from it too.
SAME_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def interpreter(environment: str) -> Path:
    """A peer's Python, or for "" our own."""
    if not environment:
        return Path(sys.executable)
    folder = HOME / environment
    if not (folder / "installed").exists():
        print(f"Installing {folder}", flush=True)
        subprocess.check_call([PYTHONS.get(environment, sys.executable), "-m", "venv", folder])
        for arguments in INSTALLS[environment]:
            pip = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
            subprocess.check_call([*pip, *arguments.split()])
        (folder / "installed").touch()
    return folder / "bin/python"
