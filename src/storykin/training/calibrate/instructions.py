"""The instructions that UBSE tries for each view (Marogel and Popescu 2026, Tables 7 and 8)."""

from storykin.recipe import View

_FOR_A_STORY = (
    "Retrieve similar stories, based on the abstract theme, course of action, and outcomes.",
    "Retrieve stories that are narratively similar to the given story",
    "Retrieve narratively similar stories, based on an anchor story",
    "Retrieve narratively similar text",
    "Cluster similar narrative stories",
    "Classify similar narrative stories",
)
_FOR_AN_ASPECT = (
    "Retrieve stories with similar {aspect}, based on an anchor story",
    "Retrieve similar {aspects}, based on an anchor {aspect}",
    "Classify narrative {aspects}",
    "Cluster similar narrative {aspects}",
)
_NAMES = {
    "theme": {"aspect": "abstract theme", "aspects": "abstract themes"},
    "action": {"aspect": "course of action", "aspects": "courses of action"},
    "outcome": {"aspect": "outcome", "aspects": "outcomes"},
}


def candidates(view: View) -> list[View]:
    """The view with each instruction that might suit it, its own first."""
    if view.select in _NAMES:
        others = [template.format(**_NAMES[view.select]) for template in _FOR_AN_ASPECT]
    else:
        others = list(_FOR_A_STORY) if view.select == "story" else []
    return [view.but(instruction=text) for text in dict.fromkeys([view.instruction, *others])]
