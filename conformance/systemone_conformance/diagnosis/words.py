"""The phrases that say where a fault lies."""

from collections.abc import Sequence

from ..core.checks import Settings

MOST_LENGTHS = 7  # to list


def listed(items: Sequence[object]) -> str:
    """
    >>> listed([1]), listed([1, 2, 3])
    ('1', '1, 2 and 3')
    """
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def tokens(count: int) -> str:
    return "1 token" if count == 1 else f"{count:,} tokens"


def of_lengths(wrong: Sequence[int], right: Sequence[int]) -> str:
    """Both are in ascending order.

    >>> of_lengths([32, 70], [8, 31]), of_lengths([1, 2], [3]), of_lengths([5, 9], [8]), of_lengths([5, 9], [])
    ('from 32 tokens on', 'up to 2 tokens', 'at 5 and 9 tokens', '')
    """
    if not wrong or not right:
        return ""
    if wrong[0] > right[-1]:
        return f"from {wrong[0]:,} tokens on"
    if wrong[-1] < right[0]:
        return f"up to {tokens(wrong[-1])}"
    return f"at {listed(wrong)} tokens" if len(wrong) <= MOST_LENGTHS else "at most lengths"


def of_attention(wrong: Sequence[Settings], right: Sequence[Settings]) -> str:
    """What the wrong settings have in common that no right one has."""
    flash, caches = {each.flash_attention for each in wrong}, _caches(wrong)
    like_them = [each for each in right if each.flash_attention in flash]
    mode = "" if len(flash) > 1 else "with flash attention" if True in flash else "without flash attention"
    if mode and not like_them and (True in flash or not caches):
        return mode
    if not set(caches) & set(_caches(right)):
        mode = ""
    return " ".join(filter(None, [mode, "and" if mode else "with", f"a KV cache of {' or '.join(caches)}"]))


def _caches(settings: Sequence[Settings]) -> list[str]:
    return list(dict.fromkeys(each.cache_types[0] for each in settings if each.cache_types))
