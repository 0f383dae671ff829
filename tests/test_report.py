import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from mosearch.errors import InputError
from mosearch.reporting.front import front_figure
from mosearch.reporting.latency import retimed
from mosearch.reporting.models import list_models
from mosearch.reporting.page import write_report
from mosearch.reporting.results import read
from mosearch.reporting.sheet import contact_sheet
from mosearch.reporting.statistics import interval, per_class
from mosearch.runs import Run, Trial

AWKWARD = ["<b>", "=1+1", "$x$", "</script>", "$\\nope$", "größe 猫"]


def make_run(
    path,
    objectives=("acc", "flops"),
    *,
    classes=AWKWARD,
    trials=40,
    models=4,
    table=False,
    command="search",
    limit=None,
    fingerprint="f",
    seed=0,
):
    """A finished run. Its finalists are trials 0, 1, ..., ever costlier and more accurate."""
    random = np.random.default_rng(seed)
    quality = objectives[0]
    data = {"source": "photos", "fingerprint": fingerprint, "classes": classes}
    data |= {"shape": [8, 8, 1], "images": {"train": 900, "validation": 100, "test": 100}}
    config = {
        "command": command,
        "settings": {"space": "gadnet", "objectives": list(objectives), "limit": limit or {}},
        "data": None if table else data,
        "versions": {"mosearch": "0.1.0"},
        "hardware": "a processor",
    }
    run = Run.create(path, config)
    costs = objectives[1:] if table else dict.fromkeys(("flops", "params", *objectives[1:]))

    def log(number, stage, size, loss):
        metrics = {quality: 96 - 8 * (1 - size) ** 2 - loss}
        metrics |= {c: (0.1 if c == "latency" else 4e5) * 40**size for c in costs}
        trial = run.log(Trial(f"00{number + 1:b}".ljust(30, "2"), stage, metrics=metrics))
        return {"id": trial.id, "genome": trial.genome, **metrics}

    with run.writing():
        sizes = np.linspace(0.05, 0.85, models)
        for number in range(trials):
            size = sizes[number] if number < models else random.random()
            log(number, "search", size, 80 if number == trials - 1 else 1 + random.gamma(2, 1))
        run.log(Trial("1" * 30, "search", error="diverged"))
        front = [log(n, "search" if table else "final", size, 0) for n, size in enumerate(sizes)]
        baseline = None if table or not trials else {"name": "dense", **log(999, "final", 1, 0.6)}
    count = len(classes)
    confusion = [[c, c, 9] for c in range(count)]
    confusion += [[c, (c + 7) % count, 1 + c % 3] for c in range(count)]
    for row in [] if table else front:
        row |= {f"test_{quality}": 90.0, "model": "weights"}
        edges = [[a, b] for b in range(12) for a in range(b) if random.random() < 0.5]
        card = {"genome": row["genome"], "genes": {classes[0]: classes[1]}, "classes": classes}
        card["confusion"] = {"validation": confusion, "test": confusion}
        card["diagram"] = [{"title": classes[0], "nodes": (classes * 6)[:12], "edges": edges}]
        run.write_card(row["id"], card)
    generations = [
        {"evaluations": 10 * g, "best": 95 - 3 / g, "mean": 93 - 6 / g, "worst": 90 - 40 / g}
        for g in range(1, min(trials // 10, 30) + 1)
    ]
    run.finish(front, baseline=baseline, generations=generations, seconds={"a": 30, "b": 150})
    return run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def find(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("runs") / "plain")


def test_interval_is_wilsons():
    # Newcombe's worked example of 81 in 263.
    assert interval([[0, 0, 81], [0, 1, 182]]) == pytest.approx((25.53, 36.62), abs=0.01)
    assert interval([[0, 0, 20]]) == pytest.approx((83.89, 100), abs=0.01)


@pytest.mark.parametrize("recalls", [(0.99, 0.5), (0.8, 0.95), (0.9, 0.9)])
def test_balanced_interval_covers_the_truth_with_a_rare_class(recalls):
    draws = np.random.default_rng(0).binomial([500, 15], recalls, (500, 2))
    low, high = np.transpose(
        [interval([[0, 0, a], [0, 1, 500 - a], [1, 1, b], [1, 0, 15 - b]], True) for a, b in draws]
    )
    truth = 100 * np.mean(recalls)
    assert np.mean((low <= truth) & (truth <= high)) > 0.92
    assert np.mean(high - low) < 30


def test_per_class_leaves_undefined_rates_empty():
    assert per_class([[0, 0, 3], [0, 2, 1], [1, 0, 2]], "abc") == [
        {"class": "a", "images": 4, "recall": 75, "precision": 60},
        {"class": "b", "images": 2, "recall": 0, "precision": None},
        {"class": "c", "images": 0, "recall": None, "precision": 0},
    ]


def test_a_search_gets_its_plots_and_an_offline_page(run):
    contact_sheet(*np.zeros((2, 1, 4, 4, 3), np.uint8), ["a"], run.picture_file("samples"))
    page = Page(write_report([run]))
    assert all(Image.open(run.picture_file(n)).width > 1000 for n in ("pareto", "generations"))
    links = [v for _, at in page.tags for k, v in at.items() if k.endswith(("src", "href"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert len(page.find("img")) == 1
    assert [a["id"] for a in page.find("article") if "hidden" not in a] == [
        f"model-0-{run.pick('best')['id']}"
    ]
    assert "{:.1f}–{:.1f}".format(*interval([[0, 0, 54], [0, 1, 12]])) in page.texts
    for text in "40 trials (proxy scores)", "Proxy against delivered", "2.5 min", "1M", "10M":
        assert text in page.texts


def test_an_awful_trial_does_not_squash_the_plot(run):
    figure = front_figure(read([run]), "")
    assert 75 < figure.axes[0].get_ylim()[0] < run.front()[0]["acc"]
    assert "1 below the axis" in [text.get_text() for text in figure.legends[0].texts]


def test_users_text_stays_text_and_each_cost_has_a_panel(tmp_path):
    objectives = "acc", "$\\cost$ <i>", "flops"
    runs = [make_run(tmp_path / n, objectives, fingerprint=n) for n in ("<b>", "$\\run$ 猫")]
    page = Page(write_report(runs, tmp_path, image_format="svg"))
    assert not page.find("b") and not page.find("i")[0].keys() - {"class", "style"}
    assert len(page.find("script")) == 1
    assert set(AWKWARD) <= set(page.texts)
    assert len(page.find("button")) == 2 * 2 * 5  # runs, panels, models with the baseline
    plot = set(ElementTree.parse(tmp_path / "pareto.svg").getroot().itertext())
    assert {"<b>", "$\\run$ 猫", "$\\cost$ <i>", "multiply-adds"} <= plot
    assert "different data" in page.text and any("different data" in text for text in plot)


def test_a_table_has_true_scores_and_no_models(tmp_path):
    table = make_run(tmp_path, ["acc"], table=True, models=1)
    page = Page(write_report([table], image_format="pdf"))
    assert (tmp_path / "pareto.pdf").read_bytes().startswith(b"%PDF")
    assert "trial" in page.texts and "proxy" not in page.text.lower() and not page.find("article")


def test_a_train_run_has_no_generations(tmp_path):
    page = Page(write_report([make_run(tmp_path, ["acc"], trials=0, models=1, command="train")]))
    assert "multiply-adds" in page.texts and "The search" not in page.texts
    assert [path.name for path in tmp_path.glob("*.png")] == ["pareto.png"]


def test_many_classes_and_trials_make_a_small_page(tmp_path):
    big = make_run(tmp_path, classes=[f"class {c}" for c in range(1000)], trials=5000)
    assert write_report([big]).stat().st_size < 500_000
    mistakes = list_models(read([big]))[0].mistakes()
    assert mistakes["columns"][:3] == ["class 2", "class 5", "class 8"]
    assert "class 9" in mistakes["columns"]  # what class 2 is taken for
    assert all(sum(cells) == result["images"] for result, cells in mistakes["matrix"])


def test_what_cannot_be_reported_is_refused(run, tmp_path):
    with pytest.raises(InputError, match=r"best\.toml"):
        write_report([make_run(tmp_path / "tuned", command="tune", models=0)])
    with pytest.raises(InputError, match="acc,flops and other has acc,params"):
        write_report([run, make_run(tmp_path / "other", ("acc", "params"))], tmp_path)
    with pytest.raises(InputError, match="image format"):
        write_report([run], image_format="gif")
    with pytest.raises(InputError, match="alone"):
        write_report([run, run], tmp_path, latency=tmp_path / "pi.csv")


def timings(run, path, latencies=("1.5", "4", "2.25", "8"), genome=str, delimiter=","):
    rows = zip(run.front(), latencies, strict=False)
    lines = [
        ("id", "genome", "latency"),
        *((str(r["id"]), genome(r["genome"]), t) for r, t in rows),
    ]
    path.write_text("\r\n".join(map(delimiter.join, lines)), encoding="utf-8-sig")
    return path


def test_other_latencies_redraw_the_front_under_other_names(run, tmp_path):
    page = write_report([run], tmp_path / "out", latency=timings(run, tmp_path / "pi.csv"))
    assert {path.name for path in page.parent.iterdir()} == {"pareto-pi.png", "report-pi.html"}
    assert {"2.25 ms", "dominated on this device"} <= set(Page(page).texts)


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"genome": lambda genome: genome.lstrip("0")[:15].ljust(28, "0")},
        {
            "genome": lambda genome: f"{float(genome):.2E}".replace(".", ","),
            "latencies": ("1,500", "4", "2,25", "8"),
            "delimiter": ";",
        },
    ],
)
def test_latencies_survive_a_spreadsheet(run, tmp_path, saved):
    results = retimed(read([run])[0], timings(run, tmp_path / "pi.csv", **saved))
    assert [row["latency"] for row in results.front] == [1.5, 2.25, 8]
    assert [row["id"] for row in results.dominated] == [run.front()[1]["id"]]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"genome": lambda genome: genome[:-1] + "1"}, "another run"),
        ({"genome": lambda genome: "2.1E+27"}, "another run"),
        ({"latencies": ("1", "2", "3")}, "whole front"),
        ({"latencies": ("1", "nan")}, "line 3 .* milliseconds"),
        ({"latencies": ("0",)}, "milliseconds"),
        ({"latencies": ('"1,234"',)}, "milliseconds"),
        ({"latencies": ("1,5",)}, "more cells"),
        ({"delimiter": " "}, "header"),
    ],
)
def test_wrong_latencies_are_refused(run, tmp_path, saved, message):
    with pytest.raises(InputError, match=message):
        retimed(read([run])[0], timings(run, tmp_path / "pi.csv", **saved))


def test_the_contact_sheet_shows_true_grey_levels_side_by_side(tmp_path):
    plain = np.full((6, 8, 12, 1), 40, np.uint8)
    contact_sheet(plain, plain + 100, AWKWARD, tmp_path / "sheet.png")
    left, right = np.array_split(np.array(Image.open(tmp_path / "sheet.png").convert("L")), 2, 1)
    assert min(np.mean(left == 40), np.mean(right == 140)) > 0.1 > np.mean(left == 140)


def test_reports_need_no_torch_and_statistics_no_matplotlib():
    check = (
        "import sys, mosearch.reporting.statistics; assert 'matplotlib' not in sys.modules;"
        "import mosearch.reporting.page; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
