import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

import alloop

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_that_the_package_reads(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = set(zipfile.ZipFile(wheel).namelist())
    needed = [*ROOT.glob("alloop/**/*"), *ROOT.glob("recipes/*")]
    needed = [
        path.relative_to(ROOT).as_posix() for path in needed if path.is_file() and path.suffix != ".pyc"
    ]
    assert {"alloop/" + name.removeprefix("alloop/") for name in needed} <= names
    assert {"alloop/py.typed", f"alloop-{alloop.__version__}.dist-info/licenses/LICENSE"} <= names


def test_the_command_tells_its_version(cli):
    assert cli("--version") == (0, f"alloop {alloop.__version__}\n")
