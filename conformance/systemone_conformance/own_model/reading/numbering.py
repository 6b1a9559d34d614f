"""Which way the numbers among one question's labels count. Every row has a say, so one row never decides alone."""

from dataclasses import dataclass, field

from systemone_reference.values import Json

from .answers import Named, Options, Readings, Way, is_whole_number

FIRST_IDS = {0: Way.FROM_0, 1: Way.FROM_1}


@dataclass
class Numbering:
    type: str
    given: Way | None  # by --first-id
    ruled_out: dict[Way, str] = field(default_factory=dict)  # with the label that did so
    example: tuple[Json, Readings] | None = None  # the first label whose meaning depends on the way
    has_names: bool = False

    def see(self, label: Json, readings: Readings, options: Options, where: str) -> None:
        """Raises ValueError when no way is left."""
        if len(readings) == len(Way) and readings[Way.NAME] == readings[Way.FROM_0] == readings[Way.FROM_1]:
            self.has_names = True
            return
        shown = label.id if isinstance(label, Named) else label
        self.example = self.example or (shown, readings)
        if self.given and self.given not in readings:
            raise ValueError(f"{_short(shown)} is not one of {len(options.keys)} options, counted {self.given.value}")
        for way in Way:
            if way not in readings:
                self.ruled_out.setdefault(way, f"{_short(shown)} ({where})")
        if len(self.ruled_out) == len(Way):
            causes = "; ".join(f"{self.ruled_out[way]} cannot be {way.value}" for way in FIRST_IDS.values())
            raise ValueError(f"its numbers count neither from 0 nor from 1: {causes}")

    def decide(self) -> tuple[Way, str | None]:
        """The way, and what to tell the user of it. Raises ValueError."""
        if self.example is None:
            return Way.NAME, None
        label, readings = self.example
        way = self.given or self._likeliest([way for way in Way if way not in self.ruled_out], label)
        if self.type == "choice":
            counting = f"class ids {way.value}, in the order of the criteria"
            said = None if way == Way.NAME else f"{counting}, so {_short(label)} is {readings[way].key!r}"
        elif way == Way.NAME:
            said = f"matched by description, so {_short(label)} is level {readings[way].key}"
        elif way == Way.FROM_1:
            said = f"levels from 1, so {_short(label)} is level {readings[way].key}"
        else:
            said = None if self.given or Way.FROM_1 in self.ruled_out else "levels from 0 (or give --first-id 1)"
        return way, said

    def _likeliest(self, left: list[Way], label: Json) -> Way:
        if self.type == "score":
            # In JSON, a number is a level and text is a description, wherever both could be meant.
            is_text = isinstance(label, str) and is_whole_number(label)
            return left[0] if is_text or Way.FROM_0 not in left else Way.FROM_0
        if Way.NAME in left:
            return Way.NAME
        if self.has_names:
            raise ValueError(f"{self.ruled_out[Way.NAME]} is a number among names: correct it, or add --first-id N")
        if len(left) > 1:
            raise ValueError("its class ids could count from 0 or from 1: add --first-id 0 or --first-id 1")
        return left[0]


def _short(label: Json) -> str:
    return repr(label)[:60]
