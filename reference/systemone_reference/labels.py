"""This module picks the tokens that stand for a question's options."""

from collections.abc import Iterable, Sequence
from itertools import chain
from string import ascii_letters, ascii_lowercase, ascii_uppercase

from .model import Engine, Model
from .request import MAX_OPTIONS
from .values import BadModel, Label, Question, Refusal, Tokens

LETTER_PAIRS = [first + second for first in ascii_uppercase for second in ascii_uppercase]
LETTER_CODES = [*ascii_uppercase, *LETTER_PAIRS]
NUMBER_CODES = [f"{n:02}" for n in range(MAX_OPTIONS)]
SPARE_CODES = [*ascii_uppercase, *NUMBER_CODES[:100], *ascii_lowercase, *(f"#{n}" for n in range(200)), *LETTER_PAIRS]
NOUL_WORDS = {"true": ("yes", "Yes", "YES"), "false": ("no", "No", "NO")}


def single_tokens(engine: Engine, texts: Iterable[str]) -> Tokens:
    """Return the token of each text that is exactly one token, without repeats."""
    encoded = (engine.tokenize(text, special=False) for text in texts)
    return tuple(dict.fromkeys(tokens[0] for tokens in encoded if len(tokens) == 1))


# An alphabet is fixed when the model loads. Its length is the most options that a question can have.


def letters(engine: Engine) -> tuple[Label, ...]:
    """The labels are A to Z, then a to z. The template spells them out itself."""
    labels = tuple(Label(None, single_tokens(engine, [letter])) for letter in ascii_uppercase + ascii_lowercase)
    if not all(label.tokens for label in labels):
        raise BadModel("each of the letters A-Z and a-z must be a single token")
    return labels


def single_token_codes(engine: Engine) -> tuple[Label, ...]:
    """The labels are A to Z, then AA to ZZ, less any that is not one token."""
    labels = (Label(code, single_tokens(engine, [code])) for code in LETTER_CODES)
    return tuple(label for label in labels if label.tokens)[:MAX_OPTIONS]


def from_metadata(engine: Engine) -> tuple[Label, ...]:
    texts = engine.label_texts
    if not texts or len(single_tokens(engine, texts)) != len(texts):
        raise BadModel("it needs decision.labels, each a single token and all different")
    return tuple(Label(text, single_tokens(engine, [text])) for text in texts)


# The labels of one question, in the order of its options.


def from_alphabet(model: Model, question: Question) -> tuple[Label, ...]:
    ratings = model.family.noul_ratings if question.type == "noul" else None
    return model.alphabet[: ratings or len(question.options)]


def groups_then_numbers(model: Model, question: Question) -> tuple[Label, ...]:
    """Past 26 options, all the codes are numbers: 00, 01, ..."""
    return groups(model.engine, question, LETTER_CODES if len(question.options) <= 26 else NUMBER_CODES)


def groups_then_pairs(model: Model, question: Question) -> tuple[Label, ...]:
    """Past 26 options, the codes go on with AA, AB, ..."""
    return groups(model.engine, question, LETTER_CODES)


def groups(engine: Engine, question: Question, codes: Sequence[str]) -> tuple[Label, ...]:
    """Each label has several spellings: yes/Yes/YES, a level's digit, or a code with and without a space."""
    keys = [option.key for option in question.options]
    if question.type != "choice":
        words = tuple(Label(key, single_tokens(engine, NOUL_WORDS.get(key, [key]))) for key in keys)
        if not all(label.tokens for label in words):
            raise Refusal(f"the model has no single token for an answer to a {question.type}", 500)
        return words

    if all(len(key) == 1 and key in ascii_letters for key in keys):
        codes = keys
    labels: list[Label] = []
    taken: set[int] = set()
    spares = iter(SPARE_CODES)  # a spare that was passed over once can never be used later
    for wanted in codes[: len(keys)]:
        for code in chain([wanted], spares):
            if (token := single_tokens(engine, [code])) and token[0] not in taken:
                taken.add(token[0])
                labels.append(Label(code, single_tokens(engine, [code, " " + code])))
                break
        else:
            raise Refusal(f"the model has too few single-token labels for {len(keys)} options")
    return tuple(labels)
