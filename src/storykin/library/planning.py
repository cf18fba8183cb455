"""What adding some stories will change, worked out in full before anything is written."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from storykin.errors import InputError
from storykin.library.identity import SOURCE_PARTS, Identities, Incoming
from storykin.library.snapshot import Snapshot, named
from storykin.library.table import Entry
from storykin.model import Model
from storykin.progress import log
from storykin.reading import Rows
from storykin.reading.values import clean_text
from storykin.stories import ASPECTS, Story, joined_columns, text_key


@dataclass
class Changes:
    """What `Library.add` did. Each row of the input is added, edited, updated or unchanged."""

    # The id of each row, in input order.
    ids: list[str] = field(default_factory=list, repr=False)
    added: int = 0
    # A new text under a stored id.
    edited: int = 0
    # The same text with new values in its columns.
    updated: int = 0
    unchanged: int = 0
    # Texts that went through the model.
    embedded: int = 0
    # Stories that came from this source before and are no longer in it: kept, or removed by `prune`.
    missing: list[str] = field(default_factory=list)
    removed: int = 0

    def __str__(self) -> str:
        kinds = ("added", "edited", "updated", "unchanged", "removed")
        counts = ", ".join(f"{getattr(self, kind):,} {kind}" for kind in kinds if getattr(self, kind))
        return f"{counts or 'No change'}; {self.embedded:,} embedded"


@dataclass
class Plan:
    changes: Changes = field(default_factory=Changes)
    # Entries whose text and vector are in the snapshot, with their rows there.
    reused: list[tuple[Entry, int]] = field(default_factory=list)
    # The other entries, by their place in the input.
    to_embed: dict[int, Entry] = field(default_factory=dict)
    to_delete: list[int] = field(default_factory=list)


def vector_key(model: Model, story: Story) -> str:
    """Stories with the same key have the same text, and get the same vector."""
    aspects = [story.aspect(view.select) or "" for view in model.recipe.views if view.select in ASPECTS]
    return hashlib.sha256("\0".join([story.text, *aspects]).encode()).hexdigest()[:32]


def reembedded(entry: Entry, model: Model, story: Story) -> Entry:
    """The entry of a stored story under another model. The story may have gained aspects."""
    return entry._replace(vector_key=vector_key(model, story), fields=_json(story.fields))


def source_of(rows: Rows[Story]) -> str:
    """Another sheet or text column of one file is another source. A pipe is none."""
    if rows.source is None or not (rows.source.is_file() or rows.source.is_dir()):
        return ""
    parts = [str(rows.source.resolve()), rows.options.sheet, rows.options.text_column]
    return clean_text(SOURCE_PARTS.join(filter(None, parts)))


def make_plan(
    snapshot: Snapshot,
    model: Model,
    stories: Iterable[Story],
    source: str,
    *,
    prune: bool,
    replace: bool,
    id_prefix: str,
) -> Plan:
    rows = [_incoming(model, story, id_prefix) for story in stories]
    entries = snapshot.entries()
    identities = Identities(snapshot, entries, rows, stories, source)
    had_ids = [row.id is not None for row in rows]
    identities.assign()
    if not replace:
        _guard_other_sources(*identities.rewrites())

    plan = Plan()
    plan.changes.ids = [str(row.id) for row in rows]
    columns = {name for row in rows for name in row.fields}
    positions = count(entries[-1].position + 1 if entries else 0)
    vector_rows = {entry.vector_key: row for row, entry in enumerate(entries)}
    copies = []
    for at, row in enumerate(rows):
        if (old := identities.stored(row.id)) is None:
            entry = Entry(str(row.id), next(positions), source, row.text_key, row.vector_key, _json(row.fields))
            plan.changes.added += 1
            if not had_ids[at] and row.vector_key in vector_rows:
                copies.append(entry.id)
        else:
            is_own = old.source in identities.own_sources
            # A row with no id that only repeats another source's story has no say over it.
            entry = _revised(old, row, columns, prune=prune and is_own) if is_own or had_ids[at] else old
            if is_own or ((source or replace) and entry.text_key != old.text_key):
                entry = entry._replace(source=source)
            plan.changes.edited += entry.vector_key != old.vector_key
            plan.changes.updated += entry.vector_key == old.vector_key and entry.fields != old.fields
            plan.changes.unchanged += entry._replace(source=old.source) == old
        if entry == old:
            continue
        if entry.vector_key in vector_rows:
            plan.reused.append((entry, vector_rows[entry.vector_key]))
        else:
            plan.to_embed[at] = entry
    if copies:
        log.warning("Added beside a stored story with the same text (%d): %s.", len(copies), named(copies))
    _plan_for_vanished(plan, identities, source, prune)
    return plan


def _incoming(model: Model, story: Story, id_prefix: str) -> Incoming:
    fields = story.fields
    if "id" in fields or "text" in fields:
        # With --id-column or --text-column, a column of the user's may bear one of our two names.
        fields = dict(list(joined_columns({"id": None, "text": None}, fields).items())[2:])
    return Incoming(story.id and id_prefix + story.id, text_key(story.text), vector_key(model, story), fields)


def _revised(old: Entry, row: Incoming, columns: set[str], *, prune: bool) -> Entry:
    """Columns that the input lacks altogether keep their values, but for aspects written of another text."""
    stale = columns if old.text_key == row.text_key else columns | {*ASPECTS}
    stored = json.loads(old.fields)
    fields = {name: value for name, value in stored.items() if name in row.fields or not (prune or name in stale)}
    return old._replace(text_key=row.text_key, vector_key=row.vector_key, fields=_json({**fields, **row.fields}))


def _guard_other_sources(titled: list[str], strangers: list[str]) -> None:
    """Files that each count from 1 share ids by accident. A correction keeps the wording or the title."""
    if strangers:
        raise InputError(
            f"The library has another story, from another source, under the id {named(strangers)}. Nothing was "
            "changed. Keep both with --id-prefix TEXT, or overwrite the stored one with --replace."
        )
    if titled:
        log.warning("A new text with the same title replaces another source's under the id %s.", named(titled))


def _plan_for_vanished(plan: Plan, identities: Identities, source: str, prune: bool) -> None:
    vanished = identities.vanished()
    plan.changes.missing = [entry.id for entry in vanished]
    if prune:
        plan.to_delete = [entry.position for entry in vanished]
        plan.changes.removed = len(vanished)
    elif vanished:
        moved = (entry for entry in vanished if entry.source != source)
        plan.reused += [(entry._replace(source=source), identities.row_of[entry.id]) for entry in moved]
        log.warning(
            "Kept, though no longer in this input (%d): %s. --prune removes them.",
            len(vanished),
            named(plan.changes.missing),
        )


def _json(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
