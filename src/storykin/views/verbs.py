"""The verb view: a story's events, as its verbs in order.

YNU-HPCC does not publish its rule, so this one is ours. It goes by a word's form and by the word before it.
"""

import re
from collections.abc import Iterator


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DETERMINERS = _words("a an the his its my our their your every each another no several many")
_PREPOSITIONS = _words("of in on at by for from with into onto over under about through between against")
_BEFORE_A_VERB = _words("he she they we i who will would shall should can could may might must cannot did")
_ADVERBS = _words("not never then also soon later now still again just once even always often first")
_FUNCTION_WORDS = (
    _DETERMINERS
    | _PREPOSITIONS
    | _BEFORE_A_VERB
    | _ADVERBS
    | _words(
        """am is are was were be been being has have had having do does doing and or but nor so yet if as
        than that this these those there here it you her him them us me hers theirs ours yours himself
        herself itself themselves to up out off down when where while which what whom whose why how because
        since until unless after before during towards across whereas thus perhaps sometimes afterwards
        besides all both some any one two three more most very too only other others according including
        regarding"""
    )
)
_NOT_VERBS = _words(
    """something nothing anything everything morning evening wedding darling sibling ceiling offspring
    building hundred wicked naked sacred beloved hatred kindred indeed speed greed creed steed breed"""
)
_IRREGULAR_PAST = _words(
    """arose ate awoke beat became began begun bent bit bitten blew bore born bought bound broke broken
    brought built burnt came caught chose chosen crept cut dealt done drank drew driven drove dug eaten
    fallen fed fell felt fled flew forbade forgave forgiven forgot forgotten fought found froze gave given
    gone got grew grown heard held hid hidden hit hung hurt kept knew known laid lay led left lent lit lost
    made meant met overcame paid put ran rang rode rose said sang sank sat saw seen sent set shook shot
    shown shut slain slept slew sold sought spent spoke sprang stole stolen stood struck swam swore taken
    taught thought threw thrown told took tore torn understood went wept woke won wore written wrote"""
)
_PLAIN_VERBS = _words(
    """abandon accept accuse agree appear arrest arrive ask attack attempt become begin believe betray break
    bring build burn bury buy call capture carry catch chase choose come confess confront continue convince
    decide defeat destroy die disappear discover drink drive drown eat end enter escape fail fall fight find
    flee fly follow forget forgive get give go grow hear help hide hire hold join keep kidnap kill know lead
    learn leave let lie live lose love make marry meet move murder need offer pay persuade pretend promise
    protect reach realise realize receive refuse reject remain rescue return reunite reveal run save say see
    seek sell send shoot sleep start stay steal succeed survive take teach tell think threaten throw travel
    trick try turn visit wake want warn win work write"""
)
_VERBS = (
    _IRREGULAR_PAST
    | _PLAIN_VERBS
    | {re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(ch|sh|s|o)$", r"\1e", verb)) + "s" for verb in _PLAIN_VERBS}
)
_INFLECTED = re.compile(r"\w*[aeiouy]\w*ing|\w{2,}ed")
_THIRD_PERSON = re.compile(r"\w{2,}[^su]s")
_TOKEN = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*|[.!?,;:]")  # noqa: RUF001


def verb_sequence(text: str) -> str:
    """The verbs, in lower case, without auxiliaries. Empty if there are none."""
    return " ".join(_verbs(text.lower() if text.isupper() else text))


def _verbs(text: str) -> Iterator[str]:
    before = "."
    for token in _TOKEN.findall(text):
        word = token.lower()
        # A capital marks a name, such as Alfred, unless a plain verb or a gerund opens a sentence.
        is_name = token != word and not (before in ".!?:" and (word in _VERBS or word.endswith("ing")))
        if word.isalpha() and not is_name and _is_verb(word, before):
            yield word
        if word not in _ADVERBS and not (word.endswith("ly") and word == token and before not in _DETERMINERS):
            before = token


def _is_verb(word: str, before: str) -> bool:
    last = before.lower()
    if word in _FUNCTION_WORDS or word in _NOT_VERBS or last in _DETERMINERS or last.endswith(("'s", "’s")):  # noqa: RUF001
        return False
    if last in _PREPOSITIONS:
        return word.endswith("ing") and bool(_INFLECTED.fullmatch(word))
    if word in _VERBS or _INFLECTED.fullmatch(word):
        return True
    if last in _BEFORE_A_VERB or (last == "to" and not word.endswith("s")):
        return not word.endswith("ly")
    return before != last and last not in _FUNCTION_WORDS and bool(_THIRD_PERSON.fullmatch(word))
