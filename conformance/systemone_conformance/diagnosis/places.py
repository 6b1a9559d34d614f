"""The places where a replica's fault can lie. Each `in_` function looks for it in one."""

from collections.abc import Sequence
from dataclasses import replace

from systemone_fixtures.models.replicas import layers
from systemone_fixtures.models.replicas.files import parts_of
from systemone_fixtures.models.replicas.lineages import LINEAGES
from systemone_fixtures.models.replicas.projector_files import BLIND, UNIFORM, altered, in_f32, type_of
from systemone_fixtures.models.replicas.replica import LOOKUP
from systemone_fixtures.models.replicas.series import one_by_one
from systemone_fixtures.models.replicas.weight_types import BLOCKS
from systemone_fixtures.traits import traits

from ..checks.trials.measurement import Measurement
from ..checks.trials.trial import BASE, MEDIA, PLAIN, RANGE, WEIGHTS, Trial, changed
from ..core import causes
from ..core.causes import Conditions, WrongInAttention, WrongInParts, WrongInTypes
from ..core.setups import USUAL, Settings
from .diagnosis import Diagnosis
from .experiments import Experiments

MIXERS = (layers.DELTA_NET, layers.CONVOLUTION, layers.ATTENTION, layers.WINDOW, layers.HEAD)  # of tokens
SLIGHT = 20  # times the limit


def needed_setting(ask: Experiments, trial: Trial) -> str:
    """This is the one of the user's own settings that the fault needs, if there is one."""
    said, settings = ask.served, trial.setup.settings
    changes = {
        f"{said.threads} threads": replace(settings, threads=USUAL.threads),
        f"a micro-batch of {said.batch}": replace(settings, batch=settings.batch or USUAL.batch),
        "the warm-up or --fit": replace(settings, quick_start=True),
    }
    changes = changes if trial.setup.is_as_served or not settings.batch else {}
    if ask.has_several_devices and not settings.placement:
        changes["several GPUs"] = replace(settings, placement=("-sm", "none"))
    for words, other in changes.items():
        if ask.is_mended_in(replace(trial, setup=replace(trial.setup, settings=other)), trial):
            return words
    return ""


def in_attention_settings(ask: Experiments, trial: Trial, measured: Measurement) -> Diagnosis:
    """The trial is right with an f32 cache and without flash attention."""
    if "flash_attention" not in trial.varies:
        cause = causes.SERVED_ATTENTION.of("media" if trial.requirement == MEDIA else "text")
        return Diagnosis(replace(cause, conditions=replace(ask.conditions(trial, measured), only_with=trial.only_with)))
    kin = [each for each in ask.trials.values() if "flash_attention" in each.varies]
    wrong, right, fault = ask.sorted_out(kin)
    common = in_common([each.setup.settings for each in wrong], [each.setup.settings for each in right])
    return Diagnosis(replace(common, conditions=ask.conditions(wrong[0], fault)), simplest=wrong[0])


def in_common(wrong: Sequence[Settings], right: Sequence[Settings]) -> WrongInAttention:
    """This is what the wrong settings share that no right one has."""
    caches = tuple(dict.fromkeys(each.cache_types[0] for each in wrong if each.cache_types))
    flash, *others = {each.flash_attention for each in wrong}
    found = WrongInAttention("" if others else "with" if flash else "without", caches)
    if not others and all(each.flash_attention != flash for each in right) and (flash or not caches):
        return replace(found, caches=())
    is_sometimes_right = any(each.cache_types and each.cache_types[0] in caches for each in right)
    return found if is_sometimes_right else replace(found, flash_attention="")


def in_scheduling(ask: Experiments, trial: Trial, measured: Measurement) -> Diagnosis | None:
    """The request may be right when it has the server to itself, or when each of its questions has."""
    if not (query := measured.troubled or measured.worst_alone):
        return None
    setup, settings = trial.setup, trial.setup.settings
    if not ask.is_wrong_alone(setup, query):
        return Diagnosis(
            causes.ONLY_WHEN.of("beside-others" if trial.name.endswith("together") else "after-others"), query.what
        )
    roomy = replace(setup, settings=replace(settings, slots=None, batch=USUAL.batch, context=USUAL.context, cache=None))
    roomy = roomy if settings.batch else setup
    if roomy != setup and not ask.is_wrong_alone(roomy, query):
        needs_no_small_batch = ask.is_wrong_alone(replace(setup, settings=replace(settings, batch=USUAL.batch)), query)
        circumstance = "one-slot" if settings.slots == 1 else "own-caches" if needs_no_small_batch else "small-batches"
        return Diagnosis(causes.ONLY_WHEN.of(circumstance), query.what)
    apart = one_by_one(query) if traits(setup.family).independent and trial.requirement != MEDIA else []
    if len(apart) > 1 and not any(ask.is_wrong_alone(roomy, each) for each in apart):
        return Diagnosis(causes.SEVERAL_QUESTIONS, query.what)
    return None


def in_weight_type(ask: Experiments, trial: Trial) -> Diagnosis | None:
    """This gives the same cause, whichever of the wrong types it starts from."""
    if trial.requirement not in (WEIGHTS, RANGE) or (trial.only_with and not trial.replica.is_made_to_measure):
        return None
    if trial.replica.stretched and ask.fails(replace(trial, setup=changed(trial.setup, weights="F32"))):
        return None  # it has another shape than the base, and that is what the fault needs
    kin = [each for each in ask.trials.values() if each.requirement == trial.requirement]
    kin = [each for each in kin if each.only_with == trial.only_with and each.setup.settings == PLAIN]
    kin = [each for each in kin if each.replica.lookup_only == trial.replica.lookup_only]
    if trial.id == BASE:  # most of an exact replica is in F32 too
        kin = [each for each in kin if not each.replica.exact]
        if any(ask.fails(each) for each in kin if each.replica.weights in BLOCKS):
            return None  # it is wrong in any type whose noise does not hide it
    wrong, right, fault = ask.sorted_out(sorted(kin, key=lambda each: not each.replica.exact))  # the clearest first
    types = list(dict.fromkeys(each.replica.weights for each in kin))
    wrong_types = tuple(name for name in types if any(each.replica.weights == name for each in wrong))
    right_types = tuple(name for name in types if name in {each.replica.weights for each in right} - {*wrong_types})
    if trial.id == BASE and not right:
        return None
    cause, is_clear = WrongInTypes(wrong_types, right=right_types or ("F32",)), fault.distance > 2 * fault.limit
    without_lookup = changed(wrong[0].setup, silent=(LOOKUP,))
    if trial.id != BASE and (fault.trouble or is_clear) and not ask.measure(without_lookup, fault.telling).is_wrong:
        return Diagnosis(replace(cause, in_lookup=True), simplest=wrong[0])
    conditions = replace(ask.conditions(wrong[0], fault), only_with=trial.only_with)
    return Diagnosis(replace(cause, conditions=conditions), simplest=wrong[0])


def in_range(ask: Experiments, trial: Trial, measured: Measurement) -> Diagnosis | None:
    """To silence the feed-forward networks would silence the loud values too, and so blame them for any overflow."""
    if trial.requirement != RANGE or trial.replica.weights != "F32":
        return None
    is_elsewhere = ask.measure(changed(trial.setup, silent=(layers.MATCHES,)), measured.telling).is_wrong
    return Diagnosis(causes.TOO_LOUD.of("stream" if is_elsewhere else "scores"))


def in_parts(ask: Experiments, trial: Trial, measured: Measurement) -> WrongInParts:
    """This finds the fewest parts of the model that must be silenced to make it right."""

    def without(*silent: str) -> Measurement:
        return ask.measure(changed(trial.setup, silent=silent), measured.telling)

    architecture = (trial.replica.shape or LINEAGES[trial.setup.family]).architecture
    parts = parts_of(trial.setup.family, trial.replica)
    if trial.replica.tokens or (bare := without(*parts)).is_wrong:  # no block knows the size of the vocabulary
        return WrongInParts(architecture, ())
    needed = parts
    # Attention carries the faults of other tokens to the one that is read, so to silence it can hide another part's.
    for part in sorted(parts, key=lambda part: part not in (layers.ATTENTION, layers.WINDOW)):
        if not without(*(others := [other for other in needed if other != part])).is_wrong:
            needed = others
    # Options that are read at one and the same token all score alike until something mixes the tokens.
    if bare.is_flat and set(parts).intersection(MIXERS) <= set(needed):
        return WrongInParts(architecture, ())
    # A slight fault can vanish when a part beside it is silenced. Such parts cannot be told from the faulty one.
    # Nor can they from a delta net, which carries faults as attention does.
    is_in_doubt = len(needed) == 1 and not measured.trouble and measured.distance <= SLIGHT * measured.limit
    is_in_doubt = is_in_doubt or needed == [layers.DELTA_NET]
    around = (layers.ATTENTION, layers.WINDOW) if needed == [layers.MATCHES] else ()
    others = [part for part in parts if part not in (*needed, *around, layers.MATCHES)]
    tried = {part: without(part) for part in others if is_in_doubt and needed != [layers.ADAPTERS]}
    rivals = tuple(part for part, each in tried.items() if not (each.is_wrong or each.is_flat))
    # Where all options then score alike, no fault of any other part could have shown.
    rivals += (layers.THE_REST,) if without(*needed).is_flat else ()
    return WrongInParts(architecture, tuple(needed), rivals=rivals)


def in_media(ask: Experiments, trial: Trial, measured: Measurement) -> Diagnosis:
    """A blind projector computes as much as the released one, but sees only the size of what it is given. A uniform
    one gives the same vector for every position.
    """
    for query, answer in measured.answers.items():
        if not answer.same_count:
            return Diagnosis(replace(causes.MEDIA_COUNT, conditions=Conditions(request=query.what)), answer.difference)
    which, weights = trial.setup.projector, type_of(trial.setup.projector)
    if weights != "F32" and not ask.measure(replace(trial.setup, projector=in_f32(which)), measured.telling).is_wrong:
        when = Conditions(request=measured.telling[0].what, only_with=f"a projector in {weights}")
        return Diagnosis(replace(causes.PROJECTOR.of(weights), conditions=when))
    plainest_is_right = bool(measured.groups) and measured.groups[0] not in measured.wrong_groups
    blind, uniform = (replace(trial.setup, projector=altered(which, how)) for how in (BLIND, UNIFORM))
    if not ask.measure(blind, measured.telling).is_wrong:
        cause = causes.PROJECTOR_INPUT
    elif measured.trouble or not ask.measure(uniform, measured.telling).is_wrong:
        cause = causes.PROJECTOR
    else:
        cause = causes.MEDIA_POSITIONS if plainest_is_right else causes.READING_MEDIA
    simplest = measured.telling[0] if plainest_is_right or measured.trouble else measured.groups[0][0]
    return Diagnosis(replace(cause, conditions=Conditions(request=simplest.what)))
