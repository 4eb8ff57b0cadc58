"""Checking a receipt: each of its entries is in the tree that its checkpoint signs."""

import json

from ledger.proofs import merkle, trust
from ledger.proofs.formats import Receipt
from ledger.proofs.notes import Unverified, VerifierKey
from ledger.proofs.trust import Chain, count
from ledger.verifier import story
from ledger.verifier.lines import Checker


def check(receipt: Receipt, key: VerifierKey, earlier: str | None) -> list[str]:
    """What holds, and then the story that the entries tell."""
    chain, checker = Chain(key, receipt.handovers), Checker()
    latest = chain.latest(receipt.checkpoint)
    proven: dict[int, story.Proven] = {}
    for line in receipt.entries:
        leaf, envelope = checker.check(line)
        if not merkle.proves_inclusion(line.proof, leaf, line.index, latest.size, latest.root):
            raise Unverified(f"Entry {line.index:,} is not in the ledger as it stands here: its proof does not hold.")
        proven[line.index] = story.Proven(envelope, json.loads(line.payload) if line.payload else None)
    entries = [proven[index] for index in sorted(proven)]
    found = [f"The receipt's {count(len(entries), 'entry')} of {latest.size:,} are in the ledger.", str(chain)]
    found += [str(checker), *_completeness(receipt, entries)]
    if earlier:
        before, given = chain.earlier(earlier), receipt.consistency
        trust.check_extends(latest, before, given.proof if given and given.size == before.size else None)
        found.append(f"It extends the earlier checkpoint of {count(before.size, 'entry')}.")
    return [*found, "", *story.tell(entries, receipt.subject)]


def _completeness(receipt: Receipt, entries: list[story.Proven]) -> list[str]:
    own = [entry for entry in entries if entry.envelope["subject"] == receipt.subject]
    if not own:
        raise Unverified("The receipt holds no entry about its own subject.")
    if receipt.about != "run":
        return []
    for seq, entry in enumerate(own, 1):
        if entry.envelope["seq"] != seq:
            raise Unverified(f"Step {seq} of the run's entries is missing from the receipt.")
    ended = any(entry.kind in story.ENDINGS for entry in own)
    return [f"None is missing from the run's start to {'its end' if ended else 'the last one, which is not its end'}."]
