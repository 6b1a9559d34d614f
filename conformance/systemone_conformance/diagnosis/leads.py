"""From a trial that fails to the operation that is wrong, and to the switches that avoid it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from tempfile import NamedTemporaryFile

from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.engine.steps import ATTENTION, Step
from systemone_fixtures.models.file import Encoded, ModelFile
from systemone_fixtures.models.replicas import layers
from systemone_fixtures.models.replicas.files import replica_file, replica_reference
from systemone_fixtures.models.replicas.projector_files import BLANK
from systemone_fixtures.models.replicas.requests import Query

from ..checks.context import CheckContext
from ..checks.trials.measurement import Measurement
from ..checks.trials.trial import Trial
from ..core import causes
from ..core.causes import Cause, Symptom, WrongInAttention, WrongInParts, WrongInTypes
from ..core.graphs import Lead, Operand, Operation, Tensor
from ..core.processes import USER_ENVIRONMENT
from ..core.setups import Setup
from ..oracle.parsing import prompts_of
from ..targets.llama.graphs import switches_of, watched_tensors, watcher
from .places import Experiments
from .tensors import first_wrong, matched, suspects

MOST_TOKENS = 4400  # of a prompt whose tensors are compared. Those of a longer one would take gigabytes.
MOST_EMBEDDINGS = 2**28
# By the layer of a step.
PARTS = {kind: part for kind, (part, _) in layers.MIXING_PARTS.items()} | {
    "feed-forward": layers.FEED_FORWARD,
    "head": layers.HEAD,
}


def with_lead(context: CheckContext, ask: Experiments, trial: Trial, cause: Cause) -> tuple[Cause, Lead]:
    """The server's own tensors say best where the fault is. Without them, the suspects follow from the cause."""
    seen, replica = ask.again(trial), trial.replica
    assert seen
    lead = Lead(switches=_switches(context, ask, trial, seen))
    if trial.setup.projector not in (None, BLANK) or (replica.tokens or 0) * replica.width > MOST_EMBEDDINGS:
        return cause, lead

    model, query = replica_reference(trial.setup.family, replica, trial.setup.projector), seen.troubled or seen.plainest
    prompt, *others = prompts_of(model, query.request)
    count, file = len(prompt.tokens), replica_file(trial.setup.family, replica)
    assert isinstance(model.engine, NumpyEngine)
    if count > MOST_TOKENS:  # a short prompt has the same operations
        prompt = prompts_of(model, trial.writer.lengths(21)[0].request)[0]
    steps = model.engine.steps(prompt)

    tensors = [] if others or seen.trouble or count > MOST_TOKENS else _watched(context, trial.setup, query)
    if not (wrong := first_wrong(matches := matched(steps, tensors), seen.limit)):
        found = [each for step in _steps_for(cause, steps, file) for each in operations_of(step, file, count, trial)]
        return cause, replace(lead, suspects=tuple(found))
    part = PARTS.get(wrong.step.layer)
    if isinstance(cause, WrongInParts) and part in cause.rivals:
        cause = replace(cause, parts=(part,))
    found = suspects(wrong, matches, tensors) or operations_of(wrong.step, file, count, trial)
    cause = replace(cause, rivals=()) if isinstance(cause, WrongInParts) and part in cause.parts else cause
    return cause, replace(lead, suspects=tuple(found), tensor=wrong.step.name, error=wrong.error)


def _switches(context: CheckContext, ask: Experiments, trial: Trial, seen: Measurement) -> tuple[str, ...]:
    """Some switches add noise, and with it a wider limit. So the answers must also come much nearer."""

    def mends(switch: str) -> bool:
        now = ask.again(replace(trial, setup=_switched(trial.setup, switch), varies=()))
        return bool(now and now.answers and not now.is_wrong and (seen.trouble or now.distance < seen.distance / 2))

    said = context.survey.description
    return tuple(filter(mends, switches_of(said.build.backend) if said.implementation else ()))


def _switched(setup: Setup, *switches: str) -> Setup:
    return replace(setup, settings=replace(setup.settings, switches=switches))


def _watched(context: CheckContext, setup: Setup, query: Query) -> list[Tensor]:
    """To be watched, the server computes one operation at a time. If that mends it, its tensors show nothing."""
    if not (context.survey.description.implementation and (library := watcher())):
        return []
    with NamedTemporaryFile(prefix="systemone-") as file:
        preloaded = f"LD_PRELOAD={library} {USER_ENVIRONMENT.get('LD_PRELOAD', '')}"
        setup = _switched(setup, preloaded, f"SYSTEMONE_TENSORS={file.name}")
        context.servers.get(context.trials.started_as(setup))
        file.seek(0, 2)  # past its warm-up
        seen = context.trials.measure(setup, [query])
        context.servers.close()
        return watched_tensors(file) if seen.is_wrong and not seen.trouble else []


def _steps_for(cause: Cause, steps: Sequence[Step], file: ModelFile) -> list[Step]:
    match cause:
        case WrongInTypes(types, in_lookup):
            typed = [step for step in steps if step.weight and _operand(step.weight, file).type.upper() in types]
            return [step for step in typed if ("GET_ROWS" if in_lookup else "MUL_MAT") in step.operations]
        case WrongInAttention() | Symptom(causes.SERVED_ATTENTION.name):
            return [step for step in steps if step.operations == ATTENTION]
        case WrongInParts(_, parts):
            return [step for step in steps if _is_in(step, (*parts, *cause.rivals))]
    return []


def _is_in(step: Step, parts: Collection[str]) -> bool:
    part = PARTS.get(step.layer)
    if not parts:
        return part in (None, layers.HEAD)
    is_matching = layers.MATCHES in parts and part in (layers.ATTENTION, layers.WINDOW)
    return part in parts or is_matching or (layers.ADAPTERS in parts and "MUL_MAT_ID" in step.operations)


def operations_of(step: Step, file: ModelFile, tokens: int = 0, trial: Trial | None = None) -> list[Operation]:
    """This is how the pinned llama.cpp computes the step."""
    rows = tokens if tokens > MOST_TOKENS else len(step.values)
    result = Operand(step.name, "f32", (*step.values.shape[:0:-1], rows))
    flash = trial.setup.settings.flash_attention if trial and step.operations == ATTENTION else None
    unused = {None: (), True: ATTENTION[1:3], False: ATTENTION[:1]}[flash]
    sources = (_operand(step.weight, file),) if step.weight else ()
    return [Operation(name, result, sources) for name in step.operations if name not in unused]


def _operand(weight: str, file: ModelFile) -> Operand:
    stored = file.tensors[weight]
    if not isinstance(stored, Encoded):
        return Operand(weight, "f32", stored.shape[::-1])
    row = replace(stored, data=stored.data[:1]).decoded()
    return Operand(weight, stored.weight_type.lower().replace("_k", "_K"), (row.shape[-1], *stored.data.shape[-2::-1]))
