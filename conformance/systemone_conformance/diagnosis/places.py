"""The places where a fault can lie. Each function looks for it in one, and says what it found there."""

from dataclasses import replace

from systemone_fixtures.models.replicas import layers
from systemone_fixtures.models.replicas.files import BLIND, UNIFORM, parts_of
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.replica import LOOKUP
from systemone_fixtures.models.replicas.series import one_by_one
from systemone_fixtures.models.replicas.weight_types import BLOCKS
from systemone_fixtures.traits import traits

from ..checks.trials.catalogue import ATTENTION, BASE, MEDIA, WEIGHTS, Trial, changed
from ..checks.trials.measurement import Measurement
from ..core.checks import USUAL
from . import words
from .diagnosis import Diagnosis
from .experiments import Inquiry

MIXERS = (layers.DELTA_NET, layers.CONVOLUTION, layers.ATTENTION, layers.WINDOW, layers.HEAD)  # of tokens
SLIGHT = 20  # times the limit


def numerics(*phrases: str) -> Diagnosis:
    return Diagnosis("numerics", " ".join(filter(None, phrases)))


def in_attention_settings(ask: Inquiry, trial: Trial, seen: Measurement) -> Diagnosis:
    """For a trial that is right with an f32 cache and without flash attention."""
    if not trial.varies:
        where = "in the attention over media" if trial.requirement == MEDIA else "in attention"
        found = "right with an f32 KV cache and no flash attention, but with the server's own settings wrong"
        return numerics(found, where, ask.lengths(trial, seen))
    kin = [each for each in ask.trials(trial).values() if each.requirement == ATTENTION and each.varies]
    wrong, right, fault = ask.sorted_out(kin)
    settings = words.of_attention([each.setup.settings for each in wrong], [each.setup.settings for each in right])
    return numerics("wrong in attention", settings, ask.lengths(wrong[0], fault))


def in_scheduling(ask: Inquiry, trial: Trial, seen: Measurement) -> Diagnosis | None:
    """Whether the request is right when it has the server to itself, or when each of its questions has."""
    if not (query := seen.troubled or seen.worst_alone):
        return None
    setup, settings = trial.setup, trial.setup.settings
    if not ask.is_wrong_alone(setup, query):
        company = "beside other requests" if trial.together else "after other requests"
        return Diagnosis("server", f"right alone on a fresh server, but wrong {company}", note=query.what)

    roomy = replace(setup, settings=replace(settings, slots=None, batch=USUAL.batch, context=USUAL.context, cache=None))
    if roomy != setup and not ask.is_wrong_alone(roomy, query):
        tight = "one slot" if settings.slots == 1 else f"batches of {settings.batch} tokens"
        return Diagnosis("server", f"right with the usual slots and batches, but wrong with {tight}", note=query.what)

    apart = one_by_one(query) if traits(setup.family).independent and trial.requirement != MEDIA else []
    if len(apart) > 1 and not any(ask.is_wrong_alone(roomy, each) for each in apart):
        return Diagnosis("server", "each question is right alone, but wrong where they share a state", note=query.what)
    return None


def in_weight_type(ask: Inquiry, trial: Trial) -> Diagnosis | None:
    """It gives the same words, whichever of the wrong types it starts from."""
    if trial.requirement != WEIGHTS or trial.only_with:
        return None
    kin = [each for each in ask.trials(trial).values() if each.requirement == WEIGHTS and not each.only_with]
    wrong, right, fault = ask.sorted_out(kin)
    wrong_types, right_types = ([each.replica.weights for each in trials] for trials in (wrong, right))
    if trial.id == BASE and (not right or BLOCKS.keys() & wrong_types):
        return None  # it is wrong in any type whose noise does not hide it
    is_clear = fault.trouble or fault.distance > 2 * fault.limit
    if trial.id != BASE and is_clear and not ask.is_wrong(changed(wrong[0].setup, silent=(LOOKUP,)), fault.telling):
        where = f"in {LOOKUP}"
    else:
        where = ask.lengths(wrong[0], fault)
    return numerics(f"right in {words.listed(right_types or ['F32'])}, wrong in {words.listed(wrong_types)}", where)


def faulty_parts(ask: Inquiry, trial: Trial, seen: Measurement) -> list[str]:
    """The fewest parts of the model that must be silenced to make it right. Nothing if all of them do not."""
    silent = parts_of(trial.setup.family, trial.replica)
    bare = ask.meter.measure(changed(trial.setup, silent=tuple(silent)), seen.telling)
    if bare.is_wrong:
        return []
    mixers = [part for part in silent if part in MIXERS]
    for part in list(silent):
        others = [other for other in silent if other != part]
        if not ask.is_wrong(changed(trial.setup, silent=tuple(others)), seen.telling):
            silent = others
    # Options that are read at one and the same token all score alike until something mixes the tokens.
    return [] if bare.is_flat and set(mixers) <= set(silent) else silent


def rivals(ask: Inquiry, trial: Trial, seen: Measurement, parts: list[str]) -> list[str]:
    """A slight fault can vanish when a part beside it is silenced. Such parts cannot be told from the faulty one."""
    if len(parts) != 1 or seen.trouble or seen.distance > SLIGHT * seen.limit or parts[0] == layers.ADAPTERS:
        return []
    around = (layers.ATTENTION, layers.WINDOW) if parts[0] == layers.MATCHES else ()
    others = [part for part in parts_of(trial.setup.family, trial.replica) if part not in (*parts, *around)]
    without = {part: ask.meter.measure(changed(trial.setup, silent=(part,)), seen.telling) for part in others}
    return [part for part, each in without.items() if not (each.is_wrong or each.is_flat or part == layers.MATCHES)]


def of_parts(trial: Trial, parts: list[str], instead: list[str]) -> str:
    architecture = LINEAGES[trial.setup.family].architecture
    if not parts:
        return f"whichever parts of {architecture} are silenced: in its embeddings, its norms, its head or the readout"
    return f"in {' or '.join([words.listed(parts), *instead])} of {architecture}"


def in_media(ask: Inquiry, trial: Trial, seen: Measurement) -> Diagnosis:
    """A blind projector computes as much as the released one, but sees only the size of what it is given. A uniform
    one gives the same vector for every position.
    """
    if miscounted := [each for each in seen.answers if each.got.tokens != each.right.tokens]:
        first = miscounted[0]
        note = f"the prompt has {first.got.tokens} positions instead of {first.right.tokens}"
        return Diagnosis("media", f"{first.query.what} takes a wrong number of positions", note=note)
    telling = seen.telling
    plainest_is_right = bool(seen.groups) and seen.groups[0] not in seen.wrong_groups
    what = f"for {telling[0].what}" if plainest_is_right or seen.trouble else f"even for {seen.answers[0].query.what}"
    if not ask.is_wrong(replace(trial.setup, projector=BLIND), telling):
        return Diagnosis("media", f"the projector is right, but what it is given is wrong, {what}")
    if not ask.is_wrong(replace(trial.setup, projector=UNIFORM), telling) or seen.trouble:
        return numerics("wrong in the projector,", what)
    if plainest_is_right:
        return Diagnosis("media", f"what the projector gives is put in wrong positions, or among wrong tokens, {what}")
    return numerics("wrong in how the text model reads media: their positions, rotation or mask,", what)
