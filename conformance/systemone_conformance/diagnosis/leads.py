"""From a wrong number to the operation that makes it, and to the switches that avoid it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from tempfile import NamedTemporaryFile

from systemone_fixtures.models.engine import steps_of
from systemone_fixtures.models.engine.steps import ATTENTION, Step
from systemone_fixtures.models.replicas import layers
from systemone_fixtures.models.replicas.files import replica_reference
from systemone_fixtures.models.replicas.projector_files import BLANK
from systemone_fixtures.models.replicas.series import one_by_one
from systemone_fixtures.traits import traits

from ..checks.context import CheckContext
from ..checks.trials.measurement import Measurement
from ..checks.trials.trial import Trial, plain
from ..comparison.compare import Comparison
from ..core import causes
from ..core.causes import Cause, Symptom, WrongInAttention, WrongInParts, WrongInTypes
from ..core.graphs import Lead, Tensor
from ..core.processes import USER_ENVIRONMENT
from ..core.setups import Setup
from ..oracle.parsing import prompts_of
from ..targets.llama.graphs import switches_of, watched_tensors, watcher
from .experiments import Experiments
from .failed_request import FailedRequest
from .tensors import first_wrong, matched, operations_of, suspects

# Of a prompt whose tensors are compared, and of those times its heads. More would take gigabytes.
MOST_TOKENS, MOST_ROWS = 4400, 40_000
MOST_EMBEDDINGS = 2**28
CLEAR_ON_A_PROBE = 0.05  # its attention is so sharp that it magnifies a GPU's rounding
# By the layer of a step.
PARTS: dict[str, str] = {kind: part for kind, (part, _) in layers.MIXING_PARTS.items()}
PARTS |= {"feed-forward": layers.FEED_FORWARD, "head": layers.HEAD}


def with_lead(context: CheckContext, ask: Experiments, trial: Trial, cause: Cause) -> tuple[Cause, Lead]:
    """The server's own tensors say best where the fault is. Without them, the suspects follow from the cause."""
    measured, setup, replica = ask.again(trial), trial.setup, trial.replica
    assert measured
    switches = _switches(context, ask, trial, measured)
    if setup.projector not in (None, BLANK) or (replica.tokens or 0) * replica.width > MOST_EMBEDDINGS:
        return cause, Lead(switches=switches)

    model, measured = replica_reference(setup.family, replica, setup.projector), _on_one_question(ask, setup, measured)
    query = measured.troubled or measured.plainest
    prompt, *others = prompts_of(model, query.request)
    count, heads = len(prompt.tokens), replica.shape.most_heads if replica.shape and replica.size != "narrow" else 1
    is_long = count > MOST_TOKENS or count * heads > MOST_ROWS  # then a short prompt shows the same operations
    steps = steps_of(model, prompts_of(model, trial.writer.lengths(21)[0].request)[0] if is_long else prompt)
    tensors = []
    if not (others or measured.trouble or is_long):
        tensors = _watched(context, context.trials.started_as(setup), query.request, measured.answers[query])

    if not (wrong := first_wrong(matches := matched(steps, tensors), measured.limit)):
        flash = setup.settings.flash_attention
        found = [each for step in _steps_for(cause, steps) for each in operations_of(step, count * is_long, flash)]
        return cause, Lead(tuple(found), switches=switches)
    cause = _settled_by(wrong.step, cause) if isinstance(cause, WrongInParts) else cause
    return cause, Lead(suspects(wrong, matches, tensors), wrong.step.name, wrong.error, switches)


def _settled_by(wrong: Step, cause: WrongInParts) -> WrongInParts:
    """The first wrong tensor decides among the parts that silencing could not tell apart."""
    if _is_in(wrong, cause.parts):
        return replace(cause, rivals=())
    part = PARTS.get(wrong.layer)
    is_open = part in cause.rivals or layers.THE_REST in cause.rivals
    return replace(cause, parts=(part,) if part else (), rivals=()) if is_open else cause


def _on_one_question(ask: Experiments, setup: Setup, measured: Measurement) -> Measurement:
    """The tensors of several prompts are mixed up, so one question that is wrong by itself stands for its request."""
    apart = [] if measured.trouble or not traits(setup.family).independent else one_by_one(measured.plainest)
    alone = (ask.measure(setup, [query]) for query in (apart if apart[1:] else ()))
    return next((each for each in alone if each.is_wrong), measured)


def on_a_probe(failed: FailedRequest) -> Lead | None:
    """It is None unless the server is seen to take the right tokens, and then to compute wrongly."""
    prompt, *others = prompts_of(failed.model, failed.request)
    if others or prompt.media or not (failed.takes_models and failed.seen.same_count):
        return None
    setup = replace(failed.setup, settings=plain(failed.setup.settings), fine_cache=False)
    if not (tensors := _watched(failed.context, setup, failed.request, failed.seen)):
        return None
    matches = matched(steps_of(failed.context.model, prompt), tensors)
    wrong = first_wrong(matches, failed.allowed)
    if not wrong or wrong is matches[0] or wrong.error < CLEAR_ON_A_PROBE:
        return None
    return Lead(suspects(wrong, matches, tensors), wrong.step.name, wrong.error)


def _switches(context: CheckContext, ask: Experiments, trial: Trial, measured: Measurement) -> tuple[str, ...]:
    """Some switches add noise, and with it a wider limit. So the answers must also come much nearer."""

    def mends(switch: str) -> bool:
        now = ask.again(switched := replace(trial, setup=_switched(trial.setup, switch), varies=()))
        is_nearer = now and now.answers and (measured.trouble or now.distance < measured.distance / 2)
        return bool(is_nearer) and ask.is_mended_in(switched, trial)

    said = context.survey.description
    return tuple(filter(mends, switches_of(said.build.backend) if said.implementation else ()))


def _switched(setup: Setup, *switches: str) -> Setup:
    return replace(setup, settings=replace(setup.settings, switches=switches))


def _watched(context: CheckContext, setup: Setup, request: str, seen: Comparison) -> list[Tensor]:
    """To be watched, the server computes one operation at a time. If that mends it, its tensors show nothing."""
    if not (context.survey.description.implementation and (library := watcher())):
        return []
    with NamedTemporaryFile(prefix="systemone-") as file:
        preloaded = f"LD_PRELOAD={library} {USER_ENVIRONMENT.get('LD_PRELOAD', '')}"
        context.servers.get(setup := _switched(setup, preloaded, f"SYSTEMONE_TENSORS={file.name}"))
        file.seek(0, 2)  # past its warm-up
        now = replace(seen, got=context.servers.try_send(setup, request))
        context.servers.close()
        return watched_tensors(file) if now.samples and now.gap > seen.gap / 2 else []


def _steps_for(cause: Cause, steps: Sequence[Step]) -> list[Step]:
    match cause:
        case WrongInTypes(types, in_lookup):
            operation = "GET_ROWS" if in_lookup else "MUL_MAT"
            return [step for step in steps if step.weight_type in types and operation in step.operations]
        case WrongInAttention() | Symptom(causes.SERVED_ATTENTION.name):
            return [step for step in steps if step.operations == ATTENTION]
        case WrongInParts(_, parts):
            return [step for step in steps if _is_in(step, (*parts, *cause.rivals))]
    return []


def _is_in(step: Step, parts: Collection[str]) -> bool:
    part = PARTS.get(step.layer)
    if (not parts or layers.THE_REST in parts) and part in (None, layers.HEAD):
        return True
    is_matching = layers.MATCHES in parts and part in (layers.ATTENTION, layers.WINDOW)
    return part in parts or is_matching or (layers.ADAPTERS in parts and "MUL_MAT_ID" in step.operations)
