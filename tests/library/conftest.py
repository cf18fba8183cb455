import pytest

from storykin import Library
from storykin.outputs import write_jsonl
from tests.library.fakes import fake_model
from tests.llm_server import llm_server

__all__ = ["llm_server"]


@pytest.fixture
def model():
    return fake_model()


@pytest.fixture
def library(tmp_path, model):
    return Library(tmp_path / "library", model)


@pytest.fixture
def file(tmp_path):
    """Write rows to a JSON Lines file, and give its path."""

    def write(name, rows):
        write_jsonl(tmp_path / name, ({"text": row} if isinstance(row, str) else row for row in rows))
        return tmp_path / name

    return write
