"""The tables of noise in docs/replicas.md and docs/method.md, from reports of `check`.

noise_tables.py COLUMN=REPORT...      reports with the same COLUMN, such as those of several seeds, are merged
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from systemone_conformance.checks.trials.trial import REQUIREMENTS_OF_TRIALS
from systemone_conformance.reports.report import from_document

# The first pattern that a trial's id matches gives its row.
ROWS = {
    "Prompts of 2,100 tokens or more": r"length\.",
    "Hundreds of requests": r"scheduling\.hundreds",
    "Loud, with the server's own settings": r"range\.as-served",
    "Loud, in BF16 or quantized": r"range\.(?!f)",
    "Long rows, quantized": r"shape\.feed-forward",
    "Exact products": r"weights\.exact",
    "Lookups of embeddings": r"weights\.lookup",
    "F16 weights": r"(weights|range)\.(\w+-)?f16",
    "BF16 weights": r"weights\.(\w+-)?bf16|shape\.embeddings",
    "Q3_K and Q6_K weights": r"weights\.(\w+-)?q[36]_k",
    "Other quantized weights": r"weights\.(?!(\w+-)?f32)",
    "bf16 cache": r"attention\.bf16",
    "q8_0 cache": r"attention\.q8_0",
    "Coarser caches": r"attention\.(q|iq|f8)",
    "JPEG": r"media\.(jpeg|photo)",
    "Projectors in BF16": r"media\.(square-)?bf16",
    "Projectors in Q8_0": r"media\.(square-)?q8_0",
    "Media, in F16 or with the server's own settings": r"media\.(as-served|many-patches|(square-)?f16)",
    "Media": r"media\.",
    "f16 cache or flash attention": r"attention\.|scheduling\.(?!small)|shape\.(heads|rows)|placement\.",
    "F32 throughout": "",
}


def table(heading, columns, rows):
    lines = [[heading, *columns], ["---"] * (1 + len(columns)), *([name, *cells] for name, cells in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def by_trial(reports):
    """Of each row, the trial that came nearest to its limit: its distance, and that limit."""
    seen = defaultdict(list)
    for report in reports:
        for result in report.results:
            if result.requirement in REQUIREMENTS_OF_TRIALS and result.gap is not None:
                case = result.id.partition("/")[2]
                row = next(name for name, pattern in ROWS.items() if re.match(rf"replica\.({pattern})", case))
                seen[row].append((result.gap, result.tolerance))
    return {row: "{:.2g} of {:.2g}".format(*max(pairs, key=lambda p: p[0] / p[1])) for row, pairs in seen.items()}


def by_family(reports):
    seen = defaultdict(list)
    for report in reports:
        for family in report.families:
            seen[family.name].append(family)

    def cell(own):
        noise, share = (max(getattr(family, name) or 0 for family in own) for name in ("noise", "replicas"))
        verdicts = "/".join(sorted({family.verdict for family in own}))
        return ", ".join(filter(None, [verdicts, noise and f"{noise:.2g}", share and f"{share:.0%}"]))

    return {name: cell(own) for name, own in seen.items()}


def main():
    columns = defaultdict(list)
    for column, _, path in (argument.rpartition("=") for argument in sys.argv[1:]):
        columns[column].append(from_document(json.loads(Path(path).read_text())))
    if not columns:
        sys.exit(__doc__)
    for name, reports in columns.items():
        print(f"{name}: {reports[0].build}; {reports[0].settings_note}; seeds {sorted({r.seed for r in reports})}")
    for heading, summary, order in (("Trials", by_trial, reversed(ROWS)), ("Family", by_family, None)):
        cells = [summary(reports) for reports in columns.values()]
        names = order or dict.fromkeys(name for column in cells for name in column)
        print("\n" + table(heading, list(columns), {name: [each.get(name, "") for each in cells] for name in names}))


if __name__ == "__main__":
    main()
