"""The command line's grammar. Values stay text here; config.py reads them."""

import argparse
from typing import Any, NoReturn

from mosearch.errors import InputError

# Each shared option's placeholder and help.
OPTIONS = {
    "--data": ("SOURCE", "a folder of images, an .npz, or a name: digits (the default), mnist, "
               "fashion-mnist, cifar10, cifar100, svhn"),
    "--objectives": ("LIST", "acc or balanced_acc, then any of flops, params, latency"),
    "--limit": ("COST=N", "such as flops=20M, params=500k or latency=2ms; repeatable"),
    "--budget": ("TIME", "the whole run's time, such as 90s, 10m or 2h"),
    "--generations": ("N", "generations after the first"),
    "--evaluations": ("N", "genomes to score"),
    "--preset": ("paper", "follow the paper's protocol"),
    "--algorithm": ("NAME", "ga, nsga2, surrogate or random"),
    "--fitness": ("NAME", "shared, baseline, parent or scratch"),
    "--weights": ("NAME_OR_FILE", "start from ImageNet weights, such as timm/densenet121.tv_in1k"),
    "--image-size": ("N|HxW", "resize images to N×N, or to H×W"),
    "--population": ("N", "genomes in a generation (default: 20)"),
    "--seed": ("N", "default: 0"),
    "--device": ("D", "such as cpu or cuda:1 (default: CUDA if present)"),
    "--workers": ("N", "evaluate on a local Dask cluster"),
    "--scheduler": ("ADDRESS", "evaluate on your own Dask cluster"),
    "--out": ("RUN", "the run's folder (default: a new one under runs/)"),
    "--config": ("FILE.toml", "settings from a file"),
    "--set": ("KEY=VALUE", "any other setting; repeatable"),
    "--pick": ("best|knee|ID", "which model (default: best)"),
}  # fmt: skip
REPEATABLE = ("--limit", "--weights", "--set")
SEARCH = [name for name in OPTIONS if name != "--pick"]
TRAIN = [
    "--pick",
    "--data",
    "--budget",
    "--preset",
    "--weights",
    "--image-size",
    "--seed",
    "--device",
    "--out",
    "--config",
    "--set",
]
SPACE = "gadnet, hdam, your own space.py, or a table.csv"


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
            metavar, text = OPTIONS[option]
            action = "append" if option in REPEATABLE else "store"
            sub.add_argument(option, metavar=metavar, help=text, action=action)
        return sub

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
        "evaluate", "score a run's models on labelled data", ["--device"], run="its folder"
    )
    evaluate.add_argument("--data", metavar="SOURCE", help="default: the run's own test split")
    evaluate.add_argument("--pick", metavar="best|knee|ID", help="default: every model")
    evaluate.add_argument(
        "--skip-unreadable", action="store_true", help="leave out images that can't be read"
    )
    export = command("export", "write a model that runs without mosearch", [], run="its folder")
    export.add_argument(
        "--pick",
        metavar="best|knee|ID|all",
        help="default: best; all adds a script that times them",
    )
    export.add_argument(
        "--out", required=True, help="NAME.onnx or NAME.pt2; with --pick all, a folder"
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
        ["--pick", "--device"],
        run="its folder",
        images="files or folders",
    )
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    report = command(
        "report", "draw the plots and the HTML page", [], runs="one, or several to overlay"
    )
    report.add_argument("--out", metavar="DIR", help="default: the run, or ./report for several")
    report.add_argument("--format", metavar="png|svg|pdf", help="of the plots (default: png)")
    report.add_argument(
        "--latency", metavar="FILE.csv", help="redraw with latencies from another device"
    )
    return root
