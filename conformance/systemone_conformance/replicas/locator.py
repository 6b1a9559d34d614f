"""Why a trial failed. The locator changes one thing at a time, and says what the fault needs in order to show."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from systemone_fixtures.replicas.files import BLIND, parts_of
from systemone_fixtures.replicas.layers import ATTENTION as ATTENTION_PART
from systemone_fixtures.replicas.layers import MATCHES, WINDOW
from systemone_fixtures.replicas.lineages import LINEAGES
from systemone_fixtures.replicas.replica import LOOKUP
from systemone_fixtures.replicas.requests import Query
from systemone_fixtures.replicas.series import one_by_one
from systemone_fixtures.traits import traits

from ..core.checks import USUAL, Setup
from ..core.findings import FAIL, Finding
from ..core.options import Options
from ..diagnosis.causes import PROMPT_IS_RIGHT, Diagnosis
from ..targets.survey import Survey
from . import words
from .measurement import Measurement
from .meter import Meter
from .trials import ATTENTION, MEDIA, SCHEDULING, THREADS, WEIGHTS, Trial, changed, plain, trials_of

BASE, FULL, AS_SERVED = "replica.weights.f32", "replica.graph.full", "replica.attention.as-served"
# A trial that fails is explained by the first of these that fails too, if any does. The base comes before all.
SIMPLER = {
    "replica.weights.wide": ["replica.weights.q4_k"],
    "replica.weights.threads": ["replica.weights.q4_k", "replica.graph.threads"],
    AS_SERVED: [FULL, "replica.attention.f16-flash", "replica.attention.f16", "replica.attention.flash"],
    SCHEDULING: [FULL, AS_SERVED],
    "replica.scheduling.one-slot": ["replica.scheduling.shared-prefixes", "replica.scheduling.reused-slots"],
    "replica.scheduling.small-batches": ["replica.scheduling.shared-prefixes"],
    "replica.scheduling.small-batches-together": ["replica.scheduling.together", "replica.scheduling.small-batches"],
    "replica.media.as-served": [AS_SERVED, "replica.media.images", "replica.media.clips"],
    MEDIA: [FULL, "replica.graph.long-prompt"],
}
ONLY_WHEN = {
    "replica.graph.faint": "where a norm's input is small enough for its epsilon to matter",
    FULL: "with the released grouping of heads and order of blocks",
    "replica.graph.threads": f"with {THREADS} threads",
    "replica.weights.threads": f"in Q4_K with {THREADS} threads",
    "replica.weights.wide": "in Q4_K with rows of 1,024 weights or more",
}
LOGIC = ("parsing", "rendering", "tokens", "labels", "calibration", "answer")


class Locator:
    """`on_probe` puts a request like the given one to the family's probe, and diagnoses what comes of that."""

    def __init__(
        self, options: Options, survey: Survey, meter: Meter, on_probe: Callable[[Trial, Query], Finding]
    ) -> None:
        self._options, self._survey, self._meter, self._on_probe = options, survey, meter, on_probe
        self._measured: dict[Trial, Measurement | None] = {}
        self._diagnoses: dict[Trial, Diagnosis] = {}

    def diagnose(self, trial: Trial) -> Diagnosis:
        if trial not in self._diagnoses:
            others = self._trials(trial)
            names = [BASE, *SIMPLER.get(trial.requirement, ()), *SIMPLER.get(trial.id, ())] if trial.id != BASE else []
            failing = next((others[name] for name in names if name in others and self._fails(others[name])), None)
            self._diagnoses[trial] = self.diagnose(failing) if failing else self._locate(trial)
        return self._diagnoses[trial]

    def _trials(self, like: Trial) -> dict[str, Trial]:
        return trials_of(like.setup.family, self._options.seed, self._options.all_types)

    def _again(self, trial: Trial) -> Measurement | None:
        """On a fresh server. None if the trial is not possible on this one."""
        if trial not in self._measured:
            self._meter.restart()
            possible = self._meter.can_run(trial)
            seen = self._meter.measure(trial.setup, trial.queries(), trial.together) if possible else None
            self._measured[trial] = seen
        return self._measured[trial]

    def _fails(self, trial: Trial) -> bool:
        return bool((seen := self._again(trial)) and seen.is_wrong)

    def _is_wrong(self, setup: Setup, queries: Sequence[Query]) -> bool:
        return self._meter.measure(setup, queries).is_wrong

    def _is_wrong_alone(self, setup: Setup, query: Query) -> bool:
        self._meter.restart()
        return self._is_wrong(setup, [query])

    def _locate(self, trial: Trial) -> Diagnosis:
        seen = self._again(trial)
        if not seen or not seen.is_wrong:
            return Diagnosis("server", "a request was answered wrongly once, and rightly when sent again")
        probe = self._on_probe(trial, seen.telling[0])
        # A fault in a norm can scale a probe's scores just as a temperature does.
        if probe.outcome == FAIL and probe.stage in LOGIC and (probe.stage != "calibration" or seen.is_only_scaled):
            return Diagnosis(probe.stage, probe.cause, probe.blames, diff=probe.diff)

        found = (
            self._by_attention(trial, seen) or self._by_company(trial, seen) or self._by_arithmetic(trial, seen, probe)
        )
        build, cause = self._survey.description.build, found.cause
        if (
            build.on_device
            and not self._meter.measure(replace(trial.setup, on_cpu=True), trial.queries(), trial.together).is_wrong
        ):
            cause += f", on {build.device_id or build.device} only"
        cause += f": {seen.trouble.cause}" if seen.trouble else ""
        return replace(found, cause=cause, blames=trial.requirement)

    def _by_attention(self, trial: Trial, seen: Measurement) -> Diagnosis | None:
        unrounded = replace(trial.setup, settings=plain(trial.setup.settings))
        if trial.requirement != ATTENTION and trial.id != "replica.media.as-served":
            return None
        if self._is_wrong(unrounded, trial.queries()):
            return None
        if not trial.varies:
            where = "the projector or the text after it" if trial.requirement == MEDIA else ONLY_WHEN[FULL]
            what = f"wrong in attention with the server's own settings, {where.replace('the p', 'in the p', 1)}"
            return Diagnosis("numerics", f"right with an f32 KV cache and no flash attention, but {what}")
        kin = [each for each in self._trials(trial).values() if each.requirement == ATTENTION and each.varies]
        wrong = [each for each in kin if self._fails(each)]
        # A coarse cache's noise can hide the fault, so a pass there says nothing.
        first = self._measured[wrong[0]] or seen
        right = [each for each in kin if each not in wrong and self._would_show(each, first)]
        settings = words.of_attention([each.setup.settings for each in wrong], [each.setup.settings for each in right])
        return _numerics("wrong in attention", settings, self._lengths(wrong[0], first))

    def _would_show(self, trial: Trial, fault: Measurement) -> bool:
        seen = self._again(trial)
        return bool(seen and (fault.trouble or 2 * seen.limit < fault.distance))

    def _by_company(self, trial: Trial, seen: Measurement) -> Diagnosis | None:
        """Whether the request is right when it has the server to itself, or each of its questions has."""
        query = seen.troubled or seen.worst_alone
        if not query:
            return None
        sizes = replace(trial.setup.settings, slots=USUAL.slots, batch=USUAL.batch, context=USUAL.context, cache=None)
        roomy = replace(trial.setup, settings=sizes)
        what = query.what or "a prompt"
        if not self._is_wrong_alone(trial.setup, query):
            company = "beside other requests" if trial.together else "after other requests"
            return Diagnosis("server", f"right alone on a fresh server, but wrong {company}", note=what)
        if roomy != trial.setup and not self._is_wrong_alone(roomy, query):
            setting = (
                "one slot" if trial.setup.settings.slots == 1 else f"batches of {trial.setup.settings.batch} tokens"
            )
            return Diagnosis("server", f"right with the usual slots and batches, but wrong with {setting}", note=what)
        apart = one_by_one(query)
        if len(apart) > 1 and traits(trial.setup.family).independent and trial.requirement != MEDIA:
            shares = not any(self._is_wrong_alone(roomy, each) for each in apart)
            cause = "each question is right alone, but wrong where they share a state"
            return Diagnosis("server", cause, note=what) if shares else None
        return None

    def _by_arithmetic(self, trial: Trial, seen: Measurement, probe: Finding) -> Diagnosis:
        if trial.requirement == MEDIA:
            return self._in_media(trial, seen)
        if trial.replica.weights != "F32":
            if trial.id in ONLY_WHEN:
                return _numerics("wrong", self._lengths(trial, seen), f"and only {ONLY_WHEN[trial.id]}")
            return self._by_weights(trial)
        if trial.id == BASE and self._types(trial, seen)[1]:
            return self._by_weights(trial)

        live = self._parts_needed(trial, seen)
        # A wrong prompt or readout fails the probe and the replica alike.
        not_logic = probe.cause.startswith(PROMPT_IS_RIGHT) and (live or seen.resembles_the_right_answers)
        if probe.stage == "unexplained" and not not_logic:
            return Diagnosis("unexplained", probe.cause)
        only = f"and only {ONLY_WHEN[trial.id]}" if trial.id in ONLY_WHEN else ""
        return _numerics(f"wrong {self._where(trial, seen, live)}", self._lengths(trial, seen), only)

    def _types(self, trial: Trial, fault: Measurement) -> tuple[list[Trial], list[Trial]]:
        """The weight types that are wrong, and those that are right although they would have shown such a fault."""
        kin = [t for t in self._trials(trial).values() if t.requirement == WEIGHTS and t.id not in ONLY_WHEN]
        wrong = [each for each in kin if self._fails(each)]
        return wrong, [each for each in kin if each not in wrong and self._would_show(each, fault)]

    def _by_weights(self, trial: Trial) -> Diagnosis:
        """The same words, whichever of the wrong types it starts from."""
        first = self._types(trial, self._again(trial) or Measurement((), 0))[0][0]
        seen = self._again(first)
        assert seen
        wrong, right = ([each.replica.weights for each in trials] for trials in self._types(first, seen))
        right = right or ["F32"]
        in_lookup = wrong != ["F32"] and not self._is_wrong(changed(first.setup, silent=(LOOKUP,)), seen.telling)
        where = f"in {LOOKUP}" if in_lookup else self._lengths(first, seen)
        return _numerics(f"right in {words.listed(right)}, wrong in {words.listed(wrong)}", where)

    def _parts_needed(self, trial: Trial, seen: Measurement) -> list[str]:
        """Silences one part after another, as long as the fault still shows."""
        silent: tuple[str, ...] = ()
        parts = parts_of(trial.setup.family, trial.replica)
        for part in parts:
            if self._is_wrong(changed(trial.setup, silent=(*silent, part)), seen.telling):
                silent += (part,)
        return [part for part in parts if part not in silent]

    def _where(self, trial: Trial, seen: Measurement, live: list[str]) -> str:
        architecture = LINEAGES[trial.setup.family].architecture
        if not live:
            return f"with every block of {architecture} silenced: in the embeddings, the last norm or the readout"
        named = [part for part in live if part not in (ATTENTION_PART, WINDOW) or MATCHES not in live]
        if named == [MATCHES] and WINDOW in live and ATTENTION_PART not in live:
            named = [f"{MATCHES}, in a window"]
        if self._is_wrong(changed(trial.setup, silent=tuple(live)), seen.telling):
            return f"in an operation that {words.listed(named)} and other parts of {architecture} have"
        return f"in {words.listed(named)} of {architecture}"

    def _lengths(self, trial: Trial, seen: Measurement) -> str:
        """Where the right lengths lie below the wrong ones, fresh prompts narrow down the first wrong one."""
        if seen.troubled:
            return f"at {seen.troubled.length:,} tokens" if seen.troubled.length else f"for {seen.troubled.what}"
        wrong, right = seen.lengths()
        if not wrong:
            return f"for {seen.wrong_groups[0][0].query.what}" if seen.wrong_groups else ""
        if trial.id == "replica.graph.long-prompt" and (base := self._again(self._trials(trial)[BASE])):
            right = base.lengths()[1]
        if right and wrong[0] > right[-1]:
            low, high = right[-1], wrong[0]
            while high - low > 1:
                middle = (low + high) // 2
                if self._is_wrong(trial.setup, trial.writer.of_length(middle, f"fresh-{middle}")):
                    high = middle
                else:
                    low = middle
            wrong = [high, *wrong]
        return words.of_lengths(wrong, right)

    def _in_media(self, trial: Trial, seen: Measurement) -> Diagnosis:
        """A blind projector computes as much as the released one, but sees only the size of what it is given."""
        telling = seen.telling
        kind = "clips" if "clip" in telling[0].what else "images"
        some = len(seen.wrong_groups) < len(seen.groups)
        what = f"for {telling[0].what}" if some or seen.trouble else f"for all {kind}"
        if miscounted := [each for each in seen.answers if each.got.tokens != each.right.tokens]:
            first = miscounted[0]
            note = f"the prompt has {first.got.tokens} positions instead of {first.right.tokens}"
            return Diagnosis("media", f"{first.query.what} takes a wrong number of positions", note=note)
        if not self._is_wrong(replace(trial.setup, projector=BLIND), telling):
            return Diagnosis("media", f"the projector is right, but what it is given is wrong, {what}")
        return _numerics("wrong in the projector, or in the positions of what it gives", what)


def _numerics(first: str, *others: str) -> Diagnosis:
    return Diagnosis("numerics", " ".join(filter(None, [first, *others])).replace(" and only", ", and only"))
