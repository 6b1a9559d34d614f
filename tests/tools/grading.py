"""Whether a report on a mutant is true. The server dumps its tokens and scores, with the mutant on and off."""

import json
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from systemone_conformance.comparison.compare import Comparison
from systemone_conformance.comparison.tolerance import Tolerance
from systemone_conformance.core import causes
from systemone_conformance.core.findings import Failed
from systemone_conformance.core.processes import USER_ENVIRONMENT
from systemone_conformance.core.setups import USUAL
from systemone_conformance.diagnosis.mistakes import BY_CAUSE
from systemone_conformance.oracle.answers import Oracle
from systemone_conformance.oracle.parsing import prompts_of
from systemone_conformance.reports.wording import words_for
from systemone_conformance.targets.servers import Servers

GRADES = NAMED, PLACED, UNPLACED, MISNAMED = "named rightly", "placed rightly", "not placed", "misnamed"
ONLY_A_STEP = {
    *(causes.PROMPT, causes.TOKENS, causes.BUDGET, causes.OTHER_LENGTH, causes.MEDIA, causes.FORWARD),
    *(causes.READOUT, causes.SCALED, causes.CALIBRATION, causes.SUM, causes.NOUL),
    *(causes.ONLY_WHEN.of("after-others"), causes.SEVERAL_QUESTIONS),
}
# The steps that each stage stands for. No mutant here is in the forward pass, so `numerics` is never true.
STEPS_OF = {
    "parsing": {"status"},
    "server": {"status", "readout", "none"},
    "rendering": {"prompt"},
    "tokens": {"prompt"},
    "media": {"readout"},
    "labels": {"readout"},
    "calibration": {"calibration", "calibration or answer"},
    "answer": {"answer", "calibration or answer"},
}
NOISE = 0.004


@dataclass(frozen=True)
class Inside:
    options: object
    survey: object
    folder: object
    mutant: int

    def look(self, setup, request, is_on):
        """The reply, and the tokens and the scores of each prompt."""
        file = self.folder / "dump"
        file.write_text("")
        variables = {"MUTANT": str(self.mutant if is_on else -1), "MUTANT_DUMP": str(file)}
        with (
            patch.dict(USER_ENVIRONMENT, variables),
            closing(Servers(self.survey.target, self.options, self.folder)) as servers,
        ):
            reply = servers.try_send(setup, request)
        rows = sorted(map(json.loads, file.read_text().splitlines()))
        return (
            reply,
            [list(map(int, row[1].split())) for row in rows],
            [np.array(row[2].split(), float) for row in rows],
        )

    def first_wrong_step(self, setup, request):
        (right, tokens, scores), (got, own_tokens, own_scores) = (self.look(setup, request, on) for on in (False, True))
        if not (got.status and right.status):
            return "status"
        if got.status != right.status:  # where the pinned server's refusal is a divergence, the reference decides
            prompts = prompts_of(self.model(setup), request) if got.status == 200 else []
            return "prompt" if prompts and tokens_of(prompts) != sorted(own_tokens) else "status"
        if got.status != 200:
            return "status" if got != right else "none"
        if tokens != own_tokens:
            return "prompt"
        if not all(
            a.shape == b.shape and np.allclose(a, b, atol=NOISE) for a, b in zip(scores, own_scores, strict=True)
        ):
            return "readout"
        seen = Comparison(right, got, Tolerance())
        if not seen.samples or seen.gap <= 1e-5:
            return "answer" if got != right else "none"
        is_noul = any(answer["type"] == "noul" for answer in right.body["answers"].values())
        return "calibration or answer" if is_noul else "calibration"

    def has_the_prompts_of(self, cause, setup, request):
        """A named mistake must give the very tokens that the server had."""
        predicted = prompts_of(BY_CAUSE[cause].variation(self.model(setup)), request)
        return tokens_of(predicted) == sorted(self.look(setup, request, True)[1])

    def model(self, setup):
        return Oracle(self.options, self.survey.revision.judged_by).model(setup)


def tokens_of(prompts):
    """Sorted, since no reply shows their order."""
    return sorted([max(token, -1) for token in prompt.tokens] for prompt in prompts)


def graded(results, inside):
    """The worst grade among the report's causes, and a line for each. A cause is tried on its shortest request."""
    by_cause = {}
    for judged in results:
        for fault in judged.finding.faults if isinstance(judged.finding, Failed) and judged.check.id.binding else ():
            by_cause.setdefault(fault.root or fault.cause, []).append((judged.check, fault, judged.finding.request))
    grades, lines = [], []
    for cause, own in by_cause.items():
        check, _, request = min(
            own, key=lambda each: (bool(each[1].root), each[0].setup.settings != USUAL, len(each[2]))
        )
        grade, truth = _grade(check.setup, cause, request, inside)
        grades.append(grade)
        lines.append(f"{grade} ({truth}): {cause.stage}: {words_for(cause)[:110]} [{len(own)}, as {check.id}]")
    worst = next((grade for grade in (MISNAMED, NAMED, PLACED) if grade in grades), UNPLACED)
    return worst, lines


def _grade(setup, cause, request, inside):
    if cause.stage == "unexplained":
        return UNPLACED, "not tried"
    if not request:  # the model did not load
        return NAMED, "status"
    truth = inside.first_wrong_step(setup, request)
    if isinstance(cause, causes.NamedMistake) and truth != "status":
        return NAMED if inside.has_the_prompts_of(cause, setup, request) else MISNAMED, truth
    # A refusal that states another length shows a prompt, and a fault of form is there to see whatever caused it.
    is_true = truth in STEPS_OF.get(cause.stage, ()) or (truth == "status" and cause == causes.OTHER_LENGTH)
    if not (is_true or cause.blames == "response.shape"):
        return MISNAMED, truth
    return PLACED if cause in ONLY_A_STEP else NAMED, truth
