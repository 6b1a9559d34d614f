"""Whether a check's arithmetic ran on the server's devices, or fell back to the CPU."""

from dataclasses import replace

from ..core.findings import Finding, NotJudged, Operations, Passed, not_applicable
from ..targets.llama.output import fallen_back
from ..targets.survey import FELL_BACK
from .context import CheckContext


def with_placement(context: CheckContext, found: Finding, operations: Operations, by_choice: bool = False) -> Finding:
    """With `by_choice`, the suite chose a setting for which the device need have no kernel."""
    build, is_on_purpose = context.survey.description.build, bool(context.setup.settings.placement)
    if isinstance(found, Passed) and build.on_device and not is_on_purpose and (on_cpu := fallen_back(operations)):
        why, found = f"{', '.join(on_cpu)} ran on the CPU, not on {build.device}", replace(found, unchecked=FELL_BACK)
        if by_choice:
            found = not_applicable("attention settings that the device has no kernel for", why)
        elif context.options.require_gpu:
            found = NotJudged(f"--require-gpu: {why}", unchecked=FELL_BACK)
    return replace(found, operations=() if is_on_purpose else operations)
