"""The experiments that locating a fault is made of."""

from collections.abc import Sequence

from systemone_fixtures.models.replicas.requests import Query

from ..checks.trials.catalogue import BASE, LONG, Trial, trials_of
from ..checks.trials.measurement import Measurement
from ..checks.trials.runner import Meter
from ..core.checks import Setup
from ..core.options import Options
from . import words


class Inquiry:
    def __init__(self, options: Options, meter: Meter) -> None:
        self._options, self.meter = options, meter
        self._measured: dict[Trial, Measurement | None] = {}

    def trials(self, like: Trial) -> dict[str, Trial]:
        """All those of its family."""
        return trials_of(like.setup.family, self._options.seed, self._options.all_types)

    def again(self, trial: Trial) -> Measurement | None:
        """On a fresh server, once. None if the trial is not possible on this one."""
        if trial not in self._measured:
            self.meter.restart()
            self._measured[trial] = self.meter.measure_trial(trial) if self.meter.can_run(trial) else None
        return self._measured[trial]

    def fails(self, trial: Trial) -> bool:
        return bool((seen := self.again(trial)) and seen.is_wrong)

    def is_wrong(self, setup: Setup, queries: Sequence[Query]) -> bool:
        return self.meter.measure(setup, queries).is_wrong

    def is_wrong_alone(self, setup: Setup, query: Query) -> bool:
        self.meter.restart()
        return self.is_wrong(setup, [query])

    def sorted_out(self, kin: Sequence[Trial]) -> tuple[list[Trial], list[Trial], Measurement]:
        """Those that fail, those that pass, and what came of the first that fails.

        A pass counts only if its noise could not have hidden such a fault.
        """
        wrong = [each for each in kin if self.fails(each)]
        fault = self.again(wrong[0])
        assert fault
        passes = {each: seen for each in kin if each not in wrong and (seen := self.again(each))}
        return wrong, [each for each, seen in passes.items() if fault.trouble or 2 * seen.limit < fault.distance], fault

    def lengths(self, trial: Trial, seen: Measurement) -> str:
        """In words. Where the right lengths lie below the wrong ones, fresh prompts narrow down the first wrong one."""
        if seen.trouble and not seen.trouble.request:  # the server did not even start
            return ""
        if seen.troubled:
            return f"at {words.tokens(seen.troubled.length)}" if seen.troubled.length else f"for {seen.troubled.what}"
        wrong, right = seen.lengths()
        if not wrong:
            return f"for {seen.wrong_groups[0][0].query.what}" if seen.wrong_groups else ""
        if trial.id in LONG and (base := self.again(self.trials(trial)[BASE])):
            right = base.lengths()[1]
        if right and wrong[0] > right[-1]:
            low, high = right[-1], wrong[0]
            while high - low > 1:
                middle = (low + high) // 2
                is_wrong = self.is_wrong(trial.setup, trial.writer.of_length(middle, f"fresh-{middle}"))
                low, high = (low, middle) if is_wrong else (middle, high)
            wrong = [high, *wrong]
        return words.of_lengths(wrong, right)
