"""These changes turn llama.cpp's row into the makers', for each family whose original code was read.

They are made in order: first those that let more requests in, then those that change prompts and answers, and
last those that refuse.
docs/makers.md names the source of each family's changes.
"""

from .. import answers, inputs, labels, rules, text
from ..model import Formula
from . import codes, cuts, escaping, requests, tokens, wording
from .answers import clamped, plain_text
from .change import Change


def confidence(name: str, formula: Formula) -> Change:
    return Change(name, {"choice_confidence": formula, "score_confidence": formula})


NULL_STATE = Change("null-state-answered", {"body_rules": ()})
NO_INSTRUCTIONS = Change("instructions-optional", drops_rule=rules.needs_instructions)
ONE_LEVEL = Change("one-level-answered", {"min_levels": 1})
MANY_LEVELS = Change("many-levels-answered", {"max_levels": None})
MANY_OPTIONS = Change("many-options-answered", {"max_options": None})

UNESCAPED_SPANS = Change("span-marker-kept", {"inputs": escaping.for_spans_unescaped})
EMPTY_PRINTED = Change("empty-description-printed", rewords=wording.empty_values_as_json)
PYTHON_INSTRUCTIONS = Change("instructions-as-python", rewords=wording.instructions_as_python)
NOUL_AS_PYTHON = Change("noul-as-python", adds_rule=requests.noul_as_python)
COMPOSED = Change("text-composed", wraps=tokens.composing)

TOP_CONFIDENCE = confidence("top-confidence", answers.top_probability)
TEXT_LEGEND = Change("legend-as-json-text", {"legend": plain_text})

BLANK_ID = Change("blank-id-refused", adds_body_rule=requests.ids_not_blank)
BLANK_INSTRUCTIONS = Change("blank-instructions-refused", adds_rule=requests.instructions_not_blank)
OTHER_NOUL_KEYS = Change("other-noul-keys-refused", adds_rule=requests.only_true_and_false)

LFM3 = (
    Change("many-options-answered", {"max_options": len(labels.LETTER_CODES)}),
    Change("letter-keys-as-labels", {"labels": codes.own_letters_or_pairs}),
    NOUL_AS_PYTHON,
    Change("key-spaced-before-escaping", rewords=escaping.spaced_keys),
    Change("keys-kept-apart", {"state": escaping.state_before_zero_width}),
    BLANK_INSTRUCTIONS,
    Change("only-text-accepted", adds_rule=requests.only_text),
)

CHANGES: dict[str, tuple[Change, ...]] = {
    "openjev": (
        MANY_LEVELS,
        EMPTY_PRINTED,
        Change("state-as-python", {"state": wording.python_unless_object}),
        COMPOSED,
    ),
    "lev": (
        NO_INSTRUCTIONS,
        PYTHON_INSTRUCTIONS,
        Change("description-as-ascii", rewords=wording.descriptions_as_ascii),
        Change("empty-noul-description-printed", rewords=wording.empty_noul_shown, wraps=wording.erasing),
        COMPOSED,
        confidence("gini-confidence", answers.gini_concentration),
        Change("one-option-refused", adds_rule=requests.two_options),
        OTHER_NOUL_KEYS,
        Change("scalars-refused", adds_body_rule=rules.state_is_payload, adds_rule=requests.no_scalars),
    ),
    "kev": (
        NULL_STATE,
        NO_INSTRUCTIONS,
        ONE_LEVEL,
        MANY_LEVELS,
        Change("empty-description-keeps-colon", rewords=wording.empty_containers_shown, wraps=wording.erasing),
        COMPOSED,
        Change("legend-as-outline", {"legend": text.flatten}),
    ),
    "nimble": (
        COMPOSED,
        BLANK_ID,
        BLANK_INSTRUCTIONS,
        Change("blank-state-refused", adds_body_rule=requests.state_not_blank),
        Change("blank-key-refused", adds_rule=requests.keys_not_blank),
    ),
    "laya": (
        ONE_LEVEL,
        MANY_LEVELS,
        MANY_OPTIONS,
        Change("choice-from-a-list", adds_rule=requests.choice_from_a_list),
        Change("noul-keys-in-any-case", adds_rule=requests.lower_case_noul),
        Change("parts-tokenized-apart", {"layout": cuts.head_in_parts}),
        Change("keys-kept-apart", {"inputs": inputs.raw}),  # the layout above removes masks from the finished text
        Change("state-cut", {"layout": cuts.head_in_parts_then_cut}),
        EMPTY_PRINTED,
        COMPOSED,
        Change("temperature-clamped", {"temperature": clamped}),
        confidence("entropy-confidence", answers.low_entropy),
        TEXT_LEGEND,
        BLANK_ID,
        BLANK_INSTRUCTIONS,
        Change("empty-instructions-refused", adds_rule=requests.instructions_not_empty),
        Change("null-level-refused", adds_rule=requests.levels_not_null),
        OTHER_NOUL_KEYS,
    ),
    "clef": (
        UNESCAPED_SPANS,
        NULL_STATE,
        Change("id-as-instructions", drops_rule=rules.needs_instructions, rewords=wording.id_as_instructions),
        ONE_LEVEL,
        MANY_LEVELS,
        MANY_OPTIONS,
        Change("long-state-cut", wraps=cuts.spans_then_cut),
        Change("null-noul-undescribed", adds_rule=requests.null_noul_as_nothing, wraps=wording.erasing),
        COMPOSED,
        TOP_CONFIDENCE,
    ),
    "pplx-decider": (NO_INSTRUCTIONS, COMPOSED),
    "vllm-decision2": (UNESCAPED_SPANS, COMPOSED),
    "vllm-d3": (
        COMPOSED,
        OTHER_NOUL_KEYS,
        Change("empty-key-refused", adds_rule=requests.keys_not_empty),
        Change("alike-levels-refused", adds_rule=requests.distinct_levels),
    ),
    "lfm2-d1": (
        Change("letter-keys-as-labels", {"labels": codes.own_letters_or_numbers}),
        PYTHON_INSTRUCTIONS,
        Change("description-as-python", rewords=wording.descriptions_as_python),
        NOUL_AS_PYTHON,
        TOP_CONFIDENCE,
    ),
    "lfm2-d1-omni": (
        Change("piece-marker-kept", {"inputs": escaping.for_pieces_unescaped}),
        PYTHON_INSTRUCTIONS,
        Change("keys-kept-apart", {"state": escaping.state_before_bars}, rewords=escaping.descriptions_before_bars),
        TOP_CONFIDENCE,
        TEXT_LEGEND,
    ),
    "lfm3-d1": LFM3,
    "lfm3-d1-omni": LFM3,
}
