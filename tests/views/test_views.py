import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import storykin
from storykin.errors import InputError, ModelError
from storykin.recipe import View
from storykin.stories import Story
from storykin.views import check_aspects, view_text


def view(select, text):
    return view_text(View(select=select), Story(text))


def days(numbers):
    return " ".join(f"Day {number} passed." for number in numbers)


@pytest.mark.parametrize("count", range(1, 10))
def test_head_body_tail_keeps_all_of_a_short_story_once(count):
    assert view("head-body-tail", days(range(count))) == days(range(count))


@pytest.mark.parametrize(("count", "kept"), [(10, [0, 1, 2, 3, 5, 6, 7, 8, 9]), (21, [0, 1, 2, 5, 10, 15, 18, 19, 20])])
def test_head_body_tail_samples_the_middle_evenly(count, kept):
    assert view("head-body-tail", days(range(count))) == days(kept)


def test_the_ending_is_two_sentences_with_words():
    assert view("ending", days(range(5)) + "\n\n* * *") == days([3, 4])
    assert view("ending", days([1])) == days([1])


def test_verbs_come_in_order_without_names_nouns_or_auxiliaries():
    text = (
        "Alfred the king had promised a wedding. Mildred steals the ring, flees to Reading "
        "and is never caught. "
        "In the morning she quietly repents, but the hired guards will banish her."
    )
    assert view("verbs", text) == "promised steals flees caught repents banish"
    assert view("verbs", "THE WOLF ATE THE SHEEP AND SLEPT.") == "ate slept"


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1).filter(str.strip), st.sampled_from(["verbs", "ending", "head-body-tail"]))
def test_no_view_is_empty(text, select):
    assert view(select, text).strip()


def test_every_story_that_lacks_an_aspect_is_counted():
    whole = Story("A fox.", "1", {"theme": "greed", "outcome": "loss"})
    stories = [whole, Story("A crow.", "2", {"theme": "pride"}), Story("A hen."), Story("A hen.")]
    with pytest.raises(InputError, match=r"2 stories lack them \(first: 2, 'A hen.'\)"):
        check_aspects([View(select="theme"), View(select="outcome")], stories)
    assert view_text(View(select="outcome"), whole) == "loss"


def test_the_presets_hold_the_papers_settings():
    ubse, a, b = (storykin.load(name) for name in ("ubse", "ynu-a", "ynu-b"))
    assert [one.weight for one in ubse.recipe.views] == [0.282, 0.267, 0.227, 0.228]
    assert [(one.select, one.weight) for one in a.recipe.views] == [
        ("story", 0.5),
        ("verbs", 0.25),
        ("ending", 0.25),
    ]
    assert (a.recipe.lora.learning_rate, a.recipe.lora.target_modules) == (3e-7, ("q_proj", "v_proj"))
    assert a.recipe.routing.threshold is None
    assert (b.recipe.encoder.dimensions, b.recipe.space[-1].k) == (768, 1)
    for model in (ubse, b):
        with pytest.raises(ModelError, match="storykin calibrate"):
            model.check_fitted()
