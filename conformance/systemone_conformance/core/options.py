"""What the user asked `check` to do."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

KEY_VARIABLE = "SYSTEMONE_API_KEY"
OTHER_SECRETS = "SYSTEMONE_OTHER_SECRETS"  # the suite sets it for its own processes, with one in each line
EXAMPLES = 6
CANNOT_JUDGE = 125  # the exit status with which `git bisect run` skips a commit
LLAMA_CPP, TYPESAFE, MAKERS = "llama.cpp", "typesafe", "makers"


@dataclass(frozen=True)
class Fields:
    """Where the rows of a user's file keep their requests. What is not given is found by its usual name."""

    request: str | None = None  # a dotted path or a column's name, as is `state`
    state: str | None = None
    questions: str | None = None  # a file, for rows that have no questions of their own
    encoding: str | None = None  # of the rows, if it is not to be detected


@dataclass(frozen=True)
class Options:
    # the target
    server: Path | None = None
    flags: tuple[str, ...] = ()
    launch: str | None = None
    url: str | None = None
    backend: str = "cpu"
    source: Path | None = None
    model_name: str | None = None
    capabilities: Path | None = None
    declare: tuple[str, ...] = ()
    require_gpu: bool = False
    format: str = "gguf"
    folder: Path | None = None  # for the generated models
    folder_as: str | None = None  # its path as the server sees it

    # the checks
    model: Path | None = None
    mmproj: Path | None = None
    requests: str | None = None
    fields: Fields = field(default_factory=Fields)
    families: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    golden_only: bool = False
    no_replicas: bool = False
    all_types: bool = False
    shard: tuple[int, int] | None = None
    seed: int = 0
    examples: int = EXAMPLES

    # judging and running
    revision: str | None = None
    dialect: str = LLAMA_CPP
    rules: str = LLAMA_CPP
    strict: bool = False
    bisect: bool = False
    known: Path | None = None
    timeout: float | None = None
    jobs: int | None = None

    # the report
    details: bool = False
    json: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    write_known: Path | None = None
    bundle: Path | None = None


def given_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def secrets() -> list[str]:
    """These are the API key and all others, the longest first."""
    return sorted({given_key(), *os.environ.get(OTHER_SECRETS, "").splitlines()}, key=len, reverse=True)


def without_key(text: str) -> str:
    """A command line can hold the API key, and a server can echo it. Call this before cutting the text."""
    key = given_key()
    for secret in secrets():
        text = text if secret in key else _spellings(secret).sub("(secret)", text)
    return _spellings(key).sub(f"${KEY_VARIABLE}", text) if key else text


def _spellings(key: str) -> re.Pattern[str]:
    """The key, with each of its signs as it is or escaped in any usual way."""

    named = {"&": ["&amp;"], "<": ["&lt;"], ">": ["&gt;"], '"': ["&quot;"], "'": ["&apos;", "'\"'\"'"], " ": [r"\+"]}

    def spellings_of(sign: str) -> str:
        code = ord(sign)
        ways = [
            rf"\\{{0,7}}{re.escape(sign)}",  # JSON and repr, up to three times over
            rf"\\{{1,4}}(?:u00|x){code:02x}",
            rf"%(?:25)?{code:02x}",  # a URL, or one inside another
            rf"&#x0*{code:x};|&#0*{code};",
            *named.get(sign, ()),  # HTML, a shell and a form
        ]
        return f"(?i:{'|'.join(reversed(ways))})"

    pattern = "".join(each if each.isalnum() else spellings_of(each) for each in key)
    # What stands for the key is matched too, so that a key such as "KEY" is not found in it the next time.
    return re.compile(rf"\${KEY_VARIABLE}|{pattern}" if key == given_key() else pattern)
