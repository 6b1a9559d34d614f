"""The executable specification of POST /v1/systemone. Start reading at pipeline.py.

The names in `__all__` are the public interface. The submodules are there to be read, and may change.
"""

from .model import Model
from .pipeline import decide, respond
from .runtime.opening import load
from .values import BadModel, Decision, Prompt, Refusal, Reply

__all__ = ["BadModel", "Decision", "Model", "Prompt", "Refusal", "Reply", "decide", "load", "respond"]
