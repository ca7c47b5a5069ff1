"""Commands for reviewers and for those who send them a study: export, verify and attest."""

from __future__ import annotations

import gc
from pathlib import Path

import click

from ledger.canonical import Json
from ledger.cli import output
from ledger.cli.options import command, json_option, ledger_folder, open_ledger
from ledger.cli.output import say
from ledger.errors import VerificationFailed
from ledger.wording import counted, size, typed_path

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@command()
@click.argument("name")
@click.argument("destination", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--all-artifacts", is_flag=True, help="Also artifacts over 1 MiB, not just hashes.")
@click.option("--parquet", is_flag=True, help="Also records.parquet. Needs the extra `parquet`.")
@json_option
def export(name: str, destination: Path, all_artifacts: bool, parquet: bool, as_json: bool) -> None:
    """Write an audit bundle of a NAME's lineage to a new folder, or to FILE.zip.

    \b
    Example:
      ledger export welch welch-audit.zip
    """
    gc.disable()  # for good: one collection after the export would walk every cell
    done = open_ledger().export(name, destination, all_artifacts=all_artifacts, parquet=parquet)
    if as_json:
        output.document(done)
        return
    place = typed_path(Path(done["path"]))
    say(f"Wrote {place}: {counted(done['files'], 'file')}, {size(done['bytes'])}.")
    _show_stages(done)
    say("Receipt: ", output.bold(done["receipt"]))
    say(f"A reviewer opens report.html in it, and checks it with: ledger verify {place}")


@command()
@click.argument(
    "place", metavar="[DIR]", required=False, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--receipt", metavar="N:HASH", help="A receipt that you kept. The chain must hold it."
)
@click.option("--tsa-ca", type=_FILE, help="Certificates of timestamp authorities that you trust.")
@click.option("--allowed-signers", type=_FILE, help="SSH keys that you trust, as for ssh-keygen.")
@json_option
def verify(
    place: Path | None,
    receipt: str | None,
    tsa_ca: Path | None,
    allowed_signers: Path | None,
    as_json: bool,
) -> None:
    """Check this ledger, or a bundle (a folder or a .zip). Exits 5 at the first fault.

    Recomputes cells, selections and verdicts. Needs no data, and runs none of the study's code.

    \b
    Example:
      ledger verify welch-audit.zip --receipt "$(cat receipt.txt)"
    """
    from ledger.api import auditing

    gc.disable()  # for good: one collection after the check would walk every cell
    try:
        found = auditing.verify_at(place, ledger_folder(), receipt, tsa_ca, allowed_signers)
    except VerificationFailed as fault:
        if as_json:
            output.document({"verified": False, "fault": str(fault)})
        raise
    output.document(found) if as_json else _show_findings(found)


def _show_findings(found: Json) -> None:
    checked = found["checked"]
    others = checked["of_other_protocols"]
    by_hash = f" ({others:,} of other protocols, by hash)" if others else ""
    rows, files = counted(checked["rows"], "row"), counted(checked["files"], "file")
    cells, selections, verdicts = (
        counted(checked[f"{noun}s"], noun) for noun in ("cell", "selection", "verdict")
    )
    say(output.state("ok", "Verified", bold=True), f" {rows}{by_hash} and {files}.")
    say(f"Recomputed {cells}, {selections} and {verdicts}.")
    _show_stages(found)
    for proof in found["attestations"]:
        claim = proof.get("time") or proof.get("signer") or proof.get("key") or "unread"
        trust = "trusted" if proof["trusted"] else f"NOT TRUSTED: {proof['doubt']}"
        length = int(proof["receipt"].partition(":")[0])
        say(f"{proof['method'].capitalize()} of the first {length:,} rows: {claim}, {trust}. Then:")
        output.table(proof["stages"].items(), indent="  ")
    if found["at_receipt"]:
        say("The chain holds your receipt. At that receipt:")
        output.table(found["at_receipt"]["stages"].items(), indent="  ")
    elif not any(proof["trusted"] for proof in found["attestations"]):
        say(output.dim("Only --receipt can show that the chain was not cut short or rebuilt."))
    say("Receipt: ", output.bold(found["receipt"]))


def _show_stages(found: Json) -> None:
    lines: list[list[output.Piece]] = [
        [
            stage["stage"],
            output.state(stage["verdict"]),
            stage["outcome"] or "",
            "" if stage["preregistered"] else "NOT PREREGISTERED",
        ]
        for stage in found["stages"]
    ]
    output.table(lines, indent="  ")
    for remark in found["remarks"]:
        say(output.state("incomplete", "Note: "), remark)


@command()
@click.option("--tsa", metavar="URL", help="An RFC 3161 timestamp authority. It sees only a hash.")
@click.option("--ssh-key", type=_FILE, help="An SSH key to sign with.")
@json_option
def attest(tsa: str | None, ssh_key: Path | None, as_json: bool) -> None:
    """Get outside proof of the current receipt's time or author. Later exports carry it.

    It says most straight after a freeze.

    \b
    Example:
      ledger attest --tsa https://tsa.example.org --ssh-key ~/.ssh/id_ed25519
    """
    done = open_ledger().attest(tsa=tsa, ssh_key=ssh_key)
    if as_json:
        output.document(done)
        return
    for made in done["attestations"]:
        say(f"On record: {made['summary']}.")
    say("Receipt: ", output.bold(done["receipt"]))


COMMANDS = [export, verify, attest]
