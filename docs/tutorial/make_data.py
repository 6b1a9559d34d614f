"""Writes tickets.csv, questions.json and requests.jsonl. The tickets are made up and model-labelled."""

import csv
import json
from pathlib import Path

QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "What is the message about?",
        "criteria": {"billing": "payment", "shipping": "delivery", "technical": "a software problem"},
    },
    "angry": {
        "type": "noul",
        "instructions": "How does the customer feel?",
        "criteria": {"false": "friendly", "true": "angry"},
    },
}
PROBLEMS = {
    "billing": [
        "I was charged twice for one order.",
        "The invoice shows the wrong amount.",
        "My refund has not reached my card.",
        "You billed me after I cancelled.",
        "The discount was not taken off the price.",
        "I need a receipt for my payment.",
    ],
    "shipping": [
        "My parcel has not arrived.",
        "The courier left the box at the wrong house.",
        "The delivery is a week late.",
        "The package was crushed in transit.",
        "The tracking page says it never left the depot.",
        "I want it sent to another address.",
    ],
    "technical": [
        "The app crashes when I open it.",
        "I get an error when I log in.",
        "The website will not load.",
        "The update broke the search page.",
        "The export button does nothing.",
        "My password reset link is dead.",
    ],
}
TONES = {
    "no": ["Thanks for your help!", "No hurry, have a nice day.", "I love your shop, by the way.", "Kind regards."],
    "yes": ["This is outrageous!", "I am furious.", "Worst service ever.", "Fix it now or I leave."],
}

rows = [
    (f"{problem} {ending}", team, angry)
    for team, problems in PROBLEMS.items()
    for problem in problems
    for angry, endings in TONES.items()
    for ending in endings
]
with Path("tickets.csv").open("w", newline="") as file:
    csv.writer(file).writerows([("state", *QUESTIONS), *rows])
Path("questions.json").write_text(json.dumps(QUESTIONS, indent=2) + "\n")

# Every seventh ticket, some of them after a long history, to show drift by length.
with Path("requests.jsonl").open("w") as file:
    for number, (state, _, _) in enumerate(rows[::7]):
        history = "".join(f"Order {4100 + n} was placed on day {n + 1}. " for n in range(number % 3 * 7))
        print(json.dumps({"state": history + state, "questions": QUESTIONS}), file=file)
