"""The language of `--where`: SQL's conditions, with quotes needed only where a reader would need them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from storykin.library.columns import is_quantity

Condition = Callable[[str, str, Any], NDArray[np.bool_]]

# A quote closes its text only at the end of a word, so that 'O'Brien' means what 'O''Brien' does.
_TOKEN = re.compile(
    r"""(?P<quote>['"`])(?P<quoted>(?:(?P=quote){2}|(?!(?P=quote)).|(?P=quote)(?=\w))*+)(?P=quote)
    | (?P<symbol><=|>=|<>|!=|==|[=<>(),])
    | (?P<word>[^\s'"`=<>!(),;][^\s=<>!(),;]*)
    | (?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_SYMBOLS = {"=": "=", "==": "=", "!=": "!=", "<>": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_AFTER_A_COLUMN = ("is", "not", "in", "between", "like", "ilike", "contains")
_EXAMPLE = "as in: year > 1950 and genre = 'film noir'"


class FilterError(Exception):
    """Why a filter cannot be used, as the middle of a sentence."""


class _Token(NamedTuple):
    kind: str
    text: str


def evaluate(expression: str, condition: Condition) -> NDArray[np.bool_]:
    """The rows that pass. `condition` gives those that pass one column, operator and value."""
    parser = _Parser(expression, condition)
    try:
        passes = parser.either()
    except RecursionError:
        raise FilterError("it is nested too deeply") from None
    parser.expect("")
    return passes


def _token(match: re.Match[str]) -> _Token:
    if match["stray"]:
        raise FilterError("a quote is not closed" if match[0] in "'\"`" else f"{match[0]} must be in quotes")
    if quote := match["quote"]:
        return _Token("quoted", match["quoted"].replace(quote * 2, quote))
    return _Token("word" if match["word"] else "symbol", match[0])


class _Parser:
    def __init__(self, expression: str, condition: Condition) -> None:
        self._tokens = [_Token("end", ""), *reversed([*map(_token, _TOKEN.finditer(expression))])]
        self._condition = condition

    def either(self) -> NDArray[np.bool_]:
        passes = self._both()
        while self._take("or"):
            passes = passes | self._both()
        return passes

    def expect(self, text: str) -> None:
        if not self._take(text):
            raise self._expected(repr(text) if text else "'and' or 'or'")

    def _both(self) -> NDArray[np.bool_]:
        passes = self._term()
        while self._take("and"):
            passes = passes & self._term()
        return passes

    def _term(self) -> NDArray[np.bool_]:
        if self._take("not"):
            return ~self._term()
        if self._take("("):
            passes = self.either()
            self.expect(")")
            return passes
        column = self._phrase("a column", _AFTER_A_COLUMN).text
        if self._take("is"):
            comparison = "is not null" if self._take("not") else "is null"
            self.expect("null")
            return self._condition(column, comparison, None)
        return ~self._comparison(column) if self._take("not") else self._comparison(column)

    def _comparison(self, column: str) -> NDArray[np.bool_]:
        if symbol := next(filter(self._take, _SYMBOLS), None):
            return self._condition(column, _SYMBOLS[symbol], self._value())
        if word := next(filter(self._take, ("contains", "like", "ilike")), None):
            return self._condition(column, word.removeprefix("i"), self._value())
        if self._take("between"):
            low = self._value()
            self.expect("and")
            return self._condition(column, ">=", low) & self._condition(column, "<=", self._value())
        if not self._take("in"):
            raise self._expected("a comparison")
        self.expect("(")
        values = [self._value()]
        while self._take(","):
            values.append(self._value())
        self.expect(")")
        return self._condition(column, "in", values)

    def _value(self) -> str | float:
        kind, text = self._phrase("a value", ("and", "or"))
        if kind == "word" and is_quantity(text):
            number = int(text) if text.isdigit() else float(text)
            return number if str(number) == text else text
        return text

    def _phrase(self, what: str, until: tuple[str, ...]) -> _Token:
        """Quoted text, or a run of bare words."""
        if self._tokens[-1].kind not in ("quoted", "word"):
            raise self._expected(what)
        kind, text = self._tokens.pop()
        while kind == self._tokens[-1].kind == "word" and self._tokens[-1].text.lower() not in until:
            text += f" {self._tokens.pop().text}"
        return _Token(kind, text)

    def _take(self, text: str) -> bool:
        found = self._tokens[-1].kind != "quoted" and self._tokens[-1].text.lower() == text
        if found:
            self._tokens.pop()
        return found

    def _expected(self, what: str) -> FilterError:
        kind, text = self._tokens[-1]
        return FilterError(f"expected {what} {'at the end' if kind == 'end' else f'at {text[:40]!r}'}, {_EXAMPLE}")
