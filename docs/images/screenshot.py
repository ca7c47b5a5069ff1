"""Makes the TUI's pictures from a real run, beside a live worker. Needs Chromium.

python docs/images/screenshot.py
"""

from __future__ import annotations

import asyncio
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ledger.store.layout import Layout
from ledger.tui.app import LedgerApp
from ledger.tui.feed.link import Links

HERE = Path(__file__).parent
LEDGER = [sys.executable, "-m", "ledger"]
SIZE = (132, 35)


async def photograph(project: Path) -> dict[str, str]:
    home = Layout.at(project)
    with closing(Links(home.folder)) as links:
        app = LedgerApp(home, links, "momentum/screen")

        async def picture(is_ready: Callable[[str], bool]) -> str:
            while not is_ready(svg := app.export_screenshot(title="ledger tui")):
                await asyncio.sleep(0.3)
            return svg

        async with app.run_test(size=SIZE) as pilot, asyncio.timeout(300):
            await picture(lambda svg: "nonfinite" in svg and "plain" in svg)
            with subprocess.Popen([*LEDGER, "worker", "--jobs", "1"], cwd=project):
                overview = await picture(lambda svg: bool(re.search(r">[23]\d<.*?>/48<", svg)))
            await pilot.press("2", "slash", *"rate=0.01,0.03,0.7,3", "enter", "m", "down", "enter")
            await picture(lambda svg: "among" in svg and "nan" in svg)
            await pilot.press("down", "right", "t")
            return {"tui": overview, "tui-cells": await picture(lambda svg: "seed=2" in svg)}


def save(svg: str, png: Path, folder: Path) -> None:
    """As a PNG, since box-drawing characters line up only in a font that has them."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S)
    width, height = (
        round(float(side)) for side in re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0]
    )
    page = folder / "page.html"
    body = svg.replace("Fira Code", "DejaVu Sans Mono")
    page.write_text(f'<meta charset="utf-8"><body style="margin: 0">{body}', "utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--hide-scrollbars",
        "--default-background-color=00000000",
    ]
    size = f"--window-size={width},{height}"
    command = ["chromium", *options, size, f"--screenshot={png}", str(page)]
    subprocess.run(command, check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as spare:
        project = Path(shutil.copytree(HERE / "study", Path(spare, "studies")))
        for command in (
            ["init", "--from", "welch"],
            ["run", "momentum.yaml"],
            ["freeze", "welch.yaml"],
        ):
            subprocess.run([*LEDGER, *command], cwd=project, check=True)
        for name, svg in asyncio.run(photograph(project)).items():
            save(svg, HERE.absolute() / f"{name}.png", Path(spare))


if __name__ == "__main__":
    main()
