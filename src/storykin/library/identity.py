"""Which stored story, if any, each incoming row is. When in doubt, it is a new one, and nothing is lost."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from storykin.errors import InputError
from storykin.library.columns import cell_text, title_in
from storykin.library.snapshot import Snapshot, named
from storykin.library.table import Entry
from storykin.library.wording import Wording
from storykin.reading import Rows
from storykin.stories import Story

# Texts with this much word overlap are drafts of one story.
_SAME_WORDING = 0.5
# Edits are sought by wording among at most this many pairs of a new row and a vanished one.
_PAIRS_COMPARED = 250_000
# Parts a file's path from the sheet and column that were read from it.
SOURCE_PARTS = "\n"


@dataclass(slots=True)
class Incoming:
    """A row of the input, without its text, which is read again if it is needed."""

    id: str | None
    text_key: str
    vector_key: str
    fields: Mapping[str, Any]


class Identities:
    """Gives every incoming row an id. `stories` is the input, which `rows` describes."""

    def __init__(
        self,
        snapshot: Snapshot,
        entries: Sequence[Entry],
        rows: Sequence[Incoming],
        stories: Iterable[Story],
        source: str,
    ) -> None:
        self._snapshot, self._entries, self._rows, self._stories = snapshot, entries, rows, stories
        self._source = source
        self.row_of = {entry.id: row for row, entry in enumerate(entries)}
        self.own_sources = self._earlier_names() | {source} if source else set()
        self._taken = {row.id for row in rows if row.id is not None}
        self._same_files: set[str] = set()
        if repeated := [id for id, times in Counter(row.id for row in rows).items() if id and times > 1]:
            raise InputError(
                f"More than one story has the id {named(repeated)}. Give each its own, "
                "or choose another column with --id-column."
            )

    def assign(self) -> None:
        self._part_file_names()
        if all(row.id is not None for row in self._rows):
            return
        self._match_texts(self.vanished(), _adds_nothing)
        self._match_texts(self.vanished(), lambda row, entry: True)
        self._match_texts([entry for entry in self._entries if entry.id not in self._taken], _adds_nothing)
        self._match_edits()
        names: dict[str, Iterator[str]] = {}
        for row in self._unnamed():
            # The letter stops a spreadsheet from reading the id as a number.
            self._name(row, self._free(names.setdefault(row.text_key, _numbered(f"s{row.text_key[:10]}"))))

    def vanished(self) -> list[Entry]:
        """The stories that came from this source, and that no row has been matched with."""
        return [one for one in self._entries if one.source in self.own_sources and one.id not in self._taken]

    def rewrites(self) -> tuple[list[str], list[str]]:
        """Ids under which another source has a story in other words: those with the same title, and the rest."""
        # Objects with no source update their like, as in a dictionary. But one pipe may be unrelated to the last.
        own = self.own_sources or (set() if isinstance(self._stories, Rows) else {""})
        suspects = {
            at: entry
            for at, row in enumerate(self._rows)
            if (entry := self.stored(row.id))
            and entry.text_key != row.text_key
            and entry.source not in own
            and entry.id not in self._same_files
        }
        titles = {
            suspects[at].id: _shared_title(self._rows[at], suspects[at])
            for at, wording in self._wordings(suspects)
            if wording.overlap(self._stored_wording(suspects[at])) < _SAME_WORDING
        }
        # A title that several bear, such as "Untitled", tells no story from another.
        bearers = Counter(titles.values())
        titled = {id: title for id, title in titles.items() if title and bearers[title] == 1}
        return list(titled), [id for id in titles if id not in titled]

    def stored(self, id: str | None) -> Entry | None:
        return self._entries[self.row_of[id]] if id in self.row_of else None

    def _earlier_names(self) -> set[str]:
        """Files that are gone, and at least half of whose stories are in this one."""
        texts = {row.text_key for row in self._rows}
        sizes = Counter(entry.source for entry in self._entries)
        shared = Counter(entry.source for entry in self._entries if entry.text_key in texts)
        return {
            source
            for source, size in shared.items()
            if 2 * size >= sizes[source] and _path(source).is_absolute() and not _path(source).exists()
        }

    def _part_file_names(self) -> None:
        """A text file's id is its name. If another folder's file has that id, the folder's name is added."""
        here = _path(self._source)
        folder = here if here.is_dir() else here.parent
        for row in self._rows if here.is_absolute() else ():
            if row.id is None or (folder != here and row.id != here.name) or not _is_file(folder / row.id):
                continue
            longer = ["/".join((*folder.parts[start:], row.id)) for start in range(len(folder.parts) - 1, 0, -1)]
            for entry in filter(None, map(self.stored, (row.id, *longer))):
                there = _path(entry.source)
                is_same_file = there == folder / row.id or there == folder or entry.source in self.own_sources
                if (is_same_file or entry.text_key == row.text_key) and (
                    entry.id == row.id or entry.id not in self._taken
                ):
                    self._rename(row, entry.id)
                    self._same_files.add(entry.id)
                    break
            else:
                if row.id in self.row_of:
                    self._rename(row, self._free(chain(longer, _numbered(row.id))))

    def _match_texts(self, entries: Iterable[Entry], fits: Callable[[Incoming, Entry], bool]) -> None:
        by_text = defaultdict(list)
        for entry in entries:
            by_text[entry.text_key].append(entry)
        for row in self._unnamed():
            candidates = by_text.get(row.text_key, [])
            if match := next((entry for entry in candidates if fits(row, entry)), None):
                candidates.remove(match)
                self._name(row, match.id)

    def _match_edits(self) -> None:
        """A text is an edit of a vanished one on two of three signs: title, wording, a file mostly kept."""
        old = self.vanished()
        new = {at: row for at, row in enumerate(self._rows) if row.id is None}
        if not (old and new):
            return
        same_file = 2 * len(old) <= sum(entry.source in self.own_sources for entry in self._entries)
        by_title = defaultdict(list)
        for entry in old:
            by_title[title_in(json.loads(entry.fields))].append(entry)
        by_wording = same_file and len(old) * len(new) <= _PAIRS_COMPARED
        wordings = {entry.id: self._stored_wording(entry) for entry in old} if by_wording else {}
        pairs = []
        for at, wording in self._wordings(new):
            namesakes = by_title.get(title, []) if (title := title_in(new[at].fields)) else []
            titled = {entry.id for entry in namesakes}
            for entry in old if by_wording else namesakes[: _PAIRS_COMPARED // len(new)]:
                overlap = wording.overlap(wordings.get(entry.id) or self._stored_wording(entry))
                if (entry.id in titled) + (overlap >= _SAME_WORDING) + same_file >= 2:
                    pairs.append((-overlap, at, entry.id))
        for _, at, id in sorted(pairs):
            if new[at].id is None and id not in self._taken:
                self._name(new[at], id)

    def _wordings(self, wanted: Mapping[int, object]) -> Iterator[tuple[int, Wording]]:
        stories = self._stories if wanted else ()
        return ((at, Wording(story.text)) for at, story in enumerate(stories) if at in wanted)

    def _stored_wording(self, entry: Entry) -> Wording:
        return Wording(self._snapshot.story(self.row_of[entry.id]).text)

    def _unnamed(self) -> list[Incoming]:
        return [row for row in self._rows if row.id is None]

    def _free(self, ids: Iterable[str]) -> str:
        return next(id for id in ids if id not in self._taken and id not in self.row_of)

    def _name(self, row: Incoming, id: str) -> None:
        row.id = id
        self._taken.add(id)

    def _rename(self, row: Incoming, id: str) -> None:
        self._taken.discard(str(row.id))
        self._name(row, id)


def _numbered(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}-{copy}" for copy in count(2)))


def _path(source: str) -> Path:
    return Path(source.partition(SOURCE_PARTS)[0])


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # An id may be too long to be a file's name.
        return False


def _adds_nothing(row: Incoming, entry: Entry) -> bool:
    stored = json.loads(entry.fields)
    return all(cell_text(stored.get(name)) == cell_text(value) for name, value in row.fields.items())


def _shared_title(row: Incoming, entry: Entry) -> str:
    """The words of their title, if they have the same but for case and punctuation."""
    new, old = (Wording(title_in(fields) or "").words for fields in (row.fields, json.loads(entry.fields)))
    return " ".join(new) if new == old else ""
