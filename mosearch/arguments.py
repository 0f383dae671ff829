"""The command line's grammar. Values stay text here; config.py reads them."""

import argparse
from typing import Any, NoReturn

from mosearch.errors import InputError

PICKS = "best, knee, an id, or the best within a limit such as latency=2ms"
# Each shared option's placeholder and help.
OPTIONS = {
    "--data": ("SOURCE", "a folder of images, a labels.csv, an .npz, or a name: digits (the "
               "default), mnist, fashion-mnist, cifar10, cifar100, svhn"),
    "--objectives": ("LIST", "acc, balanced_acc or (with --normal) specificity, then any of "
                     "flops, params, latency"),
    "--limit": ("COST=N", "such as flops=20M, params=500k or latency=2ms; repeatable"),
    "--normal": ("CLASS", "the class that raises no alarm; needs --recall"),
    "--recall": ("SHARE", "of the other classes' images that must be found, such as 90%%"),
    "--budget": ("TIME", "the whole run's time, such as 90s, 10m or 2h"),
    "--generations": ("N", "generations after the first"),
    "--evaluations": ("N", "genomes to score"),
    "--preset": ("paper", "follow the paper's protocol"),
    "--algorithm": ("NAME", "ga, nsga2, surrogate or random"),
    "--fitness": ("NAME", "shared, baseline, parent, scratch or probe"),
    "--weights": ("NAME_OR_FILE", "pretrained weights, such as timm/resnet18.a1_in1k; "
                  "for transfer, repeatable"),
    "--image-size": ("N|HxW", "resize images to N×N, or to H×W"),
    "--population": ("N", "genomes in a generation (default: 20)"),
    "--seed": ("N", "default: 0"),
    "--device": ("D", "such as cpu or cuda:1 (default: CUDA if present)"),
    "--workers": ("N", "evaluate on a local Dask cluster"),
    "--scheduler": ("ADDRESS", "evaluate on your own Dask cluster"),
    "--out": ("RUN", "the run's folder (default: a new one under runs/)"),
    "--config": ("FILE.toml", "settings from a file"),
    "--set": ("KEY=VALUE", "any other setting; repeatable"),
    "--pick": ("MODEL", f"{PICKS} (default: best)"),
    "--latency": ("FILE.csv", "a target device's timings, for --pick to go by"),
}  # fmt: skip
FLAGS: dict[str, dict[str, Any]] = {
    "--no-pictures": {
        "help": "keep your images out of the report",
        "dest": "pictures",
        "action": "store_false",
    },
    "--force": {"help": "replace files that aren't from this run"},
    "--skip-unreadable": {"help": "leave out images that can't be read"},
}
REPEATABLE = ("--limit", "--weights", "--set")
SEARCH = [name for name in OPTIONS if name not in ("--pick", "--latency")] + ["--no-pictures"]
TRAIN = [
    "--pick", "--latency", "--data", "--normal", "--recall", "--budget", "--preset", "--weights",
    "--image-size", "--seed", "--device", "--out", "--config", "--set", "--no-pictures",
]  # fmt: skip
SPACE = "transfer, gadnet, hdam, your own space.py, or a table.csv"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: see `{self.prog} --help`")


def parser() -> Parser:
    root = Parser(
        prog="mosearch",
        description="From images and a compute budget to a Pareto front of trained classifiers.",
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, options: list[str], **positional: str
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for argument, text in positional.items():
            many: dict[str, Any] = {"nargs": "+"} if argument.endswith("s") else {}
            sub.add_argument(
                argument, metavar=argument.removesuffix("s").upper(), help=text, **many
            )
        for option in options:
            if option in FLAGS:
                sub.add_argument(option, **{"action": "store_true", **FLAGS[option]})
                continue
            metavar, text = OPTIONS[option]
            action = "append" if option in REPEATABLE else "store"
            sub.add_argument(option, metavar=metavar, help=text, action=action)
        return sub

    command("transfer", "fine-tune and cut pretrained networks: the best start for photos", SEARCH)
    command("gadnet", "search a DenseNet's connections and shape", SEARCH)
    command("hdam", "search a ResNet's attention patch sizes and shape", SEARCH)
    command("search", "search any space", SEARCH, space=SPACE)
    command(
        "resume",
        "finish an interrupted run",
        ["--budget", "--data", "--device", "--workers", "--scheduler", "--set"],
        run="its folder",
    )
    tune = command("tune", "tune the GA's rates with Optuna", SEARCH, space=SPACE)
    tune.add_argument("--trials", metavar="N", help="default: 30")
    train = command(
        "train",
        "train one network for longer",
        TRAIN,
        source="a run, a paper's model by name, or a space",
    )
    train.add_argument("--genome", metavar="G", help="with a space: the network to train")
    train.add_argument(
        "--scratch", action="store_true", help="with a run: start from random weights"
    )
    train.add_argument("--epochs", metavar="N", help="the length of training")
    evaluate = command(
        "evaluate",
        "score a run's models on labelled data",
        ["--latency", "--device", "--skip-unreadable", "--force"],
        run="its folder",
    )
    evaluate.add_argument("--data", metavar="SOURCE", help="default: the run's own test split")
    evaluate.add_argument(
        "--pick", metavar="MODEL", help=f"{PICKS} (default: all; with --csv, best)"
    )
    evaluate.add_argument("--csv", metavar="FILE", help="also write a line for each image")
    export = command(
        "export",
        "write a model that runs without mosearch",
        ["--latency", "--force"],
        run="its folder",
    )
    export.add_argument(
        "--pick",
        metavar="MODEL",
        help=f"{PICKS} (default: best); all adds a script that times them",
    )
    export.add_argument(
        "--out", required=True, help="NAME.onnx, NAME.tflite or NAME.pt2; with --pick all, a folder"
    )
    export.add_argument(
        "--int8", action="store_true", help="quantise the ONNX model, and measure it again"
    )
    export.add_argument(
        "--data", metavar="SOURCE", help="for --int8: the run's data, if it has moved"
    )
    predict = command(
        "predict",
        "label images, as CSV on standard output",
        ["--pick", "--latency", "--device", "--skip-unreadable"],
        run="its folder",
        images="files or folders",
    )
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    report = command(
        "report",
        "draw the plots and the HTML page",
        ["--no-pictures", "--force"],
        runs="one, or several to overlay",
    )
    report.add_argument("--out", metavar="DIR", help="default: the run, or ./report for several")
    report.add_argument("--format", metavar="png|svg|pdf", help="of the plots (default: png)")
    report.add_argument(
        "--latency", metavar="FILE.csv", help="redraw with latencies from another device"
    )
    return root
