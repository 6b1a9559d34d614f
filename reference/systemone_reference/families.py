"""This is the family table. A row lists only what differs from USUAL. Only makers/families.py also names a family."""

from dataclasses import replace

from . import answers, budgets, calibration, inputs, labels, layouts, metadata, rules
from .model import Family, Revision
from .request import MAX_OPTIONS

USUAL = Family(
    name="",
    requires=(),
    body_rules=(rules.state_not_null,),
    question_rules=(rules.needs_instructions,),
    max_options=MAX_OPTIONS,
    min_levels=2,
    max_levels=10,
    order=rules.false_first,
    takes_media=False,
    takes_video=False,
    takes_speech=False,
    state=inputs.unchanged,
    inputs=inputs.raw,
    alphabet=labels.single_token_codes,
    labels=labels.from_alphabet,
    layout=layouts.label,
    both_orders=False,
    noul_ratings=None,
    bucket=calibration.four_buckets,
    temperature=calibration.as_stored,
    calibrates_media=True,
    choice_confidence=answers.above_uniform,
    score_confidence=answers.near_the_mode,
    score=answers.mean_level,
    legend=answers.as_sent,
)
UNLABELLED = replace(USUAL, alphabet=None, labels=None)

LFM3 = replace(
    UNLABELLED,
    body_rules=(),
    order=rules.true_first,
    takes_media=True,
    takes_video=True,
    inputs=inputs.with_zero_width_breaks,
    labels=labels.groups_then_pairs,
    layout=layouts.packed,
    choice_confidence=answers.top_probability,
    score_confidence=answers.top_probability,
    score=answers.median_level,
)

ROWS = (
    replace(USUAL, name="openjev", order=rules.true_first, takes_media=True, alphabet=labels.letters),
    replace(
        USUAL,
        name="lev",
        inputs=inputs.with_sorted_keys,
        both_orders=True,
        noul_ratings=9,
        bucket=calibration.three_buckets,
    ),
    replace(
        UNLABELLED, name="kev", requires=(metadata.box_end_token,), inputs=inputs.flattened, layout=layouts.pointer
    ),
    replace(USUAL, name="nimble", inputs=inputs.with_all_questions),
    replace(
        UNLABELLED,
        name="laya",
        requires=(metadata.mask_token, metadata.separator_token, metadata.head_budget),
        inputs=inputs.without_masks,
        layout=budgets.budgeted_head,
    ),
    replace(
        UNLABELLED,
        name="clef",
        order=rules.by_key_true_first,
        takes_media=True,
        inputs=inputs.for_spans,
        layout=layouts.joint_spans,
    ),
    replace(USUAL, name="pplx-decider", takes_media=True),
    replace(
        UNLABELLED,
        name="vllm-decision2",
        body_rules=(rules.state_is_payload,),
        question_rules=(rules.only_payloads,),
        order=rules.noul_as_written,
        inputs=inputs.for_spans,
        layout=layouts.separate_spans,
        choice_confidence=answers.low_entropy,
        score_confidence=answers.low_entropy,
        legend=answers.canonical_text,
    ),
    replace(
        USUAL,
        name="vllm-d3",
        body_rules=(),
        question_rules=(),
        takes_media=True,
        choice_confidence=answers.low_entropy,
        score_confidence=answers.low_entropy,
        legend=answers.canonical_text,
    ),
    replace(
        UNLABELLED,
        name="lfm2-d1",
        body_rules=(),
        order=rules.true_first,
        takes_media=True,
        labels=labels.groups_then_numbers,
    ),
    replace(
        UNLABELLED,
        name="lfm2-d1-omni",
        requires=(metadata.mask_token,),
        body_rules=(),
        question_rules=(rules.needs_instructions, rules.yes_and_no),
        takes_media=True,
        inputs=inputs.for_pieces,
        layout=budgets.budgeted_pieces,
        calibrates_media=False,
    ),
    replace(USUAL, name="granite-switch", order=rules.true_first),
    replace(
        USUAL,
        name="h2o-lightning",
        question_rules=(rules.choice_by_default, rules.yes_and_no),
        min_levels=1,
        max_levels=None,
        order=rules.true_first,
        takes_media=True,
        state=inputs.cut_and_quoted,
        inputs=inputs.quoted,
        alphabet=labels.from_metadata,
    ),
    replace(
        UNLABELLED,
        name="openbmb-minicpm-ocr-jev",
        requires=(metadata.two_classes,),
        body_rules=(rules.one_text_two_images,),
        question_rules=(rules.fixed_question,),
        order=rules.by_key,
        takes_media=True,
        inputs=inputs.with_escaped_state,
        layout=layouts.pooled,
    ),
    replace(LFM3, name="lfm3-d1"),
    replace(LFM3, name="lfm3-d1-omni", takes_speech=True),
)
FAMILIES = {family.name: family for family in ROWS}

# Oldest first. The rows above are those of the last.
REVISIONS = (
    Revision(
        "sixteen-families",
        alias="earlier",
        had={
            "openjev": {"takes_speech": True},
            "pplx-decider": {"takes_speech": True},
            "vllm-d3": {"takes_speech": True},
            "lfm2-d1": {"takes_speech": True},
            "h2o-lightning": {"takes_speech": True},
            "lfm3-d1": {"layout": layouts.label},
            "lfm3-d1-omni": {"layout": layouts.label},
        },
    ),
    Revision("packed-questions", alias="pinned"),
)
LATEST = REVISIONS[-1]


def find_revision(name: str) -> Revision:
    """Find a revision by its id or its alias."""
    for revision in REVISIONS:
        if name in (revision.id, revision.name):
            return revision
    raise ValueError(f"revision must be one of {', '.join(each.name for each in REVISIONS)}, not {name!r}")


def families_in(revision: Revision) -> dict[str, Family]:
    """Return the table with every later change undone."""
    families = dict(FAMILIES)
    for step in reversed(REVISIONS[REVISIONS.index(revision) :]):
        families |= {name: replace(families[name], **fields) for name, fields in step.had.items()}
        families = {name: family for name, family in families.items() if name not in step.lacked}
    return families
