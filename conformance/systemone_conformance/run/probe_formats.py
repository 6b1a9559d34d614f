"""Which format of the probes a server gets, and which families that leaves."""

from dataclasses import replace

from systemone_fixtures.models import folders
from systemone_fixtures.records import BASELINE, JSON_GROUP, golden
from systemone_fixtures.traits import traits
from systemone_reference.families import FAMILIES
from systemone_reference.makers import MAKERS as MAKERS_ROWS

from ..checks.check import plain_setup
from ..comparison.compare import Comparison
from ..core.options import MAKERS, Options
from ..core.terminal import CannotRun
from ..targets.probe_formats import FOLDERS, OURS, RELEASED, ProbeFormat
from ..targets.servers import Servers
from ..targets.target import Target


def format_asked_for(options: Options, target: Target) -> ProbeFormat:
    """The makers' rules hold only together with the released template."""
    if options.model or not target.capabilities.restarts:
        return OURS
    if options.format == "hf":
        return FOLDERS
    return RELEASED if options.rules == MAKERS or target.capabilities.templates is False else OURS


def ignores_templates(family: str, servers: Servers) -> bool:
    """Its prompt has a wrong length, and its reply stays the same when the model has another template."""
    setup, record = plain_setup(family), golden(family)[BASELINE]
    first = Comparison(record.reply, servers.try_send(setup, record.request))
    if not first.samples or first.same_count:
        return False
    return Comparison(first.got, servers.try_send(replace(setup, variant="ends"), record.request)).agrees


def possible_families(options: Options) -> dict[str, list[str]]:
    """These are by each flag that leaves some out. The classifier takes two images, and no folder has a projector."""
    found = {}
    if options.format == "hf":
        found["--format hf"] = [name for name in folders.FAMILIES if not traits(name).fixed_question]
    if options.rules == MAKERS:
        found["--rules makers"] = [name for name in FAMILIES if name in MAKERS_ROWS]
    return found


def narrowed(options: Options, families: tuple[str, ...]) -> tuple[str, ...]:
    """This stops if the user asks for a family that a flag leaves out, or if none is left."""
    for flag, possible in possible_families(options).items():
        kept = tuple(name for name in families if name in possible or name not in (*FAMILIES, JSON_GROUP))
        if lacking := [name for name in options.families if name not in possible] or (() if kept else families):
            raise CannotRun(f"{flag} is not possible for {lacking[0]}, only for {', '.join(possible)}")
        families = kept
    return families
