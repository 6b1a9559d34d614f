"""A server that the suite starts from a command with placeholders."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..core.errors import CannotRun
from ..core.processes import USER_ENVIRONMENT
from . import process
from .capabilities import Capabilities
from .client import Client
from .protocol import Description, Launch, NotStarted, Server

SETTING_PLACEHOLDERS = ("slots", "batch", "context")
USUAL_SLOTS = 4


@dataclass(frozen=True)
class CommandTarget:
    name: str
    words: tuple[str, ...]
    timeout: float
    capabilities: Capabilities
    environment: Mapping[str, str] = field(default_factory=lambda: USER_ENVIRONMENT)

    def start(self, launch: Launch) -> Server | NotStarted:
        # A router names its models after their files.
        name = self.capabilities.model_name and self.capabilities.model_name.replace("{stem}", launch.model.stem)
        client = Client("", self.timeout, name)
        return process.start(
            lambda port: filled(self.words, launch, port), self.environment, client, self.capabilities.ready
        )

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        return filled(self.words, launch, port), {}

    def knowing(self, description: Description) -> "CommandTarget":
        return self


def command_target(command: str, timeout: float, declared: Capabilities) -> CommandTarget:
    """A placeholder declares that the server takes what it stands for."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise CannotRun(f"--launch cannot be split into words ({error}): check its quotes") from None
    if "{model}" not in command or "{port}" not in command:
        raise CannotRun("--launch needs {model} and {port}, as in 'my-server -m {model} --port {port}'")
    settings = tuple(name for name in SETTING_PLACEHOLDERS if "{" + name + "}" in command)
    implied = Capabilities(
        settings=settings or None, media="{mmproj}" in command or "{settings}" in command or None, restarts=True
    )
    return CommandTarget(command, tuple(words), timeout, declared.or_else(implied))


def filled(words: Sequence[str], launch: Launch, port: int) -> list[str]:
    settings = launch.settings
    values = {"model": launch.model, "port": port, "mmproj": launch.mmproj}
    values |= {"slots": settings.slots or USUAL_SLOTS, "batch": settings.batch, "context": settings.context}
    placeholder = re.compile(r"\{(" + "|".join(values) + r")\}")
    command: list[str] = []
    for word in words:
        if launch.mmproj or "{mmproj}" not in word:
            command.append(placeholder.sub(lambda name: str(values[name[1]]), word))
        elif word == "{mmproj}" and command and command[-1].startswith("-"):
            command.pop()  # the flag goes with its value
    return command
