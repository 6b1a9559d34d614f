"""What a server offers. One that is declared and missing fails; one that is not declared is tried."""

import tomllib
from dataclasses import dataclass, replace

from systemone_reference.families import FAMILIES

from ..comparison import typesafe
from ..core.options import TYPESAFE, Options
from ..core.setups import VARIABLE_SETTINGS
from ..core.terminal import CannotRun
from ..core.text import numbered_lines

FORMAT = 1
TEXTS = ("implementation", "model_name", "ready", "cache_type")
TRUTHS = ("media", "constrained", "templates")
LISTS = {"families": tuple(FAMILIES), "settings": VARIABLE_SETTINGS}


@dataclass(frozen=True)
class Capabilities:
    """None is "not declared"."""

    implementation: str | None = None
    families: tuple[str, ...] | None = None
    media: bool | None = None
    constrained: bool | None = None  # llama.cpp's POST /completion, with json_schema
    templates: bool | None = None  # it renders the template in the model's file, and not one in its own code
    settings: tuple[str, ...] | None = None  # those that can be varied
    model_name: str | None = None  # sent as "model"
    ready: str | None = None  # the route that gives 200 once the model is loaded, if it is not /health
    cache_type: str | None = None  # of the KV cache, for a server that does not say
    # These follow from the target, and are not declared.
    restarts: bool | None = None
    every_family: bool | None = None  # it is known to have all the families of its revision

    def or_else(self, known: "Capabilities") -> "Capabilities":
        """What the user declared comes first."""
        return replace(known, **{name: value for name, value in vars(self).items() if value is not None})


def declared(options: Options) -> Capabilities:
    """From --capabilities, then --declare, then --model-name."""
    values: dict[str, object] = {}
    if options.capabilities:
        where = str(options.capabilities)
        try:
            table = tomllib.loads("".join(line for _, line in numbered_lines(where)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise CannotRun(f"{where} is not valid TOML: {error}") from None
        if str(stated := table.pop("format", FORMAT)) != str(FORMAT):
            raise CannotRun(f"{where}: this release reads format {FORMAT}, not {stated!r}: upgrade it")
        values |= dict(_checked(key, value, where) for key, value in table.items())
    for pair in options.declare:
        key, equals, text = pair.partition("=")
        if not equals:
            raise CannotRun(f"--declare {pair}: write it as KEY=VALUE, as in media=false")
        values |= dict([_checked(key.strip(), text.strip(), "--declare")])
    if options.dialect == TYPESAFE:
        values.setdefault("model_name", typesafe.MODEL)
    if options.format == "hf":  # a folder has no template, and these have no projector
        values |= {"templates": False, "media": False, "constrained": False}
    if options.model_name is not None:
        values["model_name"] = options.model_name
    return Capabilities(**values)  # type: ignore[arg-type]


def _checked(key: str, value: object, where: str) -> tuple[str, object]:
    """A list may be written with commas, and a truth as text, since a flag has no other way."""
    key = key.lower().replace("-", "_")
    if key in TRUTHS:
        if str(value).lower() not in ("true", "false"):
            raise CannotRun(f"{where}: {key} is true or false, not {value!r}")
        return key, str(value).lower() == "true"
    if key in LISTS:
        items = value if isinstance(value, list) else str(value).replace(",", " ").split()
        names = tuple(dict.fromkeys(str(item).lower() for item in items))
        if unknown := [name for name in names if name not in LISTS[key]]:
            raise CannotRun(f"{where}: {key} has {unknown[0]!r}: choose from {', '.join(LISTS[key])}")
        if key == "families" and not names:
            raise CannotRun(f"{where}: families is empty: is a variable unset?")
        return key, names
    if key not in TEXTS:
        raise CannotRun(f"{where}: {key!r} is no capability: choose from {', '.join([*LISTS, *TRUTHS, *TEXTS])}")
    if not isinstance(value, str) or not value or (key == "ready" and not value.startswith("/")):
        raise CannotRun(f"{where}: {key} must be {'a route, such as /ready' if key == 'ready' else 'text'}")
    return key, value.lower() if key == "cache_type" else value
