import json
import zipfile

import numpy as np
import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, read_stories
from storykin.submission import write_submission
from tests.planted import planted_model, unit_rows


def model_of(width):
    return planted_model(
        dict(zip(["fox", "hen", "owl"], np.random.default_rng(0).normal(size=(3, width)), strict=True))
    )


def test_the_zip_answers_every_row_in_order(tmp_path):
    model, stories = model_of(10), ["owl", "fox", "owl"]
    triplets = [("fox", "fox", "hen", False), ("fox", "hen", "fox", True)]
    assert write_submission(tmp_path / "s.zip", model, track_a=triplets, track_b=stories)
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == ["track_a.jsonl", "track_b.npy"]
        answers = [json.loads(line) for line in archive.open("track_a.jsonl")]
        vectors = np.load(archive.open("track_b.npy"))
    assert answers == [{"text_a_is_closer": True}, {"text_a_is_closer": False}]
    assert vectors == pytest.approx(unit_rows(np.array([model.encoder.table[text] for text in stories])), abs=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == ["s.zip"]


@pytest.mark.parametrize("width", [9, 8193])
def test_dimensions_outside_the_tasks_range_are_refused(tmp_path, width):
    with pytest.raises(InputError, match="10 to 8,192"):
        write_submission(tmp_path / "s.zip", model_of(width), track_b=["fox"])
    assert not list(tmp_path.iterdir())


def test_skipped_rows_and_empty_tracks_are_refused(tmp_path):
    (tmp_path / "b.jsonl").write_text('{"text": "fox"}\n{"text": "", "id": 2}\n{"text": "hen"}\n')
    stories = read_stories(tmp_path / "b.jsonl", ReadOptions(skip_bad=True))
    with pytest.raises(InputError, match="no row can be skipped"):
        write_submission(tmp_path / "s.zip", model_of(10), track_b=stories)
    with pytest.raises(InputError, match="nothing to submit"):
        write_submission(tmp_path / "s.zip", model_of(10), track_a=[], track_b=["fox"])
    assert not (tmp_path / "s.zip").exists()
