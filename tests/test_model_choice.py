from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub.errors import RepositoryNotFoundError

import storykin
from storykin.errors import ModelError


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub with an empty cache, whose `answer` is a folder or an error."""
    hub = SimpleNamespace(asked=[], answer=tmp_path / "download")

    def snapshot_download(repo, *, allow_patterns, local_files_only, **_):
        if local_files_only:
            raise FileNotFoundError
        hub.asked.append(allow_patterns)
        if isinstance(hub.answer, Exception):
            raise hub.answer
        return hub.answer

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return hub


OPENERS = [storykin.load, lambda name: storykin.load("plain", encoder=name).fingerprint]


@pytest.mark.parametrize("open_it", OPENERS)
@pytest.mark.parametrize("name", ["runs/mine", "./other/mine", "mine", "a/b/c"])
def test_a_mistyped_path_never_reaches_the_hub(hub, tmp_path, open_it, name):
    (tmp_path / "runs").mkdir()
    with pytest.raises(ModelError, match=f"There is no .* folder '{name}'"):
        open_it(name)
    assert hub.asked == []


@pytest.mark.parametrize("open_it", OPENERS)
def test_a_name_that_may_be_a_path_or_a_hub_id_fails_as_both(hub, open_it):
    hub.answer = RepositoryNotFoundError.__new__(RepositoryNotFoundError)
    with pytest.raises(ModelError, match="runs/mine is neither a folder nor a public model"):
        open_it("runs/mine")
    hub.answer = ConnectionError("offline")
    with pytest.raises(ModelError, match=r"no folder runs/mine, and the hub .*offline"):
        open_it("runs/mine")


def test_an_encoder_given_as_a_model_is_not_downloaded(hub):
    with pytest.raises(ModelError, match="--model plain --encoder some/encoder"):
        storykin.load("some/encoder")
    assert hub.asked == [["recipe.json", "weights.safetensors"]]


@pytest.mark.parametrize("server", [None, "http://127.0.0.1:9/v1"])
def test_a_model_from_the_hub_cannot_choose_where_stories_go(hub, server):
    storykin.load("plain", encoder="openai:theirs", base_url=server).save(hub.answer)
    with pytest.raises(ModelError, match="add --encoder openai:theirs"):
        storykin.load("some/model")
    if server:
        with pytest.raises(ModelError, match=f"--base-url {server}"):
            storykin.load("some/model", encoder="openai:theirs")
    assert storykin.load("some/model", encoder="openai:theirs", base_url=server).recipe.encoder.base_url == server
