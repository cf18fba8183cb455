"""An input that has been checked as a whole, and is then streamed as often as needed."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

from storykin.errors import InputError
from storykin.progress import log, tracked
from storykin.reading.columns import are_triplet_columns
from storykin.reading.formats import read_table
from storykin.reading.items import BadRowError, story_maker, triplet_maker
from storykin.reading.sources import PathLike, Source, unreadable
from storykin.reading.tables import DEFAULTS, File, ReadOptions, Table
from storykin.stories import Story, Triplet

if TYPE_CHECKING:
    from storykin.reading.aspects import AspectTable

T = TypeVar("T", Story, Triplet)

_NAMED_IN_A_MESSAGE = 5


class Skipped(NamedTuple):
    """A row that cannot be used: its file and line, and the reason."""

    where: str
    why: str

    def __str__(self) -> str:
        return f"{self.where}: {self.why}"


class Rows(Generic[T]):
    """The usable stories or triplets of a source. They are read from disk again on each pass.

    `columns` names every key of the items' `fields`. `source` is None for standard input.
    """

    def __init__(
        self, source: Source, options: ReadOptions, maker: Callable[[Table], Callable[[Any], T]], noun: str
    ) -> None:
        self.source: Path | None = source.path
        self.skipped: list[Skipped] = []
        self.columns: list[str] = []
        self._input = source
        self.options = options
        self._maker: Callable[[Table], Callable[[Any], T]] = maker
        self._aspects: AspectTable | None = None
        self._length = 0
        self._stamp = self._current_stamp()
        self._check(noun)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return (item for _, item in self.numbered())

    def __repr__(self) -> str:
        return f"<Rows: {self._length:,} from {self._input.name}>"

    def numbered(self) -> Iterator[tuple[int, T]]:
        """Each item with its position, from 1, among the rows that are not blank. Skipped rows count."""
        self._require_unchanged()
        for number, outcome in enumerate(self._outcomes(), start=1):
            if not isinstance(outcome, Skipped):
                yield number, self._described(outcome)
        self._require_unchanged()

    def with_aspects(self, aspects: "AspectTable") -> Self:
        """The same rows, each story with the aspects that the table holds for its text."""
        rows = copy.copy(self)
        rows._aspects = aspects
        return rows

    def _described(self, item: T) -> T:
        if self._aspects is None:
            return item
        return self._aspects.attach(item) if isinstance(item, Story) else self._aspects.attach_triplet(item)

    def _check(self, noun: str) -> None:
        columns: dict[str, Any] = {}
        bad = 0
        for outcome in tracked(self._outcomes(), "Checking", None):
            if isinstance(outcome, Skipped):
                bad += 1
                if self.options.skip_bad or bad <= _NAMED_IN_A_MESSAGE:
                    self.skipped.append(outcome)
            else:
                self._length += 1
                columns.update(outcome.fields)
        self.columns = list(columns)
        if bad and not (self.options.skip_bad and self._length):
            hint = ", or pass --skip-bad to go on without" if self._length else " (--skip-bad would leave none)"
            raise InputError(f"{describe(self.skipped[:_NAMED_IN_A_MESSAGE], bad, 'row')}{hint}.")
        if not self._length:
            raise InputError(f"{self._input.name} holds no {noun}. Check that it is the right input.")
        warn_of(self.skipped)
        if unread := self._input.unread:
            names = ", ".join(unread[:_NAMED_IN_A_MESSAGE]) + ", ..." * (len(unread) > _NAMED_IN_A_MESSAGE)
            log.warning("Left out %d file(s) of other formats in %s: %s", len(unread), self._input.name, names)

    def _outcomes(self) -> Iterator[T | Skipped]:
        for file in self._input.files:
            try:
                yield from self._outcomes_of(file)
            except InputError as error:
                if not self._input.is_folder:
                    raise
                yield Skipped(file.name, str(error).removeprefix(f"{file.name} ").rstrip("."))

    def _outcomes_of(self, file: File) -> Iterator[T | Skipped]:
        try:
            table = read_table(file, self.options)
            yield from outcomes(table, self._maker(table))
        except OSError as error:
            raise unreadable(file.name, error) from None

    def _current_stamp(self) -> int:
        stats = (file.path.stat() for file in self._input.files if file.path.exists())
        return hash(tuple((stat.st_size, stat.st_mtime_ns) for stat in stats))

    def _require_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self._input.name} changed while it was being read. Run again.")


def outcomes(table: Table, make: Callable[[Any], T]) -> Iterator[T | Skipped]:
    """For each record, its item or the reason why it has none."""
    for where, value, problem in table.records:
        try:
            yield Skipped(where, problem) if problem else make(value)
        except BadRowError as error:
            yield Skipped(where, str(error))


def describe(named: list[Skipped], count: int, noun: str) -> str:
    """The start of a message about `count` unusable rows."""
    if count == 1:
        return f"{named[0]}. Fix it"
    more = f"; and {count - len(named):,} more" if count > len(named) else ""
    return f"{count:,} {noun}s cannot be used. {'; '.join(map(str, named))}{more}. Fix them"


def warn_of(skipped: Iterable[Skipped]) -> None:
    for row in skipped:
        log.warning("Skipped %s.", row)


def read_stories(source: PathLike, options: ReadOptions = DEFAULTS) -> Rows[Story]:
    """Check and return the stories in a file, a folder or standard input ("-")."""
    return Rows(Source(source), options, partial(story_maker, options=options), "stories")


def read_triplets(source: PathLike, options: ReadOptions = DEFAULTS, *, labelled: bool = False) -> Rows[Triplet]:
    """Check and return the triplets in a source. With `labelled`, each must say which story is closer."""
    return Rows(Source(source), options, partial(triplet_maker, labelled=labelled), "triplets")


def read_all_stories(source: PathLike, options: ReadOptions = DEFAULTS) -> list[Story]:
    """A source's stories. If it holds triplets, each of their stories, once."""
    if options.text_column or not holds_triplets(source, options):
        return list(read_stories(source, options))
    return list({story.text: story for triplet in read_triplets(source, options) for story in triplet.stories}.values())


def holds_triplets(source: PathLike, options: ReadOptions = DEFAULTS) -> bool:
    """Whether the source's first table has triplets' columns. Standard input can still be read after."""
    for file in Source(source).files:
        try:
            if columns := read_table(file, options).columns:
                return are_triplet_columns(columns)
        except (InputError, OSError):
            continue  # Reading the source reports this in full.
    return False
