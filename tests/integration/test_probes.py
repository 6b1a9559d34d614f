"""The probe models see one wrong byte, far above the real server's noise."""

import json
import random
from statistics import median

import pytest
from real_server import started
from scoring import widest_gap
from snapshots import SignalFile
from systemone_conformance.comparison.tolerance import ON_A_CPU, WIDEST
from systemone_fixtures.cases import case, classifier
from systemone_fixtures.models.probes.catalogue import PROBES, unservable, write_probe, write_projector
from systemone_fixtures.references import reference
from systemone_reference import BadModel, decide, load, respond
from systemone_reference.families import FAMILIES

TEXT = (
    '{"order": 48213, "placed": "2025-03-04", "total": 129.5, "items": [{"sku": "lamp-7", "count": 2}, '
    '{"sku": "cord", "count": 1}], "message": "The parcel came late, the box was crushed, and one lamp is '
    'in pieces. I wrote twice last week and have had not a word. Please send a second lamp by Friday."}'
)


def asked(family, text):
    """As the cases ask it. The classifier has one number to show a change in, so it is asked four times."""
    return (
        list(classifier.four_times({"": text}).values()) if case.is_classifier(FAMILIES[family]) else [case.body(text)]
    )


def edits(text):
    chance, found = random.Random(0), []
    while len(found) < 200:
        at = int(chance.random() * (len(text) - 1))
        new = chr(32 + int(chance.random() * 95)) + text[at + 1] if len(found) % 2 else text[at + 1] + text[at]
        if new != text[at : at + 2]:
            found.append(text[:at] + new + text[at + 2 :])
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_signal_and_noise(family, tmp_path, snapshot, request):
    """An update measures the signal on every edit. Between updates, a tenth of them must bear it out."""
    is_update = request.config.getoption("--snapshot-update")
    projector = "both" if case.is_classifier(FAMILIES[family]) else None
    model = reference(family, senses=projector)

    def longest(text):
        return max(len(prompt.tokens) for body in asked(family, text) for prompt in decide(model, body).prompts)

    text = TEXT
    while (excess := longest(text) - 297) > 0:  # an edit can undo two merges
        text = text[:-excess]
    assert longest(text) > 270
    before = [respond(model, body) for body in asked(family, text)]
    gaps = [
        max(widest_gap(first, respond(model, body)) for first, body in zip(before, asked(family, edited), strict=True))
        for edited in edits(text)[: None if is_update else 20]
    ]
    assert min(gaps) >= 2 * WIDEST
    measured = {"weakest": round(min(gaps), 3), "median": round(median(gaps), 3)}
    if is_update:
        assert measured == snapshot(name=family, extension_class=SignalFile)
    else:
        recorded = json.loads((SignalFile.folder / f"{family}.json").read_text())
        assert measured["weakest"] >= recorded["weakest"] - 0.001 and measured["median"] > recorded["median"] / 2

    with started(write_probe(tmp_path, family), write_projector(tmp_path) if projector else None) as server:
        bodies = [asked(family, text[start:])[0] for start in range(0, 200, 40)]
        noise = max(widest_gap(respond(model, body), server.client.ask(body.encode())) for body in bodies)
    assert noise < ON_A_CPU / 3


@pytest.mark.parametrize("family", PROBES)
def test_the_reference_refuses_each_invalid_model(family, tmp_path):
    for fault in unservable(family):
        with pytest.raises(BadModel):
            load(write_probe(tmp_path, family, fault))
        with pytest.raises(BadModel):
            reference(family, fault)


@pytest.mark.parametrize("family", ["openjev", "clef", "lfm2-d1-omni", "lfm3-d1"])
def test_which_picture_came_first_shows(family):
    model = reference(family, senses="both")
    body = json.loads(classifier.pair())["images"]
    first, second = (respond(model, case.body(images=images)) for images in (body, body[::-1]))
    assert widest_gap(first, second) > 2 * WIDEST
