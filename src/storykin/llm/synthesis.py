"""Training data from an LLM: families of stories, and the triplets that they give."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from random import Random

from storykin.errors import InputError
from storykin.llm.client import LLM
from storykin.llm.families import Family, Plot, Role, labelled
from storykin.llm.messages import Answer, Failure, Request, Words, prompt
from storykin.llm.seeds import draw_seed
from storykin.progress import log
from storykin.reading import as_stories
from storykin.stories import Story, Triplet, text_key

DEFAULT_FAMILIES = 20

# Each kind's roles, and how often each plot is told.
_SHAPES: dict[str, tuple[list[Role], int]] = {
    "family": (["base", "decoy", "flipped", "reordered"], 2),
    "morals": (["base", "decoy"], 3),
    "variants": (["base"], 3),
}
_MAX_LENGTH_RATIO = 2.0
_MAX_SHARED_PHRASES = 0.8


class DraftPlot(Answer):
    role: Role
    lesson: str
    theme: Words
    action: Words
    outcome: Words
    tellings: list[Words]


class Draft(Answer):
    plots: list[DraftPlot]


def write_families(
    llm: LLM,
    stories: Iterable[Story | str] = (),
    *,
    n: int | None = None,
    kind: str = "family",
    seed: int = 0,
) -> list[Family]:
    """Ask for `n` families, one call each, and return those that are sound and repeat no other's text.

    They are seeded by `stories` in turn (by default, one for each), or else at random. A larger `n` with
    the same seed begins with the same requests, so it pays only for the new ones.
    """
    if kind not in _SHAPES:
        raise InputError(f"There is no kind of family called '{kind}'. Choose from: {', '.join(_SHAPES)}.")
    sources = list({text_key(story.text): story.text for story in as_stories(stories)}.items())
    count = (len(sources) or DEFAULT_FAMILIES) if n is None else n
    if count < 1:
        raise InputError("Ask for at least one family.")
    origins, requests = [], []
    for number in range(count):
        source, text = sources[number % len(sources)] if sources else (None, None)
        lap = number // (len(sources) or 1)
        name = "-".join(str(part) for part in (kind, seed, source, lap) if part is not None)
        data = draw_seed(kind, text, Random(name))
        origins.append((name, source))
        requests.append(Request(prompt("aspect_terms", kind, "seed"), data, Draft, lap, partial(_fits, kind)))
    families = [
        Family(id=name, kind=kind, source=source, plots=[_plot(plot) for plot in draft.plots])
        for (name, source), draft in zip(origins, llm.ask(requests, "Writing families"), strict=True)
        if not isinstance(draft, Failure)
    ]
    return _without_repeats(families)


def make_triplets(families: Sequence[Family], seed: int = 0) -> list[Triplet]:
    """The families' triplets, less repeats and those that give the answer away. A wins half of each kind."""
    candidates = [triplet for family in families for triplet in family.triplets()] + _tale_triplets(families)
    distinct = {
        (text_key(triplet.anchor.text), frozenset(text_key(story.text) for story in triplet.stories)): triplet
        for triplet in candidates
        if _is_fair(triplet)
    }
    if dropped := len(candidates) - len(distinct):
        log.warning("Dropped %d of %d triplets: repeats, near copies or uneven lengths.", dropped, len(candidates))
    return _balanced(list(distinct.values()), Random(seed))


def _fits(kind: str, draft: Draft) -> bool:
    roles, tellings = _SHAPES[kind]
    return sorted(plot.role for plot in draft.plots) == sorted(roles) and all(
        len(plot.tellings) == tellings for plot in draft.plots
    )


def _plot(draft: DraftPlot) -> Plot:
    return Plot.model_validate(draft.model_dump() | {"lesson": draft.lesson or None})


def _without_repeats(families: Sequence[Family]) -> list[Family]:
    kept: list[Family] = []
    seen: set[str] = set()
    for family in families:
        keys = [text_key(telling.casefold()) for plot in family.plots for telling in plot.tellings]
        if len(set(keys)) == len(keys) and seen.isdisjoint(keys):
            kept.append(family)
            seen.update(keys)
    if dropped := len(families) - len(kept):
        log.warning("Dropped %d of %d families that repeat a telling.", dropped, len(families))
    return kept


def _tale_triplets(families: Iterable[Family]) -> list[Triplet]:
    """A family of one plot has no negative of its own, so it borrows one of like length from another tale."""
    tales = [family for family in families if len(family.plots) == 1]
    triplets = []
    for number, family in enumerate(tales):
        following = (tales[(number + step) % len(tales)] for step in range(1, min(len(tales), 9)))
        others = [
            other.base.story(setting)
            for other in following
            if not _same_tale(family, other)
            for setting in range(len(other.base.tellings))
        ]
        settings = len(family.base.tellings)
        for here in range(settings if others else 0):
            near = family.base.story((here + 1) % settings)
            far = min(others, key=lambda story: abs(len(story.text) - len(near.text)))
            triplets.append(labelled(family.base.story(here), near, far, True, {"kind": "tale", "family": family.id}))
    return triplets


def _same_tale(one: Family, other: Family) -> bool:
    names = [(family.base.lesson or family.base.theme).casefold() for family in (one, other)]
    return names[0] == names[1] or (one.source is not None and one.source == other.source)


def _is_fair(triplet: Triplet) -> bool:
    shorter, longer = sorted([len(triplet.a.text), len(triplet.b.text)])
    phrases = [_phrases(story.text) for story in triplet.stories]
    return longer <= _MAX_LENGTH_RATIO * shorter and all(
        len(one & other) < _MAX_SHARED_PHRASES * len(one | other) for one, other in combinations(phrases, 2)
    )


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.casefold())
    return {tuple(words[start : start + 3]) for start in range(max(1, len(words) - 2))}


def _balanced(triplets: Sequence[Triplet], random: Random) -> list[Triplet]:
    rows_by_kind = defaultdict(list)
    for row, triplet in enumerate(triplets):
        rows_by_kind[triplet.fields["kind"]].append(row)
    shuffled = [row for rows in rows_by_kind.values() for row in random.sample(rows, len(rows))]
    a_wins = set(shuffled[::2])
    balanced = []
    for row, triplet in enumerate(triplets):
        near, far = (triplet.a, triplet.b) if triplet.a_is_closer else (triplet.b, triplet.a)
        balanced.append(labelled(triplet.anchor, near, far, row in a_wins, dict(triplet.fields)))
    return balanced
