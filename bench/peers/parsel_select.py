"""Takes the title and the price from each page in a folder with parsel, and prints them as CSV."""

import csv
import sys
from pathlib import Path

from parsel import Selector

out = csv.writer(sys.stdout)
for path in Path(sys.argv[1]).glob("*.html"):
    page = Selector(text=path.read_text(encoding="utf-8"))
    out.writerow([page.css("h1::text").get(), page.css(".price::text").get()])
