"""Story families: a few related plots, each told once in each of a few settings."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from storykin.llm.records import read_records
from storykin.stories import ASPECTS, Story, Triplet

Role = Literal["base", "decoy", "flipped", "reordered"]

# What a model must see through, or notice, to tell each role from the base.
TRIPLET_KINDS = {"decoy": "setting", "flipped": "outcome", "reordered": "order"}


class Plot(BaseModel, frozen=True, str_strip_whitespace=True):
    """One plot. Its nth telling is in its family's nth setting."""

    role: Role
    lesson: str | None = None
    theme: str = Field(min_length=1)
    action: str = Field(min_length=1)
    outcome: str = Field(min_length=1)
    tellings: list[str] = Field(min_length=1)

    def story(self, setting: int) -> Story:
        """One telling, carrying the plot's aspects."""
        return Story(self.tellings[setting], fields={name: getattr(self, name) for name in ASPECTS})


class Family(BaseModel, frozen=True):
    """A base plot and its look-alikes. `source` is the `text_key` of the story that seeded it, if one did."""

    id: str
    kind: str = "family"
    source: str | None = None
    plots: list[Plot]

    @field_validator("plots", mode="before")
    @classmethod
    def _inherit_aspects(cls, plots: Any) -> Any:
        """An aspect that a plot leaves out is the base's."""
        if not isinstance(plots, list):
            return plots
        rows = [plot.model_dump() if isinstance(plot, Plot) else plot for plot in plots]
        if not all(isinstance(row, dict) for row in rows):
            return plots
        bases = [row for row in rows if row.get("role") == "base"]
        if len(bases) != 1:
            raise ValueError("a family has exactly one base plot")
        return [row | {name: row.get(name) or bases[0].get(name) for name in ASPECTS} for row in rows]

    @property
    def base(self) -> Plot:
        return next(plot for plot in self.plots if plot.role == "base")

    def triplets(self) -> list[Triplet]:
        """Triplets in which the closer story shares the anchor's plot, and the other shares its setting.

        Every plot serves as the anchor's too, so no role marks the answer. A is closer in half of each kind.
        """
        triplets = []
        for other in self.plots:
            settings = min(len(self.base.tellings), len(other.tellings))
            if other.role == "base" or settings < 2:
                continue
            fields = {"kind": TRIPLET_KINDS[other.role], "family": self.id}
            for here in range(settings):
                for turn, (same, different) in enumerate([(self.base, other), (other, self.base)]):
                    near, far = same.story((here + 1) % settings), different.story(here)
                    triplets.append(labelled(same.story(here), near, far, (here + turn) % 2 == 0, fields))
        return triplets


def labelled(anchor: Story, near: Story, far: Story, a_is_closer: bool, fields: dict[str, Any]) -> Triplet:
    """The triplet that has `near` on the side that `a_is_closer` names."""
    a, b = (near, far) if a_is_closer else (far, near)
    return Triplet(anchor, a, b, a_is_closer, fields)


def read_families(path: str | Path) -> list[Family]:
    """Read a JSONL file of families: plain, `.gz` or `.xz`."""
    return read_records(Path(path), Family, "storykin synth --families")
