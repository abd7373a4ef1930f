"""Runs the named benchmarks, or all of them, and prints their tables. `bench/run` sets it up."""

import sys

import cost
import escalation
import fleet
import interfaces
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
    "overhead": cost.overhead,
    "selectors": cost.selectors,
    "scale": scale.long_lists,
    "refresh": scale.refreshes,
    "formats": scale.formats,
    "interfaces": interfaces.one_request,
    "callers": interfaces.waiting_callers,
    "fleet": fleet.fleet,
    "losses": safety.money,
    "memory": safety.memory,
}

if not set(sys.argv[1:]) <= set(BENCHMARKS):
    sys.exit(f"choose from: {' '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
