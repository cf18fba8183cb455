import subprocess
import sys
import zipfile
from email import message_from_bytes
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.stories import EXAMPLES

PROJECT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=PROJECT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_runs_its_main_job_away_from_the_checkout_without_extras(unpacked):
    script = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["torch", "sentence_transformers", "openai", "fastapi", "ray"]))
        import storykin.cli
        assert storykin.cli.__file__.startswith({str(unpacked)!r})
        storykin.cli.app(["compare", {str(EXAMPLES / "triplets.jsonl")!r}, "--device", "cpu"])
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=unpacked, text=True)
    assert output.count('"decided_by": "embedding"') == 6


def test_the_base_install_has_no_torch(unpacked):
    metadata = message_from_bytes(next(unpacked.glob("*.dist-info/METADATA")).read_bytes())
    base = [need for need in metadata.get_all("Requires-Dist") if "extra ==" not in need]
    assert any(need.startswith("onnxruntime") for need in base)
    assert not [need for need in base if need.startswith(("torch", "sentence-transformers", "peft"))]


@pytest.mark.parametrize("preset", ["small", "large"])
def test_shipped_weights_stay_small(unpacked, preset):
    assert (unpacked / "storykin" / "presets" / preset / "weights.safetensors").stat().st_size <= 25_000_000


def test_the_base_install_cannot_take_a_tokenizers_that_the_tests_never_see(unpacked):
    metadata = message_from_bytes(next(unpacked.glob("*.dist-info/METADATA")).read_bytes())
    [need] = [Requirement(need) for need in metadata.get_all("Requires-Dist") if need.startswith("tokenizers")]
    assert version("tokenizers") in need.specifier
    assert "1.0" not in need.specifier
