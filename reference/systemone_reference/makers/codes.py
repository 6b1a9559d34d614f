"""In the makers' labels, keys that are single letters stand for themselves, in any script and with spaces around."""

from ..labels import groups, groups_then_numbers, groups_then_pairs
from ..model import Model
from ..values import Label, Question


def own_letters_or_numbers(model: Model, question: Question) -> tuple[Label, ...]:
    return own_letters(model, question) or groups_then_numbers(model, question)


def own_letters_or_pairs(model: Model, question: Question) -> tuple[Label, ...]:
    return own_letters(model, question) or groups_then_pairs(model, question)


def own_letters(model: Model, question: Question) -> tuple[Label, ...]:
    """Return the keys as labels if every key is a letter, and otherwise nothing."""
    keys = [option.key.strip() for option in question.options]
    return groups(model.engine, question, keys) if all(len(key) == 1 and key.isalpha() for key in keys) else ()
