"""Seeds for story families. Left to itself, an LLM writes the same few stories again and again."""

import tomllib
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads((files("storykin.llm") / "seeds.toml").read_text(encoding="utf-8"))


def draw_seed(kind: str, story: str | None, random: Random) -> dict[str, Any]:
    """What one family of this kind is to be about: the given story, or motifs drawn at random."""
    lists = _lists()
    settings = random.sample(lists["settings"], 3)
    motifs = random.sample(lists["motifs"], 2)
    lessons = random.sample(lists["lessons"], 2)
    if story is not None:
        settings[0] = "the story's own"
    if kind == "variants":
        plot: dict[str, Any] = {"tale": random.choice(lists["tales"]), "motifs": motifs}
        shape: dict[str, Any] = {"words": random.choice([150, 200, 250, 350])}
    elif kind == "morals":
        plot = {"lesson": lessons[0], "decoy_lesson": lessons[1]}
        shape = {"settings": settings, "words": random.choice([45, 55, 70, 90])}
    elif story is None:
        plot = {"motifs": motifs, "ending": random.choice(lists["endings"])}
        voiced = [f"{setting} ({random.choice(lists['registers'])})" for setting in settings[:2]]
        shape = {"settings": voiced, "words": random.choice([35, 45, 45, 55, 55, 70])}
    else:
        plot, shape = {}, {"settings": settings[:2], "words": random.choice([60, 75, 75, 90, 105])}
    return (plot if story is None else {"story": story}) | shape
