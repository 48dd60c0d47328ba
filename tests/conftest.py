import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample frames are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def command():
    """Run `python -m MODULE ARGS...` as a user would."""

    def run(module, *args, ok=True):
        done = subprocess.run(
            [sys.executable, "-m", module, *map(str, args)],
            capture_output=True,
            text=True,
            cwd=ROOT,
        )
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def synthetic_file(tmp_path_factory):
    """512 rendered training frames."""
    from synth.render import Render

    path = tmp_path_factory.mktemp("synthetic") / "synthetic.h5"
    Render(n=512, out=path, seed=1).run()
    return path
