"""Text that something changes on its way to the model: the shortest that shows it, and what it becomes."""

import html
import json
import string
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from urllib.parse import unquote_plus

from systemone_fixtures.cases import case, classifier
from systemone_fixtures.traits import traits
from systemone_reference.text import map_text

from ..checks.context import CheckContext
from ..checks.judging import judge
from ..comparison.replies import tokens_in
from ..core import causes
from ..core.findings import Failed, finding_of
from .diagnosis import Diagnosis
from .failed_request import FailedRequest
from .prompt_diffs import side_by_side

MOST_TEXTS = 3  # of a request, the longest first
SAME_PROMPT = 1e-4  # a real model answers like texts alike, so there only the very same reply shows the same text
Write = Callable[[str], str]


def changed_text(wrong: FailedRequest) -> Diagnosis | None:
    """It is None unless some text of the request is wrong by itself, where plain text of its length is right."""
    context, body, texts = wrong.context, json.loads(wrong.request), list[str]()
    map_text([body["state"], body["questions"]], lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]

    @cache
    def fails(request: str) -> bool:
        found = finding_of(judge, context, request)
        return isinstance(found, Failed) and found.cause == causes.UNDIAGNOSED

    for write in _places(context):
        for text in sorted(dict.fromkeys(texts), key=len, reverse=True)[:MOST_TEXTS]:
            if fails(write(text)) and not fails(write(case.filler(len(text.encode())))):
                return _what_it_becomes(wrong, write, _shortest(text, lambda part: fails(write(part))))  # noqa: B023
    return None


def _places(context: CheckContext) -> list[Write]:
    """Each writes a request with the text in one place. A user's file may have only two labels."""
    if traits(context.setup.family).fixed_question:
        return [classifier.pair]
    keys = case.KEYS if context.expect(case.body()).status == 200 else case.KEYS[:2]
    return [
        lambda text: case.body(text, case.choice(keys)),
        lambda text: case.body([text], case.choice(keys)),
        lambda text: case.asking(case.choice(keys, text)),
        lambda text: case.asking(case.choice(dict.fromkeys(keys) | {keys[-1]: text})),
    ]


def _shortest(text: str, fails: Callable[[str], bool]) -> str:
    """
    >>> _shortest("Fish &amp; chips", lambda text: "&amp;" in text)
    '&amp;'
    """
    step = len(text) // 2
    while step:
        shorter = next(filter(fails, (text[step:], text[:-step])), None)
        text, step = (shorter, min(step, len(shorter) // 2)) if shorter else (text, step // 2)
    return text


def _what_it_becomes(wrong: FailedRequest, write: Write, text: str) -> Diagnosis | None:
    context = wrong.context
    seen = context.compare(write(text))
    reply_to, allowed = (context.send, SAME_PROMPT) if context.setup.is_own else (context.expect, wrong.allowed)
    for other in dict.fromkeys(other for other in _tidied(text) if other != text and seen.got.status == 200):
        is_answered_as_other = context.compare(write(text), reply_to(write(other)), seen.got).within(allowed).agrees
        # A server's own reply to the other text shows nothing if that is changed too.
        if is_answered_as_other and (not context.setup.is_own or context.compare(write(other)).agrees):
            diff = side_by_side(text.encode(), other.encode(), "the shortest text that is changed")
            return Diagnosis(causes.TEXT_CHANGED, f"{text!r} reaches the model as {other!r}", diff)
    if wrong.takes_models:  # reading the prompt back will show more
        return None
    counts = f"its prompt has {tokens_in(seen.got)} tokens, and the reference's has {tokens_in(seen.right)}"
    return Diagnosis(causes.SOME_TEXT, f"the shortest is {text!r}: {counts}")


def _tidied(text: str) -> Iterator[str]:
    """These are what the usual kinds of tidying would make of a short text."""
    yield from (html.unescape(text), html.escape(text), unquote_plus(text), " ".join(text.split()))
    yield from (text.lower(), text.upper(), text.casefold(), text.expandtabs(4), text[1:], text[:-1])
    yield from (unicodedata.normalize(form, text) for form in ("NFC", "NFD", "NFKC"))
    yield unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    with suppress(UnicodeError):
        yield text.encode().decode("unicode_escape")
    yield from ("", " ", "\n", "\n\n", "...", "--", "\ufffd", "0", *string.punctuation)
