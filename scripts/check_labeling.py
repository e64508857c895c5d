"""Labels Banking77 through the web page, kills the server twice, and checks the accuracy it showed.

The answers are the data set's own labels. Needs the dev extra and Chromium.
Usage: python scripts/check_labeling.py BANKING77_FOLDER OUT
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect, sync_playwright

import alloop

LABELS, KILLS = 300, (90, 200)


def start(command: list[str]) -> tuple[subprocess.Popen[str], str]:
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert server.stdout
    return server, next(line.split()[1] for line in server.stdout if line.startswith("Open "))


def main(folder: Path, out: Path) -> None:
    train, test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    out.mkdir(parents=True)
    train.assign(category="").to_csv(out / "messages.csv", index=False)
    options = ["--classes", ",".join(sorted(set(train.category))), "--budget", str(LABELS), "--web"]
    command = [
        sys.executable,
        "-m",
        "alloop",
        "label",
        str(out / "messages.csv"),
        "--out",
        str(out / "run"),
        *options,
    ]
    server, address = start(command)
    expect.set_options(timeout=120_000)
    answered = []
    try:
        with sync_playwright() as playwright:
            flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
            flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.goto(address)
            for count in range(1, LABELS + 1):
                shown_id = page.locator("#work[aria-busy=false] #heading bdi")
                expect(shown_id).to_be_visible()
                if answered:
                    expect(shown_id).not_to_have_text(str(answered[-1]))
                if count == LABELS - 5:
                    page.screenshot(path=out / "page.png")
                answered.append(int(shown_id.inner_text()))
                page.fill("#search", train.category[answered[-1]])
                page.keyboard.press("Enter")
                expect(page.locator("#count")).to_have_text(re.compile(f"^{count} of"))
                if count in KILLS:
                    server.kill()
                    server.wait()
                    server, address = start(command)
                    page.goto(address)
            expect(page.locator("#item")).to_contain_text("Finished")
            shown = page.inner_text("#accuracy")
    finally:
        server.terminate()
        server.wait()
    table = pd.read_csv(out / "run/labelled.csv")
    kept = table.alloop_label[table.alloop_source == "label"]
    assert len(set(answered)) == LABELS and kept.to_dict() == train.category[answered].to_dict()
    predictions = alloop.load_model(out / "run").predict(folder / "test.csv").prediction
    print(f"{LABELS} labels, {len(KILLS)} kills: none lost, none asked twice.")
    print(f"The page showed: {shown}")
    right = (table.alloop_label == train.category)[table.alloop_source == "prediction"]
    print(f"Accuracy on the unlabelled rows: {right.mean():.1%}")
    print(f"Accuracy on test.csv: {(predictions == test.category).mean():.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
