"""The experiments that locating a replica's fault is made of."""

from collections.abc import Sequence

from systemone_fixtures.models.replicas.requests import Query

from ..checks.context import CheckContext
from ..checks.trials.catalogue import BASE, LONG, Trial, trials_of
from ..checks.trials.measurement import Measurement
from ..core.causes import Conditions
from ..core.checks import Setup

MOST_LENGTHS = 7  # to list


class Experiments:
    def __init__(self, context: CheckContext) -> None:
        self._context, self.measure = context, context.trials.measure
        self.trials = trials_of(context.setup.family, context.options.seed, context.options.all_types)
        self._measured: dict[Trial, Measurement | None] = {}

    def again(self, trial: Trial) -> Measurement | None:
        """This measures a trial once, on a fresh server. It is None if the trial is not possible on this build."""
        if trial not in self._measured:
            self._context.servers.close()
            runner = self._context.trials
            self._measured[trial] = runner.measure_trial(trial) if runner.can_run(trial) else None
        return self._measured[trial]

    def fails(self, trial: Trial) -> bool:
        return bool((seen := self.again(trial)) and seen.is_wrong)

    def is_wrong_alone(self, setup: Setup, query: Query) -> bool:
        self._context.servers.close()
        return self.measure(setup, [query]).is_wrong

    def sorted_out(self, kin: Sequence[Trial]) -> tuple[list[Trial], list[Trial], Measurement]:
        """This gives those that fail, those that pass, and what came of the first that fails.

        A pass counts only if its noise could not have hidden such a fault.
        """
        wrong = [each for each in kin if self.fails(each)]
        fault = self.again(wrong[0])
        assert fault
        passes = {each: seen for each in kin if each not in wrong and (seen := self.again(each))}
        return wrong, [each for each, seen in passes.items() if fault.trouble or 2 * seen.limit < fault.distance], fault

    def conditions(self, trial: Trial, seen: Measurement) -> Conditions:
        """This tells which requests are wrong. A crash has only the one that met it first, which says little."""
        wrong, right = ([], []) if seen.trouble else seen.lengths()
        if not wrong:
            return Conditions(request=seen.wrong_groups[0][0].what if seen.wrong_groups and not seen.trouble else "")
        if trial.id in LONG and (base := self.again(self.trials[BASE])):
            right = base.lengths()[1]
        if not right:
            return Conditions()
        if wrong[-1] < right[0]:
            return Conditions("up to", (wrong[-1],))
        if wrong[0] <= right[-1]:
            return Conditions("at", tuple(wrong)) if len(wrong) <= MOST_LENGTHS else Conditions("most")
        low, high = right[-1], wrong[0]
        while high - low > 1:  # fresh prompts narrow down the first wrong length
            middle = (low + high) // 2
            is_wrong = self.measure(trial.setup, trial.writer.of_length(middle, f"fresh-{middle}")).is_wrong
            low, high = (low, middle) if is_wrong else (middle, high)
        return Conditions("from", (high,))
