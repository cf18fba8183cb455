"""Views: the texts that a recipe draws from a story."""

from storykin.errors import InputError
from storykin.recipe import View
from storykin.stories import ASPECTS, Story


def view_text(view: View, story: Story) -> str:
    if view.select not in ASPECTS:
        return story.text
    if (aspect := story.aspect(view.select)) is None:
        name = f"story {story.id}" if story.id else f"the story that begins {story.text[:40]!r}"
        raise InputError(
            f"This model reads each story's {view.select}, and {name} has none. "
            "Write them with `storykin aspects`, and give the result with --aspects FILE."
        )
    return aspect
