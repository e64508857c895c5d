"""The short jobs that check_install runs in an empty folder. The argument is the installed extra, or none."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
import pandas as pd

import alloop

COMMAND = Path(sys.executable).with_name("alloop")
COMPARE = "run quickstart seeds=2 budget=60"
LABEL = "label messages.csv --classes card,refund --out runs/messages --query-size 20"
ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
MODAL = "modAL.uncertainty:margin_sampling"
CLASSES = {"My card does not work": "card", "I want my money back": "refund"}


def run(arguments, status=0):
    done = subprocess.run([COMMAND, *arguments.split()], capture_output=True, text=True, timeout=600)
    output = done.stdout + done.stderr
    assert done.returncode == status and "Traceback" not in output, f"alloop {arguments}\n{output}"
    return " ".join(output.split())


def compare(options=""):
    run(f"{COMPARE} {options}")
    assert "deepgini" in Path("runs/quickstart/report.html").read_text("utf-8")


def label(options=""):
    def truth(table):
        return table.text.str.split(",").str[0].map(CLASSES)

    run(f"{LABEL} --files {options}")
    run("export runs/messages query.xlsx")
    pd.read_excel("query.xlsx", engine="openpyxl").assign(label=truth).to_excel("query.xlsx", index=False)
    run("import runs/messages query.xlsx")
    run("predict runs/messages")
    table = pd.read_csv("runs/messages/labelled.csv")
    assert len(table) == 80 and table.alloop_label.equals(truth(table)), table


def page():
    """Fetches the page, and every style sheet and script that it leads to."""
    arguments = [COMMAND, *LABEL.split(), "--web", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "http://" in line)
            urls = re.findall(r"http://\S+", line)
            for url in urls:
                with urlopen(url, timeout=120) as response:
                    names = re.findall(r'"([^"\s]*/[\w-]+\.(?:js|css))"', response.read().decode())
                urls += {urljoin(url, name) for name in names} - set(urls)
            assert sum(url.endswith(".js") for url in urls) > 1, urls
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=120)


def prioritize():
    np.save("outputs.npy", [[0.9, 0.1], [0.5, 0.5], [0.3, 0.7]])
    run("prioritize --saved outputs.npy")
    assert pd.read_csv("ranking.csv").id.tolist() == [1, 2, 0]


def spans():
    texts = [f"Fly to {city} on day {day}" for day in range(10) for city in ("Oslo", "Lima")]
    labels = [[{"start": 7, "end": 11, "label": "city"}]] * len(texts)
    data = alloop.Data(texts[:16], labels[:16], test=(texts[16:], labels[16:]), task="spans")
    assert alloop.Loop(data, initial=4, query_size=4, budget=8).run().span_f1.iloc[-1] > 0.9


def segmentation():
    pictures = np.random.default_rng(0).integers(256, size=(16, 16, 16, 3), dtype=np.uint8)
    masks = pictures[..., 0] // 128
    data = alloop.Data(pictures[:12], masks[:12], test=(pictures[12:], masks[12:]), task="segmentation")
    loop = alloop.Loop(data, initial=4, query_size=4, budget=8, training={"min_steps": 5, "epochs": 1})
    assert loop.run().mean_iou.iloc[-1] > 0


def missing_extras():
    for extra, arguments in {
        "encoders": f"{LABEL} --files --model {ENCODER} --out runs/refused",
        "cluster": f"{COMPARE} --cluster tcp://127.0.0.1:0",
        "modal": f"{COMPARE} strategies=[{MODAL}]",
    }.items():
        output = run(arguments, status=1)
        assert f"needs the {extra} extra" in output, output


def encoders():
    label(f"--model {ENCODER}")


def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        compare(f"--cluster {local.scheduler_address}")
        assert local.scheduler.n_tasks, "No job reached the cluster."


def modal():
    compare(f"strategies=[deepgini,{MODAL}]")
    assert "margin_sampling" in Path("runs/quickstart/report.html").read_text("utf-8")


JOBS = {
    "none": [missing_extras, compare, label, page, prioritize, spans, segmentation],
    "encoders": [encoders, compare],
    "cluster": [cluster],
    "modal": [modal],
}

if __name__ == "__main__":
    assert Path(alloop.__file__).is_relative_to(sys.prefix), alloop.__file__
    # Cached vectors would spare the encoder its work.
    os.environ["ALLOOP_CACHE"] = str(Path("cache").resolve())
    messages = [f"{text}, order {number}" for number in range(40) for text in CLASSES]
    pd.DataFrame({"text": messages}).to_csv("messages.csv", index=False)
    for job in JOBS[sys.argv[1]]:
        job()
        print(f"  {job.__name__}: passed", flush=True)
