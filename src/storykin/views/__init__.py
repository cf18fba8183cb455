"""Views: the texts that a recipe draws from a story."""

from collections.abc import Iterable

from storykin.errors import InputError
from storykin.recipe import View
from storykin.stories import ASPECTS, Story
from storykin.views.selections import ending, head_body_tail
from storykin.views.verbs import verb_sequence

_RULES = {"verbs": verb_sequence, "ending": ending, "head-body-tail": head_body_tail}
_NAMED_IN_A_MESSAGE = 5


def view_text(view: View, story: Story) -> str:
    """The view's text. It is never empty: where a rule selects nothing, it is the whole story."""
    if view.select == "story":
        return story.text
    check_aspects([view], [story])
    selected = story.aspect(view.select) if view.select in ASPECTS else _RULES[view.select](story.text)
    return selected or story.text


def check_aspects(views: Iterable[View], stories: Iterable[Story]) -> None:
    """Name the stories that lack an aspect which these views read. If they read none, nothing is iterated."""
    needed = [view.select for view in views if view.select in ASPECTS]
    if not needed:
        return
    lacking = {
        (story.id, hash(story.text)): story.id or repr(story.text[:40])
        for story in stories
        if not all(map(story.aspect, needed))
    }
    if lacking:
        names = ", ".join(list(lacking.values())[:_NAMED_IN_A_MESSAGE])
        raise InputError(
            f"This model reads each story's {', '.join(needed)}, and {len(lacking):,} "
            f"{'story lacks' if len(lacking) == 1 else 'stories lack'} them (first: {names}). "
            "Write them with `storykin aspects`, and give the result with --aspects FILE."
        )
