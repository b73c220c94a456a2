"""Fine-tune a model on chips, train one from scratch, or resume training."""

from argparse import ArgumentParser, Namespace

from ..core.job import DEVICES
from ..core.model import ACTIVATION_NAMES, PRESETS
from ..core.task_jobs import TrainJob
from ..core.tasks import TRAIN
from .arguments import add_data_arguments, build_job, parse_positive_float
from .terminal import TerminalFeedback

ABLATION_SWITCHES = {"sgm": "SGM", "multiscale": "fusion at P3 and P4", "agd": "AGD"}


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
    add_argument = parser.add_argument
    add_argument(
        "--output",
        required=True,
        metavar="DIRECTORY",
        help="the model, checkpointed every five minutes",
    )
    add_argument("--overwrite", action="store_true", help="replace a model in the output directory")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive(
        "--resume", metavar="MODEL", help="initial weights (default for chips: the bundled model)"
    )
    add_exclusive(
        "--preset", choices=PRESETS, help="the network to train from scratch (default: bundled)"
    )
    add_argument("--activation", choices=ACTIVATION_NAMES, help="default: the preset's")
    for switch, component in ABLATION_SWITCHES.items():
        add_argument(
            f"--no-{switch}",
            dest=switch,
            action="store_false",
            default=None,
            help=f"disable {component}",
        )
    add_argument(
        "--minutes",
        type=parse_positive_float,
        default=TrainJob.minutes,
        help="the time limit (default: %(default)s)",
    )
    add_argument("--steps", type=int, help="stop after this many steps, if that comes first")
    add_argument(
        "--batch", type=int, default=TrainJob.batch, help="the batch size (default: %(default)s)"
    )
    add_argument(
        "--rate",
        type=parse_positive_float,
        help="the peak learning rate (default: lower for chips)",
    )
    add_argument(
        "--no-simulation", dest="simulate", action="store_false", help="use real targets only"
    )
    add_argument(
        "--screen", action="store_true", help="add a screening head to a model without one"
    )
    add_argument("--seed", type=int, default=TrainJob.seed, help="the random seed")
    add_argument("--device", choices=DEVICES, default=TrainJob.device)


def run_command(arguments: Namespace) -> None:
    print(TRAIN.run(build_job(TrainJob, arguments), TerminalFeedback()).summary)
