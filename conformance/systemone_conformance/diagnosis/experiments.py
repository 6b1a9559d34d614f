"""Measuring trials again on fresh servers, for a diagnosis."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from systemone_fixtures.models.replicas.requests import Query

from ..checks.context import CheckContext
from ..checks.trials.catalogue import trials_of
from ..checks.trials.measurement import Measurement
from ..checks.trials.trial import BASE, LENGTH, LONG, Trial
from ..core.causes import Conditions
from ..core.setups import Setup

TRIES = 6  # for a fault that does not show every time, as when requests must meet in one batch
FAILURES, MOST_TRIES = 6, 30  # to learn how often such a fault shows
MOST_LENGTHS = 7  # to list


class Experiments:
    def __init__(self, context: CheckContext) -> None:
        self._context, self.measure = context, context.trials.measure
        options = context.options
        self.trials = trials_of(context.setup.family, options.seed, options.all_types, context.survey.like)
        self.served = context.survey.description.settings
        self.has_several_devices = bool(context.survey.description.build.others) and context.survey.target.is_binary
        self._measured: dict[Trial, Measurement | None] = {}
        self._has_met_chance = False
        self._tries_to_fail = cache(self._count_tries_until_enough_failures)

    def again(self, trial: Trial) -> Measurement | None:
        """This is the trial on a fresh server, or the first wrong one of its tries. It is kept for the next call.

        It is None if the trial is not possible on this build.
        """
        if trial not in self._measured:
            for measured in self._tries(trial, TRIES if self._has_met_chance or trial.is_concurrent else 1):
                self._measured[trial] = measured
                if not measured or measured.is_wrong:
                    break
        return self._measured[trial]

    def _tries(self, trial: Trial, count: int) -> Iterator[Measurement | None]:
        runner = self._context.trials
        for _ in range(count):
            self._context.servers.close()
            yield runner.measure_trial(trial) if runner.can_run(trial) else None

    def is_wrong_by_chance(self, trial: Trial) -> bool:
        """The same requests, sent one at a time, are right on one fresh server and wrong on another."""
        if not (first := self.again(in_turn := trial.one_at_a_time())) or first.may_be_the_machine:
            return False
        for later in filter(None, self._tries(in_turn, 2 if first.is_wrong else TRIES)):
            for wrong, other in () if later.may_be_the_machine else ((first, later), (later, first)):
                if wrong.is_wrong and other.is_right_where_wrong_in(wrong):
                    self._measured[trial], self._has_met_chance = wrong, True
                    return True
        return False

    def is_mended_in(self, changed: Trial, trial: Trial) -> bool:
        """A fault that comes and goes can stay away by luck. So the changed trial must pass as many times in a row
        as the trial takes to fail FAILURES times.
        """
        if self.fails(changed):
            return False
        if not (self._has_met_chance or trial.is_concurrent):
            return True
        needed = self._tries_to_fail(trial)
        return needed is not None and not any(each and each.is_wrong for each in self._tries(changed, needed))

    def _count_tries_until_enough_failures(self, trial: Trial) -> int | None:
        tries = enumerate(self._tries(trial, MOST_TRIES), start=1)
        return next(islice((number for number, each in tries if each and each.is_wrong), FAILURES - 1, None), None)

    def fails(self, trial: Trial) -> bool:
        return bool((measured := self.again(trial)) and measured.is_wrong)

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
        passes = {each: measured for each in kin if each not in wrong and (measured := self.again(each))}
        return (
            wrong,
            [each for each, measured in passes.items() if fault.trouble or 2 * measured.limit < fault.distance],
            fault,
        )

    def conditions(self, trial: Trial, measured: Measurement) -> Conditions:
        """This tells which requests are wrong. A crash has only the one that met it first, which says little."""
        wrong, right = ([], []) if measured.trouble else measured.lengths()
        if not wrong:
            return Conditions(
                request=measured.wrong_groups[0][0].what if measured.wrong_groups and not measured.trouble else ""
            )
        if trial.id in LONG and (base := self.again(self.trials[BASE])):
            right = base.lengths()[1]
        if trial.requirement == LENGTH:  # a shorter trial has passed
            right = [wrong[0] // 2]
        if not right:
            return Conditions()
        if wrong[-1] < right[0]:
            return Conditions("up to", (wrong[-1],))
        if wrong[0] <= right[-1]:
            return Conditions("at", tuple(wrong)) if len(wrong) <= MOST_LENGTHS else Conditions("most")
        low, high = right[-1], wrong[0]
        while high - low > (high // 16 if trial.requirement == LENGTH else 1):  # fresh prompts narrow it down
            middle = (low + high) // 2
            is_wrong = self.measure(trial.setup, trial.writer.of_length(middle, f"fresh-{middle}")).is_wrong
            low, high = (low, middle) if is_wrong else (middle, high)
        return Conditions("from", (high,))
