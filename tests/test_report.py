import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from fake_runs import AWKWARD, Page, answers, make_run
from PIL import Image

from mosearch import picking
from mosearch.errors import InputError
from mosearch.objectives import Objectives
from mosearch.reporting.confusion import ClassResult, Confusion
from mosearch.reporting.decision import recommend
from mosearch.reporting.front import front_chart
from mosearch.reporting.gallery import Gallery
from mosearch.reporting.latency import retimed
from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.page import write_report
from mosearch.reporting.results import read
from mosearch.reporting.sheet import contact_sheet
from mosearch.reporting.tables import print_results
from mosearch.reporting.text import abbreviations
from mosearch.runs import Run

IMAGES = np.arange(600)


@pytest.fixture(autouse=True)
def no_plot_files(request, monkeypatch):
    """Drawing is most of a report's time, so only tests that ask for `plots` do it."""
    if "plots" not in request.fixturenames:
        monkeypatch.setattr("mosearch.reporting.page.draw", lambda *_: None)
        monkeypatch.setattr("mosearch.reporting.page.render", lambda _, __, token: token.encode())


@pytest.fixture
def plots():
    pass


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("runs") / "plain")


def test_a_search_gets_its_plots_and_an_offline_page(run, plots):
    Image.new("RGB", (99, 99)).save(run.picture_file("samples"))
    page = Page(write_report([run]))
    assert all(Image.open(run.picture_file(n)).width > 1000 for n in ("pareto", "generations"))
    links = [v for _, at in page.tags for k, v in at.items() if k.endswith(("src", "href"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert len(page.find("img")) == 1
    assert [a["data-key"] for a in page.find("article") if "hidden" not in a] == [
        f"model-{run.pick('best')['id']}"
    ]
    assert "70.9–89.3" in page.texts  # Wilson's interval for 54 of 66
    for text in "40 trials (proxy scores)", "Proxy against final score", "2.5 min", "1M", "10M":
        assert text in page.texts


def test_the_score_axis_is_spent_on_the_models(run):
    chart, scores = front_chart(read([run])), [row["acc"] for row in run.front()]
    assert 0 < chart.y.percent(min(scores)) < 30 and chart.y.percent(max(scores)) > 90
    assert chart.legend[-1][2].endswith("below the axis")


def test_users_text_stays_text_and_each_cost_has_a_panel(tmp_path, plots):
    objectives = "acc", "$\\cost$ <i>", "flops"
    runs = [
        make_run(tmp_path / n, objectives, fingerprint=n, tested=rising)
        for n in ("<b>", "$\\run$ 猫")
    ]
    page = Page(write_report(runs, tmp_path, image_format="svg"))
    assert all(tag.keys() == {"class", "style"} for tag in page.find("i"))
    assert len(page.find("script")) == 1
    assert set(AWKWARD) <= set(page.texts)
    assert sum("data-model" in a for a in page.find("a")) == 2 * 2 * 5  # runs, panels, models
    plot = set(ElementTree.parse(tmp_path / "pareto.svg").getroot().itertext())
    assert {"<b>", "$\\run$ 猫", "$\\cost$ <i>", "multiply-adds"} <= plot
    assert "different data" in page.text and any("different data" in text for text in plot)


def test_a_table_has_true_scores_and_no_models(tmp_path, plots):
    table = make_run(tmp_path, ["acc"], table=True, models=1)
    page = Page(write_report([table], image_format="pdf"))
    assert (tmp_path / "pareto.pdf").read_bytes().startswith(b"%PDF")
    assert "trial" in page.texts and "proxy" not in page.text.lower() and "export" not in page.text


def test_a_train_run_has_no_generations(tmp_path):
    page = Page(write_report([make_run(tmp_path, ["acc"], trials=0, models=1, command="train")]))
    assert "multiply-adds" in page.texts and "The search" not in page.texts
    assert [path.name for path in tmp_path.glob("*.png")] == ["pareto.png"]


def test_25000_classes_and_many_trials_make_a_small_page_and_summary(tmp_path, capsys):
    labels = np.arange(50_000) // 2
    tested = answers(labels, np.random.default_rng(0).random(50_000) < 0.6, 25_000)
    classes = [f"class {c}" for c in range(25_000)]
    big = make_run(tmp_path, classes=classes, trials=2000, models=1, tested=lambda _: tested)
    assert write_report([big]).stat().st_size < 1_000_000
    print_results(big)
    assert len(capsys.readouterr().out) < 2000
    confusion, held = Confusion(tested, 25_000), Gallery.load(big).examples
    weakest, rival, *_ = shown = confusion.shown()
    assert len(shown) == 20 and confusion.result(weakest).rival == rival
    assert all(sum(cells) == result.images for result, cells in confusion.matrix())
    cells = {cell for cell in confusion.counts if cell[0] in shown}
    assert all(cells <= {tuple(e[1:3]) for e in examples} for examples in held.values())


def test_undefined_rates_are_left_empty():
    assert Confusion(Outcomes.from_confusion([[0, 0, 3], [0, 2, 1], [1, 0, 2]]), 3).weakest(3) == [
        ClassResult(1, images=2, wrong=2, recall=0, precision=None, rival=0),
        ClassResult(0, images=4, wrong=1, recall=75, precision=60, rival=2),
        ClassResult(2, images=0, wrong=0, recall=None, precision=0, rival=None),
    ]


def test_shortened_names_differ():
    names = [f"a very long start, {m}, and {n} a very long end" for m in "xy" for n in ("to", "at")]
    short = abbreviations([*names, "short", "short"], 18)
    assert len(set(short.values())) == 5 and short["short"] == "short"
    assert max(map(len, short.values())) <= 18


def rising(place):
    """Each model gets right what the one before does, and 4% more."""
    return answers(IMAGES % 6, 480 + 24 * min(place, 3) > IMAGES, 6)


def test_the_page_and_the_terminal_lead_to_a_decision(tmp_path, capsys):
    run = make_run(tmp_path / "my run", tested=rising, doubts=["Most images are dark."])
    best, page = run.pick("best")["id"], Page(write_report([run]))
    print_results(run)
    for text in page.text, capsys.readouterr().out:
        assert f"mosearch export '{run.path}' --pick {best} --out model-{best}.onnx" in text
        assert "test accuracy is 92.00% (95% interval 89.6 to 93.9)" in text
        assert "is the same, which is within the noise (±0.3), and it has 58% of the mul" in text
        assert "Most images are dark." in text and "96×128" in text
    assert page.text.index(f"We recommend model {best}") < page.text.index("Pareto front")
    assert all(f"--pick {row['id']} --out" in page.text for row in run.front())
    assert f"it beats models {best - 3}, {best - 2} and {best - 1}." in page.text
    assert {"knee", "proxy", "finalist"} <= set(page.texts) and "None" not in page.text


def test_the_table_fits_a_narrow_terminal_with_its_figures_whole(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    print_results(make_run(tmp_path, ("balanced_acc", "latency"), tested=rising))
    table = re.sub("\x1b.*?m", "", capsys.readouterr().out).partition("Scores are")[0]
    assert max(map(len, table.splitlines())) <= 60
    assert re.search(r"95.82% +92.00% +2.3 ms +96×128", table) and "44: recommended" in table


def test_only_a_much_cheaper_model_within_the_noise_is_recommended_over_the_best():
    def recommended(right, flops):
        scored = {1: answers(IMAGES % 6, right, 6), 2: answers(IMAGES % 6, IMAGES < 540, 6)}
        rows = [
            {"id": n, "acc": scored[n].score("acc"), "flops": [flops, 10][n - 1]} for n in (1, 2)
        ]
        splits = {n: {"validation": outcomes} for n, outcomes in scored.items()}
        return recommend(rows, Objectives("acc", ("flops",)), splits)["id"]

    assert recommended(IMAGES >= 64, 4) == 1
    assert recommended(IMAGES >= 64, 8) == 2  # saves little
    assert recommended(IMAGES >= 70, 4) == 2  # within the noise, but gives up over a point
    assert recommended(IMAGES < 536, 4) == 2  # never right where the best is wrong


@pytest.mark.parametrize(
    ("labels", "right", "groups", "quality", "evidence"),
    [
        (IMAGES % 6, IMAGES < 108, None, "acc", "guessing gets 16.7%"),
        (1 * (IMAGES < 30), IMAGES >= 30, None, "acc", "guessing gets 50%"),
        (1 * (IMAGES < 60), IMAGES % 5 > 0, None, "acc", "always answering '<b>' gets 90.0%"),
        (1 * (IMAGES < 60), IMAGES % 5 > 0, None, "balanced_acc", ""),
        (IMAGES // 300, IMAGES // 30 % 10 < 6, None, "acc", ""),
        (IMAGES // 300, IMAGES // 30 % 10 < 6, IMAGES // 30, "acc", "guessing gets 50%"),
    ],
)
def test_guessing_is_said_first_and_nothing_is_to_be_exported(
    tmp_path, capsys, labels, right, groups, quality, evidence
):
    tested = answers(labels, right, labels.max() + 1, groups)
    run = make_run(tmp_path, (quality, "flops"), models=1, tested=lambda _: tested)
    print_results(run)
    page = Page(write_report([run])).text.partition("on photos ")[2]
    for text in capsys.readouterr().out, page:
        assert text.startswith("The best model can't be told from guessing") == bool(evidence)
        assert evidence in text and ("Likely causes" in text) == bool(evidence)
        assert ("mosearch export" in text) != bool(evidence)


def test_pictures_can_be_left_out_of_a_moved_run(tmp_path):
    run = make_run(tmp_path / "run", tested=rising)
    for sheet in "samples", "groups":
        Image.new("RGB", (99, 99)).save(run.picture_file(sheet))
    moved = Run(shutil.move(run.path, tmp_path / "moved"))
    assert write_report([moved]).read_text().count("data:image/") > 100
    page = write_report([moved], pictures=False)
    assert not re.search("data:image/[a-z]+;", page.read_text())
    assert "<i>1.png" in Page(page).texts


@pytest.mark.parametrize("image_format", ["png", "svg", "pdf"])
def test_a_runs_own_files_are_known_again(run, tmp_path, plots, image_format):
    write_report([run], tmp_path, image_format=image_format, latency=timings(run, tmp_path / "a"))
    again = timings(run, tmp_path / "a", ("1", "2", "3", "4"))
    assert (
        "3 ms"
        in Page(write_report([run], tmp_path, image_format=image_format, latency=again)).texts
    )


def test_other_files_are_replaced_only_by_force(tmp_path):
    ours, other = make_run(tmp_path / "a"), make_run(tmp_path / "b", models=3)
    before = write_report([ours]).read_bytes()
    (tmp_path / "report.html").write_text("mine")
    other.page_file.write_text("mine too")
    for runs, out in (
        ([ours], tmp_path),
        ([ours, other], ours.path),
        ([other], ours.path),
        ([other], None),
    ):
        with pytest.raises(InputError, match="--force"):
            write_report(runs, out)
    assert ours.page_file.read_bytes() == before and not (tmp_path / "pareto.png").exists()
    assert write_report([ours], tmp_path, force=True).read_bytes() == before


def test_a_page_of_format_1_is_replaced_in_its_own_run(tmp_path):
    config = json.dumps(make_run(tmp_path).config | {"format": 1})
    (tmp_path / "config.json").write_text(config)
    (tmp_path / "report.html").write_text("<title>a · mosearch</title>", encoding="utf-8")
    assert "We recommend" in Page(write_report([Run(tmp_path)])).text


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
    latencies = timings(run, tmp_path / "pi.csv", ("2", "2.25", "9", "8"))
    page = write_report([run], tmp_path / "out", latency=latencies)
    assert {path.name for path in page.parent.iterdir()} == {"pareto-pi.png", "report-pi.html"}
    assert {"2.25 ms", "dominated on this device"} <= set(Page(page).texts)
    timed = retimed(read([run])[0], tmp_path / "pi.csv")
    knee = picking.pick(timed.delivered, timed.objectives, "knee")
    assert knee["id"] != run.pick("knee")["id"] and f"{knee['id']} knee" in Page(page).text
    (ring,) = (s for s in front_chart([timed]).panels[0].series if s.kind == "knee")
    assert ring.points.tolist() == [[knee["latency"], knee["acc"]]]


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
        ({"delimiter": "+"}, "header"),
    ],
)
def test_wrong_latencies_are_refused(run, tmp_path, saved, message):
    with pytest.raises(InputError, match=message):
        retimed(read([run])[0], timings(run, tmp_path / "pi.csv", **saved))


def test_the_contact_sheet_shows_true_grey_levels_side_by_side(tmp_path):
    plain = np.full((6, 8, 12, 1), 40, np.uint8)
    (tmp_path / "sheet.png").write_bytes(contact_sheet(plain, plain + 100, AWKWARD))
    left, right = np.array_split(np.array(Image.open(tmp_path / "sheet.png").convert("L")), 2, 1)
    assert min(np.mean(left == 40), np.mean(right == 140)) > 0.1 > np.mean(left == 140)


def test_reports_need_no_torch_and_tables_no_matplotlib():
    check = (
        "import sys, mosearch.reporting.tables; assert 'matplotlib' not in sys.modules;"
        "import mosearch.reporting.page; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
