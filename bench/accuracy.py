"""How right the page check and the fields are on saved real pages, whose folder is in `SUREFETCH_PAGES`."""

import json
import os
import re
import subprocess
from collections import Counter
from decimal import Decimal
from html import escape
from pathlib import Path
from statistics import mean, median
from typing import Any

from harness import RELEASE, scratch, table

ORDINARY_BYTES = range(60_000, 160_000)


def folder() -> Path:
    return Path(os.environ["SUREFETCH_PAGES"])


def truth(part: str) -> dict[str, Any]:
    labels: dict[str, Any] = json.loads((folder() / part / "truth.json").read_text())
    return labels


def labelled_pages(part: str) -> list[tuple[str, Path]]:
    return [(label["url"], folder() / part / f"{name}.html") for name, label in truth(part).items()]


def select(pages: list[tuple[str, Path]], *selectors: str) -> list[dict[str, Any]]:
    listed = "".join(f"{url}\t{path}\n" for url, path in pages)
    command = [str(RELEASE / "examples/select"), *selectors]
    lines = subprocess.run(command, input=listed, capture_output=True, text=True, check=True).stdout
    return [json.loads(line, parse_float=Decimal) for line in lines.split("\n") if line]


def f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall or 1)


def verdicts() -> None:
    files = sorted(folder().rglob("*.html"))
    lines = subprocess.run(
        [RELEASE / "examples/check_pages", *files], capture_output=True, text=True, check=True
    ).stdout
    counts: dict[str, Counter[str]] = {}
    times = []
    for line in lines.splitlines():
        code, micros, size, path, _ = line.split("\t")
        counts.setdefault(Path(path).parent.name, Counter())[code] += 1
        if code == "ok" and int(size) in ORDINARY_BYTES:
            times.append(int(micros))
    codes = ["BLOCK_PAGE", "EMPTY_PAGE", "ok"]
    table(["Pages", *codes], [[label, *(found[code] for code in codes)] for label, found in counts.items()])
    table(
        ["Good pages of 60 to 160 kB", "Median", "Mean"],
        [[len(times), f"{median(times):.0f} µs", f"{mean(times):.0f} µs"]],
    )


def is_right(field: str, found: Any, true: list[str]) -> bool:
    return Decimal(found) in [Decimal(price.strip()) for price in true] if field == "price" else found in true


def products() -> list[list[object]]:
    fields = ["price", "sku", "gtin", "brand", "availability"]
    results = select(labelled_pages("products"), *(f"{field}=product({field})" for field in fields))
    rows: list[list[object]] = []
    for field in fields:
        pairs = [
            (found[field], label.get(field)) for found, label in zip(results, truth("products").values(), strict=True)
        ]
        right = sum(found is not None and is_right(field, found, true or []) for found, true in pairs)
        precision = right / sum(found is not None for found, _ in pairs)
        recall = right / sum(bool(true) for _, true in pairs)
        rows.append([f"`product({field})`", f"{precision:.3f}", f"{recall:.3f}", f"{f1(precision, recall):.3f}"])
    return rows


def runs_of_four(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(1, len(words) - 3)))


def article_scores(texts: list[str]) -> list[tuple[float, float]]:
    scores = []
    for text, label in zip(texts, truth("articles").values(), strict=True):
        found, true = runs_of_four(text), runs_of_four(label["articleBody"])
        shared = (found & true).total()
        scores.append((shared / found.total(), shared / true.total()))
    return scores


def articles() -> list[object]:
    scores = article_scores([found["text"] or "" for found in select(labelled_pages("articles"), "text=article(text)")])
    precision, recall = (mean(column) for column in zip(*scores, strict=True))
    return ["`article(text)`", f"{precision:.3f}", f"{recall:.3f}", f"{f1(precision, recall):.3f}"]


def amounts() -> list[tuple[str, Decimal | None, Decimal | None]]:
    """Each price's text, with the amount that was found and the true one."""
    prices = [json.loads(line) for line in (folder() / "prices.jsonl").read_text().splitlines()]
    with scratch() as place:
        page = place / "prices.html"
        page.write_text("".join(f"<p>{escape(price['text'] or '')}</p>" for price in prices))
        found = select([("https://shop.example/", page)], "all[]=p -> number")[0]["all"]
    true = [price["amount"] and Decimal(price["amount"]) for price in prices]
    return list(zip([price["text"] for price in prices], found, true, strict=True))


def fields() -> None:
    table(["Field", "Precision", "Recall", "F1"], [*products(), articles()])
    results = amounts()
    right = sum(found == true for _, found, true in results)
    wrong = sum(found is not None and found != true for _, found, true in results)
    table(["Price strings", "Right", "Wrong", "No match"], [[len(results), right, wrong, len(results) - right - wrong]])
