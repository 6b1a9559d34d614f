"""This package is the executable specification of POST /v1/systemone. Read it in this order:

    pipeline.py, values.py, model.py    the steps, and what passes between them
    request.py, rules.py, media.py      parse
    inputs.py, text.py, template.py     render
    labels.py                           label
    layouts.py, budgets.py              score
    calibration.py                      calibrate
    answers.py                          answer
    families.py                         which of those functions each family uses
    loading.py, metadata.py             what a model file must hold

A port can skip the folders, and every call into runtime/, which has the engine, the size guards and the sandbox.
makers/ has the rules of the models' original code, and constrained/ has constrained JSON.

The names in `__all__` are the public interface. The submodules are there to be read, and may change.
"""

from .model import Model
from .pipeline import decide, respond
from .runtime.opening import load
from .values import BadModel, Decision, Prompt, Refusal, Reply

__all__ = ["BadModel", "Decision", "Model", "Prompt", "Refusal", "Reply", "decide", "load", "respond"]
