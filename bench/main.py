"""Runs the named benchmarks, or all of them, and prints their tables. `bench/run` sets it up."""

import os
import sys

import accuracy
import cost
import crawling
import escalation
import features
import fleet
import interfaces
import reading
import safety
import scale
import scheduling

BENCHMARKS = {
    "tiers": escalation.beside_fixed_tiers,
    "mixes": escalation.other_mixes,
    "futile": escalation.futile_climbs,
    "scheduling": scheduling.beside_peers,
    "accounts": scheduling.other_accounts,
    "lists": scheduling.other_lists,
    "rates": scheduling.rates,
    "overhead": cost.overhead,
    "packages": cost.packages,
    "package-slots": scheduling.packages,
    "scale": scale.long_lists,
    "refresh": scale.refreshes,
    "formats": scale.formats,
    "crawl": crawling.large_shops,
    "spider": crawling.beside_scrapy,
    "interfaces": interfaces.one_request,
    "tls": interfaces.with_tls,
    "callers": interfaces.waiting_callers,
    "fleet": fleet.fleet,
    "losses": safety.money,
    "memory": safety.memory,
}
ON_REAL_PAGES = {
    "verdicts": accuracy.verdicts,
    "fields": accuracy.fields,
    "selectors": reading.selectors,
    "features": features.through_each_interface,
    "agreement": reading.agreement,
}

if "SUREFETCH_PAGES" in os.environ:
    BENCHMARKS |= ON_REAL_PAGES
elif ON_REAL_PAGES.keys() & sys.argv[1:]:
    sys.exit("that needs real pages; set SUREFETCH_PAGES to their folder")
if not set(sys.argv[1:]) <= set(BENCHMARKS):
    sys.exit(f"choose from: {' '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
