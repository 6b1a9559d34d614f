"""A target that starts its servers from a command with placeholders."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..core.processes import USER_ENVIRONMENT
from ..core.setups import USUAL
from ..core.terminal import CannotRun
from .capabilities import Capabilities
from .process import Process, free_port, is_taken
from .target import Launch, NotStarted, Server, Target
from .url import GREETING

SETTING_PLACEHOLDERS = ("slots", "batch", "context")
USUAL_SLOTS = 4
OWN_CONTEXT = 8192  # for the placeholder, on the user's own model


@dataclass(frozen=True)
class CommandTarget(Target):
    words: tuple[str, ...]
    kind_of_server: ClassVar[type[Process]] = Process

    def start(self, launch: Launch) -> Server | NotStarted:
        # A router names its models after their files.
        name = self.client.model_name and self.client.model_name.replace("{stem}", launch.model.stem)
        # An empty request shows most cheaply that a server is ready. One that dies of it is to fail that check.
        for request in (b"{}", GREETING):
            with free_port() as port:
                client = replace(self.client, url=self.url_at(port), model_name=name)
                command, variables = self.command_for(launch, port)
                server = self.kind_of_server(client, command, {**self.environment(launch), **variables})
                try:
                    failure = server.wait(port, self.capabilities.ready, request)
                except BaseException:
                    server.stop()
                    raise
            if failure is None:
                return server
            server.stop()
            # Another program can also take a free port before the server binds it.
            if failure.status is None or not (server.was_asked or is_taken(port)):
                break
        assert failure is not None
        return failure

    def command_for(self, launch: Launch, port: int) -> tuple[list[str], dict[str, str]]:
        return filled(self.words, launch, port), {}

    def environment(self, launch: Launch) -> Mapping[str, str]:
        return USER_ENVIRONMENT


def parse_launch(command: str, declared: Capabilities) -> tuple[tuple[str, ...], Capabilities]:
    """This gives the words of --launch. A placeholder in them declares that the server takes what it stands for."""
    try:
        words = shlex.split(command.replace("\\\n", ""))  # a shell joins such lines
    except ValueError as error:
        raise CannotRun(f"--launch cannot be split into words ({error}): check its quotes") from None
    if "{model}" not in command or "{port}" not in command:
        raise CannotRun("--launch needs {model} and {port}, as in 'my-server -m {model} --port {port}'")
    settings = tuple(name for name in SETTING_PLACEHOLDERS if "{" + name + "}" in command)
    takes_media = "{mmproj}" in command or "{settings}" in command
    implied = Capabilities(settings=settings or None, media=takes_media or None, restarts=True)
    return tuple(words), declared.or_else(implied)


def filled(words: Sequence[str], launch: Launch, port: int) -> list[str]:
    settings = launch.settings
    values = {"model": launch.model, "port": port, "mmproj": launch.mmproj}
    values |= {"slots": settings.slots or USUAL_SLOTS, "batch": settings.batch or USUAL.batch}
    usual = (launch.setup.replica and launch.setup.replica.context) or USUAL.context if launch.setup else OWN_CONTEXT
    values |= {"context": settings.context or usual}
    placeholder = re.compile(r"\{(" + "|".join(values) + r")\}")
    command: list[str] = []
    for word in words:
        if launch.mmproj or "{mmproj}" not in word:
            command.append(placeholder.sub(lambda name: str(values[name[1]]), word))
        elif word == "{mmproj}" and command and command[-1].startswith("-"):
            command.pop()  # the flag goes with its value
    return command
