"""The wheel, used from outside the checkout and without PyTorch."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import samples

ROOT = Path(__file__).parents[2]
FOLDERS = ("configs", "flax_models", "input_pipeline", "tools", "train")

# Hides PyTorch, and fails on any use of the network.
DEMO = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
def offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        sys.exit(f"{event} {arguments}")
sys.addaudithook(offline)
from pragmax.tools import cli
print(cli.__file__)
sys.exit(cli.main())
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    skipped = shutil.ignore_patterns("__pycache__")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=skipped)
    for path in (
        *ROOT.glob("*.py"),
        *(ROOT / n for n in ("pyproject.toml", "README.md", "py.typed")),
    ):
        shutil.copy(path, folder / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_data_file(installed):
    assert (installed / "site/pragmax/py.typed").exists()
    for name in FOLDERS:
        assert files(installed / "site/pragmax" / name) == files(installed / "source" / name)


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel(installed, tiny, tmp_path):
    environment = os.environ | {
        "PYTHONPATH": str(installed / "site"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [sys.executable, "-c", DEMO, "demo", "--init", tiny, "--out", "demo"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith(str(installed / "site"))
    for shown in ("synthetic and model-labelled", "prove nothing", "⟦", "PyTorch is not installed"):
        assert shown in run.stdout
    assert len(samples.read_csv(tmp_path / "demo/predictions.csv")) == 18
    assert (tmp_path / "demo/exported/README.md").exists()
