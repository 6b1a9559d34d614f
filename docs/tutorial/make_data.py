"""Writes reviews.csv, requests.csv and questions.json. The reviews and their labels are generated."""

import csv
import json
from pathlib import Path

QUESTIONS = {"liked": {"type": "noul", "instructions": "Is this review positive or negative?"}}
PRODUCTS = ["kettle", "lamp", "backpack", "chair", "blender"]
REVIEWS = {
    "yes": [
        "The {} works perfectly.",
        "I love this {}.",
        "Great {}, and it came early.",
        "The {} is worth every penny.",
        "No complaints about this {}.",
        "The {} exceeded my expectations.",
        "I would buy this {} again.",
        "Not bad at all, this {}.",
        "My mother is delighted with the {}.",
        "Still happy with the {} after 12 months.",
        "A solid {} for the price.",
        "The best {} I have owned.",
    ],
    "no": [
        "The {} broke after a day.",
        "I regret buying this {}.",
        "Awful {}, and it came late.",
        "The {} is a waste of money.",
        "I sent this {} back.",
        "The {} stopped working.",
        "I would not buy this {} again.",
        "I expected more of this {}.",
        "My mother is disappointed with the {}.",
        "The {} fell apart within 12 weeks.",
        "A flimsy {} for the price.",
        "The worst {} I have owned.",
    ],
}

rows = [(text.format(product), liked) for liked, texts in REVIEWS.items() for text in texts for product in PRODUCTS]
for name, chosen in (("reviews.csv", rows), ("requests.csv", rows[::4])):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([("state", "liked"), *chosen])
Path("questions.json").write_text(json.dumps(QUESTIONS, indent=2) + "\n")
