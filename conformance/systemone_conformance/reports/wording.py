"""The words for each cause. Each is a sentence that stands alone."""

import math
import re
from collections.abc import Sequence

from systemone_fixtures.models.replicas.layers import THE_REST

from ..comparison import noise
from ..comparison.formulas import CONFIDENCES, SCORES
from ..core import causes as c
from ..core.graphs import Lead, Operand, Operation
from ..diagnosis.mistakes import BY_CAUSE
from ..targets.client import MAX_REPLY

# In each of these, {} stands for the symptom's `which`.
SYMPTOMS = {
    c.PROMPT: "the server's prompt is not the reference's",
    c.TOKENS: "the prompt's text is right, but its tokens are not",
    c.TEXT_CHANGED: "text is changed on its way to the model",
    c.SOME_TEXT: "some text is changed on its way to the model, or tokenized wrongly, and plain text is not",
    c.BUDGET: "the server's prompt is cut in other places, as by another budget",
    c.OTHER_LENGTH: "the prompts differ: the server's has another number of tokens",
    c.CUT: "the {} is cut",
    c.MEDIA: "the prompt's tokens are right, but what the model gets of its media is not",
    c.FORWARD: "the prompt and its tokens are right, but the forward pass is wrong",
    c.READOUT: "the prompt and its tokens are right, but the scores are read wrongly",
    c.SCALED: "the scores are off by one factor, before any temperature",
    c.CALIBRATION: "the prompt and the scores are right, but their calibration is wrong",
    c.TEMPERATURE: "the scores are right, but the temperature is wrong",
    c.NOUL: "the prompt is right, but a noul is wrong even where all scores are equal",
    c.COUNT: "the answers are right, but input_tokens is not",
    c.LEAN: "{}",
    c.UNDIAGNOSED: "unexplained: the reply is not the reference's",
    c.AFTER_THE_PROMPT: "unexplained: the prompt is right, but the probabilities are not",
    c.BESIDE_A_DIVERGENCE: "unexplained: a known divergence changes this prompt, and more is wrong",
    c.RIGHT_LENGTH: "unexplained: the prompt's length is right, but the probabilities are not",
    c.FLAKY: "a request was answered wrongly once, and rightly when sent again",
    c.BY_CHANCE: "answers are wrong at random, as from a race or from memory that is not set",
    c.ONLY_WHEN: "a request is answered rightly alone on a fresh server, but wrongly {}",
    c.SEVERAL_QUESTIONS: "each question is answered rightly alone, but wrongly beside the others",
    c.KEPT_CONNECTION: "a request is answered rightly on a new connection, but wrongly on one that was used before",
    c.CACHED: "a request gets the answer of an earlier one that looks like it, as from a careless cache",
    c.COPIED_ANSWERS: "different questions of one request get the very same answer",
    c.ON_DEVICE: "the same build is right on the CPU, and wrong on {}",
    c.WITH_CACHE: "the same build is right with an f16 KV cache, and wrong with {}",
    c.JINJA: "Jinja that the released template uses is rendered wrongly",
    c.TOKENIZER: "the {} tokenizer cuts text into other tokens than `tokenizers` does",
    c.SERVED_ATTENTION: "attention over {} is right with an f32 KV cache and no flash attention, "
    "but wrong with the server's own settings",
    c.TOO_LOUD: "the answers are right with small values, but wrong with {} as large as real models have",
    c.PROJECTOR: "the projector is wrong",
    c.READING_MEDIA: "the text model reads media with wrong positions, rotation or mask",
    c.PROJECTOR_INPUT: "the projector's input is wrong, or the first layer that reads it",
    c.MEDIA_COUNT: "media take a wrong number of positions",
    c.MEDIA_POSITIONS: "what the projector gives is put in wrong positions, or among wrong tokens",
    c.NO_JSON: "the reply {}",
    c.SCHEMA: "the reply does not fit its schema",
    c.ERROR_CODE: "error.code is not the status",
    c.OTHER_ANSWERS: "the answers do not match the request's questions and options",
    c.OUTPUT_TOKENS: "output_tokens is not 0",
    c.FLOAT_COUNT: "a count of tokens is written as a float",
    c.LEGEND: "the legend is wrong",
    c.CHOICE: "choice is not the most probable option",
    c.TIE: "a tie does not go to the first option",
    c.SUM: "probabilities do not sum to 1",
    c.ROUNDED_SUM: "probabilities are rounded, so they do not sum to 1",
    c.ROUNDED: "the numbers are rounded to {} decimals",
    c.NO_LIST_OF_FAULTS: "an invalid request does not get 422 with a list of its faults",
    c.NOT_ITS_TEXT: "a state is not answered as its own JSON text is",
    c.DEPENDENT: "unexplained: an answer depends on the ids, order or company of the questions",
    c.INCONSISTENT: "unexplained: a request gets another answer {}",
    c.RANDOM: "an answer changes as much when it is asked again as with the {}: is there a model behind it?",
    c.CONSTANT: "an answer is the same whatever the {} is: is there a model behind it?",
    c.COUNT_NOT_GROWING: "input_tokens does not grow with the state and the questions",
    c.FAULTY_MODEL: "a model with the fault '{}' is served",
    c.TOO_LONG: "a request of yours is too long for the server",
    c.CACHE_COST: "a {} KV cache changes the answers by more than the file's noise",
    c.ONLY_CACHE_COST: "the kernels are right, but the {} KV cache changes the answers by more than the file's noise",
    c.SETTING_IGNORED: "the server is declared to let the suite set its {}, but does not",
    c.BAD_TOKENS: "tokens that break JSON are admitted",
    c.TOKENS_REFUSED: "valid tokens are refused",
    c.MERGED_REFUSED: "valid merged tokens are refused",
    c.START_REFUSED: "the start of a valid document is refused",
    c.SINGLE_CHARACTERS: "only one-character tokens are offered",
    c.EMPTY_ARRAY: "an empty array closes with another probability",
    c.NO_MASK: "the reply does not show the mask",
    c.CONTROL_TOKEN: "<|im_end|> in the state becomes a control token",
    c.SERVER_ERROR: "a client's mistake gets 5xx",
    c.SDK_LOSES: "typesafe-sdk loses answers",
    c.SDK_RAISES: "typesafe-sdk raises an error",
    c.DIVERGENCE: "the server has the known divergence {} (--strict)",
}
CIRCUMSTANCES = {
    "repeated": "when it is repeated",
    "after-refusal": "after a refusal",
    "after-others": "after other requests",
    "beside-others": "beside other requests",
    "prompt-cache": "with the prompt cache on",
    "one-slot": "with one slot",
    "own-caches": "with a cache for each slot, as under -np",
    "small-batches": "with small batches",
    "crowded-batches": "beside other requests, with small batches",
    "as-served": "with its own threads, batches and warm-up",
    "crowded-as-served": "beside other requests, with its own threads, batches and warm-up",
}
BODIES = {
    "redirect": "is a redirect, which is never followed",
    "too-large": f"is larger than {MAX_REPLY >> 20} MiB",
    "compressed": "is compressed, although Accept-Encoding was identity",
    "not-finite": "has NaN or an infinity, which is not JSON",
    "empty": "is empty",
    "html": "is HTML, not JSON",
    "other": "is not JSON, or is cut short",
}
_FACTOR, _LEAN = "all the answers are off by a common factor", "all the answers lean towards the same"
LEANS = {
    noise.FACTOR: f"{_FACTOR}: the temperatures differ",
    noise.BIASES: f"{_LEAN} levels: the score biases differ, or the weights do",
    noise.BOTH: f"{_FACTOR}, and lean one way: the temperatures and score biases differ",
    noise.SCALED: f"{_FACTOR}, though the temperatures are equal: the weights differ",
    noise.LEAN: f"{_LEAN} options: the weights or the prompts differ",
    noise.SCATTER: "the scores are further apart than the file's noise: "
    "the weights, the arithmetic or the prompts differ",
}
LOUD_PLACES = {"scores": "attention scores", "stream": "gated activations and a residual stream"}
OUTAGES = {
    "crash": "the server crashes, killed by signal {:g}",
    "exit": "the server exits with status {:g}",
    "lateness": "the server gives no reply within {:g} s",
    "endless": "the reply does not end within {:g} s",
    "silence": "the server closes the connection without a reply",
    "cut-short": "the reply is cut short",
}
FORMULAS = {formula.__name__: text for formula, text in (CONFIDENCES | SCORES).items()}
_TEMPLATES = {symptom.name: text for symptom, text in SYMPTOMS.items()}
_WHICH = {
    c.ONLY_WHEN.name: CIRCUMSTANCES,
    c.INCONSISTENT.name: CIRCUMSTANCES,
    c.NO_JSON.name: BODIES,
    c.LEAN.name: LEANS,
    c.TOO_LOUD.name: LOUD_PLACES,
}


def words_for(cause: c.Cause) -> str:
    when, text = cause.conditions, _what_differs(cause)
    if when.extent:
        count = "most lengths" if when.extent == "most" else f"{listed([f'{n:,}' for n in when.lengths])} tokens"
        text += {"from": " from {} on", "up to": " up to {}"}.get(when.extent, " at {}").format(count)
    text += f", for {when.request}" if when.request else ""
    text += f" (seen only with {when.only_with})" if when.only_with else ""
    text += ", on the CPU too" if when.on_cpu_too else f", on {when.device} only" if when.device else ""
    return f"{text}: {words_for(when.seen_as)}" if when.seen_as else text


def _what_differs(cause: c.Cause) -> str:
    match cause:
        case c.Symptom(name, which):
            return _TEMPLATES[name].format(_WHICH[name][which] if name in _WHICH else which)
        case c.NamedMistake():
            return f"the replies match the reference's if {BY_CAUSE[cause].text}"
        case c.WrongStatus(expected, got):
            text = "a valid request gets" if expected == 200 else f"a request that must get {expected} gets"
            text = "a request is refused for another reason, with" if expected == got else text
            return f"{text} {got}" + (f": {cause.message}" if cause.message else "")
        case c.WrongFormula(value, used):
            wanted = FORMULAS.get(cause.wanted, "the family's formula")
            return f"{value} is {FORMULAS[used]} instead of {wanted}" if used else f"{value} is not {wanted}"
        case c.Outage(how, number, loading=True):
            what = "the server never becomes ready" if how == "lateness" else OUTAGES[how].format(number)
            return f"{what}, on loading {'a valid' if cause.blames else 'a faulty'} model"
        case c.Outage(how, number):
            return OUTAGES[how].format(number)
        case c.WrongInTypes(wrong, in_lookup):
            what = "the lookup of embeddings is" if in_lookup else "the answers are"
            right = listed(cause.right) if len(cause.right) < 10 else f"{len(cause.right)} other types"
            return f"{what} right with weights in {right}, but wrong in {listed(wrong)}"
        case c.WrongInAttention(flash, caches):
            settings = [f"{flash} flash attention" if flash else "", f"with a KV cache of {' or '.join(caches)}"]
            return f"attention is wrong {' and '.join(filter(None, settings[: 1 + bool(caches)]))}"
        case c.WrongInParts(architecture, ()):
            return f"whichever other parts are silenced, {architecture} is wrong in {THE_REST}"
        case c.WrongInParts(architecture, parts):
            return f"{architecture} is wrong in {' or '.join([listed(parts), *cause.rivals])}"
    raise AssertionError(cause)


def tensor_in_words(lead: Lead) -> str:
    how = "is not finite, or has another size" if math.isinf(lead.error) else f"is off by {lead.error:.2g} of its size"
    return f"{lead.tensor} is the first tensor that differs: it {how}" if lead.tensor else ""


def operations_in_words(operations: Sequence[Operation]) -> list[str]:
    """Of those that differ only in the names of their tensors, the first stands for all."""

    def words(operand: Operand) -> str:
        shape = re.sub(r"(, 1)+$", "", ", ".join(map(str, operand.shape)))
        return f"{operand.name} {operand.type}[{shape}]".strip()

    lines: dict[object, str] = {}
    for each in operations:
        kind = each.name, *((operand.type, operand.shape) for operand in (each.result, *each.sources))
        sources = f", from {listed(list(map(words, each.sources)))}" if each.sources else ""
        lines.setdefault(kind, f"{each.name}: {words(each.result)}{sources}")
    return list(lines.values())


def listed(items: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]
