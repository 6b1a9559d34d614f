"""NumpyEngine against llama.cpp. They share no code, so where they agree, both are very likely right."""

import random
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from random_media import SIDE, clip, data_url, on_its_side, picture, random_projector
from random_models import MODELS, random_model
from systemone_fixtures import records
from systemone_fixtures.cases import cases_for
from systemone_fixtures.cases.case import body, choice, filler, is_classifier, noul, score
from systemone_fixtures.models.engine import NumpyEngine
from systemone_fixtures.models.probes import scripted
from systemone_fixtures.models.probes.catalogue import PROBES, assemble, probe_file
from systemone_fixtures.models.probes.projector import projector
from systemone_fixtures.models.probes.vocabulary import END, RICH, SPARSE, START, Vocabulary
from systemone_reference import BadModel, Prompt, Refusal, decide
from systemone_reference.loading import model_from
from systemone_reference.runtime.engine.llama import LlamaEngine
from systemone_reference.values import IMAGE, MEDIA_MARKER, Label, Logits

# In scores, whose spread is about 1. Each bound is four to five times the largest gap that was measured.
FLOAT32 = 3e-5  # llama.cpp's own rounding
FLOAT16_PIXELS = 3e-3  # it rounds pixels and patch weights to float16, which the probes' projector feels
HALVED_WEIGHTS = 1e-2  # it rounds what it multiplies by a converted model's F16 or BF16 matrices
CASES_PER_FILE = 4  # the golden files hold every case, and a real server replays them


@contextmanager
def engines(folder, file, media=None):
    mmproj = media.write(folder / "mmproj.gguf") if media else None
    with closing(LlamaEngine(file.write(folder / "model.gguf"), mmproj, exact=True, threads=1)) as theirs:
        yield NumpyEngine(file, media), theirs


def outcome(model, request):
    """The prompts and all their scores; or the error, and no scores."""
    try:
        decision = decide(model, records.encode(request))
    except Refusal as refusal:
        return refusal.reply, []
    return decision.prompts, [score for reading in decision.readings for row in reading.scores for score in row]


def assert_same_answer(models, request, bound=FLOAT32):
    (prompts, scores), (their_prompts, their_scores) = (outcome(model, request) for model in models)
    assert prompts == their_prompts
    np.testing.assert_allclose(scores, their_scores, rtol=0, atol=bound)
    return scores


def requests_for(family):
    pictures = [data_url(picture(18, 18)), data_url(picture(40, 40))]
    clips = [data_url(clip(1500)), data_url(clip(700))]
    if is_classifier(family):
        return [body(filler(70), {"type": "noul"}, files=files) for files in (pictures, clips)]
    questions = (choice(), noul(), score(3))
    media = [pictures, clips[:1]] if family.takes_media else []
    return [body(filler(100), *questions), *(body("ab", *questions, files=files) for files in media)]


@pytest.mark.parametrize("name", MODELS)
def test_random_model(name, tmp_path):
    with engines(tmp_path, random_model(name), random_projector()) as both:
        models = [model_from(engine, name) for engine in both]
        for request in requests_for(models[0].family):
            scores = assert_same_answer(models, request)
            assert np.ptp(scores) > 1000 * FLOAT32  # it was answered, and there is something to disagree on


# The other families stand on the same weights as one of these, and read them in the same way.
ONE_OF_EACH = [
    *("openjev", "kev", "vllm-d3", "pplx-decider", "openbmb-minicpm-ocr-jev"),
    *("clef", "vllm-decision2", "laya", "lfm2-d1-omni", "lfm3-d1-omni"),
]


@pytest.mark.parametrize("family", ONE_OF_EACH)
def test_probe(family, tmp_path):
    """Some cases for each pairing of a variant and a projector that the cases use."""
    by_files = {}
    for case in cases_for(family):
        if isinstance(case.request, str) and len(case.request) < 1000:  # the long ones are slow
            by_files.setdefault((case.variant, case.projector), []).append(case)
    by_files.pop(("converted-mmbert", None), None)  # the next test has it
    for (variant, senses), cases in by_files.items():
        media = projector(senses) if senses else None
        with engines(tmp_path, probe_file(family, variant), media) as (ours, theirs):
            for fact in ("metadata", "size", "context_length", "label_texts", "mask", "separator", "sees", "hears"):
                assert getattr(ours, fact) == getattr(theirs, fact), fact
            models = [model_from(engine, family) for engine in (ours, theirs)]
            for case in random.Random(family).sample(cases, min(len(cases), CASES_PER_FILE)):
                bound = FLOAT16_PIXELS if "image/png" in case.request else FLOAT32
                assert_same_answer(models, case.request, HALVED_WEIGHTS if variant == "converted" else bound)


def test_one_key_keeps_llama_cpp_from_a_converted_mmbert(tmp_path):
    file = deepcopy(probe_file("laya", "converted-mmbert"))
    with pytest.raises(BadModel), engines(tmp_path, file):
        pass
    del file.metadata["tokenizer.ggml.metaspace.prepend_scheme"]
    (case,) = (case for case in cases_for("laya") if case.variant == "converted-mmbert")
    with engines(tmp_path, file) as both:
        assert assert_same_answer([model_from(engine, "laya") for engine in both], case.request, HALVED_WEIGHTS)


def reading_last(tokens, media=()):
    return Prompt("", tuple(tokens), Logits((Label(None, (65,)),), (len(tokens) - 1,)), (), media)


def test_logits_of_the_scripted_probe(tmp_path):
    with engines(tmp_path, scripted.scripted_file()) as (ours, theirs):
        prompt = reading_last([*scripted.prompt_for(b'{"'), *b'{"'])
        np.testing.assert_allclose(ours.logits(prompt), theirs.logits(prompt), rtol=0, atol=FLOAT32)
        assert (ours.pieces(), ours.end_tokens()) == (theirs.pieces(), theirs.end_tokens())


@pytest.mark.parametrize("name", ["qwen35", "lfm3"])
def test_prompt_longer_than_a_batch(name, tmp_path):
    prompt = reading_last(filler(550).encode())
    with engines(tmp_path, random_model(name)) as (ours, theirs):
        np.testing.assert_allclose(ours.logits(prompt), theirs.logits(prompt), rtol=0, atol=FLOAT32)


def logits_after(engine, file):
    return engine.logits(reading_last(engine.tokenize_media(MEDIA_MARKER, [file]), (file,)))


FILES = {
    "enlarged-transparent": picture(7, 7, "RGBA"),
    "one-grey-pixel": picture(1, 1, "L"),
    "16-bit-grey": picture(30, 30, "I;16"),
    "gif": picture(30, 30, "P", "GIF"),
    "bmp": picture(30, 30, kind="BMP"),
    "8-bit": clip(700, width=1),
    "stereo": clip(700, channels=2),
    "24-bit": clip(640, width=3),
    "32-bit": clip(641, width=4, channels=3),
    "cut-short": clip(2000)[:1500],
}


@pytest.mark.parametrize("name", FILES)
def test_kind_of_file(name, tmp_path):
    with engines(tmp_path, random_model("llama"), random_projector()) as (ours, theirs):
        file = FILES[name]
        np.testing.assert_allclose(logits_after(ours, file), logits_after(theirs, file), rtol=0, atol=FLOAT32)


WHITE_ROW, BLACK_ROW = b"\xff" * 3 * SIDE, bytes(3 * SIDE)
# Where the pinned llama.cpp differs from Transformers: a file, and the one that llama.cpp takes it for.
DIFFERENT_PICTURES = {
    "padded-and-not-stretched": (
        b"P6 %d %d 255\n" % (SIDE, SIDE - 2) + WHITE_ROW * (SIDE - 2),
        b"P6 %d %d 255\n" % (SIDE, SIDE) + BLACK_ROW + WHITE_ROW * (SIDE - 2) + BLACK_ROW,
    ),
    "not-turned-upright": (on_its_side(picture(2, 2)), picture(2, 2)),
}


@pytest.mark.parametrize("name", DIFFERENT_PICTURES)
def test_known_difference_in_preparing_a_picture(name, tmp_path):
    file, taken_for = DIFFERENT_PICTURES[name]
    with engines(tmp_path, random_model("llama"), random_projector()) as (ours, theirs):
        their_logits = logits_after(theirs, file)
        assert np.abs(np.subtract(logits_after(ours, file), their_logits)).max() > 1000 * FLOAT32
        np.testing.assert_allclose(logits_after(ours, taken_for), their_logits, rtol=0, atol=FLOAT32)


def test_refusals_are_alike(tmp_path):
    def refusal(action, engine):
        with pytest.raises(Refusal) as caught:
            action(engine)
        return caught.value.reply

    actions = [
        lambda engine: engine.score([reading_last([])]),
        lambda engine: engine.score([reading_last([65] * engine.context_length)]),
        lambda engine: engine.tokenize_media(MEDIA_MARKER, [b"neither a picture nor a clip"]),
        lambda engine: engine.tokenize_media(MEDIA_MARKER, [clip(700)]),
        lambda engine: engine.tokenize_media("no marker", [picture(4, 4)]),
        lambda engine: engine.tokenize_media(2 * MEDIA_MARKER, [picture(4, 4)]),
    ]
    with engines(tmp_path, assemble(PROBES["openjev"]), projector("vision")) as (ours, theirs):
        assert [refusal(action, ours) for action in actions] == [refusal(action, theirs) for action in actions]
        assert IMAGE in ours.tokenize_media(MEDIA_MARKER, [picture(4, 4)])


def with_vocabulary(vocabulary):
    return assemble(replace(PROBES["openjev"], vocabulary=vocabulary))


def awkward_texts(vocabulary, count):
    """Whole and broken special tokens, text that merges, and characters from all of Unicode, assigned or not."""
    chance = random.Random(0)
    words = [*vocabulary.control, *vocabulary.user_defined, *(piece.decode() for piece in vocabulary.merged[::9])]
    words += [" ", "  ", "\n", "\t", "\0", "\xa0", "\u3000", "\x1c", "'s", "'ll", "'S", "yes", "e\u0301", "\ufeff"]
    makers = [
        lambda: chance.choice(words),
        lambda: chance.choice(words)[: chance.randrange(1, 6)],
        lambda: chance.choice(words)[-chance.randrange(1, 6) :],
        lambda: chr(chance.randrange(0x250)),
        lambda: chr(chance.choice([chance.randrange(0xD800), chance.randrange(0xE000, 0x110000)])),
    ]
    return ["".join(chance.choice(makers)() for _ in range(chance.randrange(8))) for _ in range(count)]


# Any two of these merge, unless the pre-tokenizer has cut between them.
_NEIGHBOURS = b"aAls1!' \t\n"
SHOWS_CUTS = Vocabulary([bytes([a, b]) for a in _NEIGHBOURS for b in _NEIGHBOURS])


@pytest.mark.parametrize("vocabulary", [RICH, SPARSE, SHOWS_CUTS], ids=["rich", "sparse", "cuts"])
def test_tokenizer(vocabulary, tmp_path):
    with engines(tmp_path, with_vocabulary(vocabulary)) as (ours, theirs):
        assert (ours.control_texts, ours.user_defined_texts) == (theirs.control_texts, theirs.user_defined_texts)
        assert (ours.pieces(), ours.end_tokens()) == (theirs.pieces(), theirs.end_tokens())
        for text in awkward_texts(vocabulary, 2000):
            for special in (True, False):
                tokens = ours.tokenize(text, special)
                assert tokens == theirs.tokenize(text, special), ascii(text)
                assert ours.spell(tokens) == text.encode()


# Where the pinned llama.cpp differs from `tokenizers`, with which models are trained. No probe that loads can show it.
DIFFERENT_TOKENS = {
    # llama.cpp takes the longest control token first, wherever it is.
    "overlap": (Vocabulary([b"AA"], (START, END, "ab", "bcd")), "abcd", [b"ab", b"c", b"d"], [b"a", b"bcd"]),
    # U+1C89 became a letter in Unicode 16, and llama.cpp's tables are older.
    "new-letter": (Vocabulary([b"a\xe1"]), "a\u1c89", [b"a\xe1", b"\xb2", b"\x89"], [b"a", b"\xe1", b"\xb2", b"\x89"]),
    # A byte without a token is dropped by both, but by llama.cpp only after merging.
    "missing-byte": (Vocabulary([b"AA"], missing=b"z"), "AzA", [b"AA"], [b"A", b"A"]),
}


@pytest.mark.parametrize("name", DIFFERENT_TOKENS)
def test_known_difference_of_the_tokenizers(name, tmp_path):
    vocabulary, text, *expected = DIFFERENT_TOKENS[name]
    with engines(tmp_path, with_vocabulary(vocabulary)) as both:
        assert [[engine.spell([token]) for token in engine.tokenize(text)] for engine in both] == expected
