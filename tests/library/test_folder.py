import json
import shutil

import numpy as np
import pytest

from storykin import Library
from storykin.errors import InputError
from storykin.library import LibraryError
from tests.library.fakes import contents, fake_model, tale

ROWS = [{"id": str(at), "text": tale(at), "n": at} for at in range(4)]


def test_another_model_is_refused_naming_both(library, model):
    library.add(ROWS)
    other = fake_model("other")
    with pytest.raises(LibraryError, match=rf"fake \({model.fingerprint}\), not other \({other.fingerprint}\)"):
        Library(library.path, other)
    refitted = model.refitted(model.recipe, {"head.bias": model.arrays["head.bias"] + 1})
    with pytest.raises(LibraryError, match="reembed"):
        Library(library.path, refitted)


def test_a_model_is_refused_even_if_the_library_was_made_after_it_was_chosen(library):
    late = Library(library.path, fake_model("other"))
    library.add(ROWS)
    with pytest.raises(LibraryError, match="not other"):
        late.add([tale(9)])


def test_a_failed_first_run_binds_the_library_to_no_model(library):
    with pytest.raises(InputError, match="More than one"):
        library.add([*ROWS, *ROWS])
    assert Library(library.path).model.name == "small"
    library.add(ROWS)
    library.remove(where="n >= 0")
    assert Library(library.path).model.name == "fake"


def test_a_moved_library_answers_with_its_own_model(library, model, tmp_path):
    library.add(ROWS)
    hits = library.search(id="1")
    moved = Library(library.path.rename(tmp_path / "Zoë's 100% #1 [tales]"))
    assert (moved.model.fingerprint, moved.search(id="1")) == (model.fingerprint, hits)
    assert moved.remove("1") == 1
    assert moved.vectors()[0] == ["0", "2", "3"]


def test_an_interrupted_reembedding_serves_the_old_vectors_and_resumes(library, model):
    library.add(ROWS)
    reader, new = Library(library.path, model), fake_model("new", blocks=False)

    def stops(stories):
        yield from list(new.embed_each(stories))[:3]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.reembed(new, embedder=stops)
    assert np.allclose(reader.vectors()[1], model.embed(ROWS), atol=1e-6)
    library.add([{"id": "0", "text": tale(7)}])
    before = contents(library)
    new.encoder.seen.clear()
    assert library.reembed(new) == 2
    assert new.encoder.seen == [tale(7), tale(3)]
    assert (reader.model.name, contents(reader)) == ("new", before)
    assert np.allclose(reader.vectors()[1], new.embed(reader), atol=1e-6)
    assert [len(list((library.path / part).iterdir())) for part in ("models", "tables", "snapshots")] == [
        1,
        1,
        1,
    ]
    assert library.reembed(new) == 0


def test_a_newer_format_asks_for_an_upgrade(library):
    library.add(ROWS)
    (library.path / "library.json").write_text(json.dumps({"format": 99, "unknown": 1}))
    with pytest.raises(LibraryError, match=r"format 99.*Upgrade storykin"):
        Library(library.path)


def test_a_folder_of_other_things_is_left_alone(tmp_path, model):
    (tmp_path / "models").mkdir()
    with pytest.raises(LibraryError, match="holds other files"):
        Library(tmp_path, model)


def test_a_library_cannot_lie_in_the_folder_that_it_indexes(library, file):
    with pytest.raises(InputError, match="Keep it elsewhere"):
        library.add(file("a.jsonl", ROWS).parent)


def test_reading_makes_no_folder(library):
    assert (len(library), list(library)) == (0, [])
    with pytest.raises(LibraryError, match="does not exist"):
        library.search("a fox")
    assert not library.path.exists()


@pytest.mark.parametrize("part", ["tables/*/_versions/*.manifest", "snapshots/*/rows.arrow", "snapshots/*/*.npy"])
def test_a_file_emptied_by_a_power_cut_is_made_again(library, model, part):
    library.add(ROWS)
    before = contents(library)
    for path in library.path.glob(part):
        path.unlink()
        path.touch()
    reopened = Library(library.path, model)
    assert contents(reopened) == before
    assert reopened.add([*ROWS, tale(9)]).embedded == 1
    assert np.allclose(reopened.vectors()[1], model.embed([*ROWS, tale(9)]), atol=1e-6)


def test_a_library_that_lost_everything_does_not_pass_for_empty(library):
    library.add(ROWS)
    shutil.rmtree(library.path / "tables")
    shutil.rmtree(library.path / "snapshots")
    with pytest.raises(LibraryError, match="is damaged"):
        len(Library(library.path))
