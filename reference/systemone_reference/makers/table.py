"""For each family whose original code was read, the changes that turn llama.cpp's row into the makers'.

They are made in order: first those that let more requests in, then those that change prompts and answers, and
last those that refuse. So the effect of each on a request can be seen before a later one hides it.
"""

from .. import answers, calibration, inputs, rules
from . import cuts, requests, wording
from .change import Change

CHANGES: dict[str, tuple[Change, ...]] = {
    "laya": (
        Change("any-number-of-levels", {"min_levels": 1, "max_levels": None}),
        Change("any-number-of-options", {"max_options": None}),
        Change("choice-from-a-list", adds_rule=requests.choice_from_a_list),
        Change("noul-keys-in-any-case", adds_rule=requests.lower_case_noul),
        Change("empty-description-printed", rewords=wording.empty_values_as_json),
        Change("parts-tokenized-apart", {"inputs": inputs.raw, "layout": cuts.head_in_parts}),
        Change("state-cut", {"layout": cuts.head_in_parts_then_cut}),
        Change("temperature-clamped", {"temperature": calibration.clamped}),
        Change(
            "entropy-confidence", {"choice_confidence": answers.low_entropy, "score_confidence": answers.low_entropy}
        ),
        Change("legend-as-text", {"legend": answers.plain_text}),
        Change("blank-id-refused", {"body_rules": (rules.state_not_null, requests.ids_not_blank)}),
        Change("blank-instructions-refused", adds_rule=requests.instructions_not_blank),
        Change("null-level-refused", adds_rule=requests.levels_not_null),
        Change("other-noul-keys-refused", adds_rule=requests.only_true_and_false),
    ),
}
