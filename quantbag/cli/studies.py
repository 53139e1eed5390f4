"""The commands that start and run studies."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from quantbag.cli import terminal
from quantbag.cli.options import DEFAULT_STUDY, RunOptions, Workspace, takes_run_options
from quantbag.storage import workspace_root

if TYPE_CHECKING:
    from quantbag.study import Result

SPREAD = {
    "total_return_min": ("return from", "{:+,.1%}"),
    "total_return_max": ("to", "{:+,.1%}"),
    "sharpe_min": ("Sharpe from", "{:.2f}"),
    "sharpe_max": ("to ", "{:.2f}"),
}


def init(workspace: Workspace = None) -> None:
    """Start a workspace with a commented study and sample prices."""
    from quantbag.study.starter import start_workspace

    for path in start_workspace(workspace_root(workspace) / DEFAULT_STUDY):
        terminal.show(f"Wrote {path}")
    flag = ", each with the same --workspace" if workspace else ""
    terminal.show(f"Next{flag}:")
    terminal.show("  quantbag seal 2014-01-01   hold the last five years back, before you look")
    terminal.show("  quantbag screen            see which features say anything")
    terminal.show("  quantbag run               try ideas, as often as you like")
    terminal.show("  quantbag confirm           test the best of them, once, on the sealed years")


@takes_run_options
def run(options: RunOptions) -> None:
    """Run a study, record it and write its report. Flags override the study file."""
    with terminal.progress_bar("Fitting") as progress:
        result = options.study().run(workspace=options.root, progress=progress)
    _deliver(result, options)


@takes_run_options
def confirm(options: RunOptions) -> None:
    """Test a study once on the sealed bars. It is judged on them alone."""
    with terminal.progress_bar("Fitting") as progress:
        result = options.study().confirm(workspace=options.root, progress=progress)
    _deliver(result, options)


@takes_run_options
def stress(
    options: RunOptions,
    seeds: Annotated[int, Option(metavar="N", min=0, help="Reruns with another seed.")] = 4,
    shifts: Annotated[int, Option(metavar="N", min=0, help="Reruns with later refit dates.")] = 3,
    shuffles: Annotated[
        int, Option(metavar="N", min=0, help="Reruns on shuffled bars. p is at least 1/(N+1).")
    ] = 39,
    paths: Annotated[
        bool, Option(help="Trade five paths of combinatorial purged cross-validation.")
    ] = True,
) -> None:
    """Rerun a study with other seeds, refit dates, a delay, higher costs and shuffled prices."""
    with terminal.progress_bar("Stressing") as progress:
        result = options.study().stress(
            seeds=seeds,
            shifts=shifts,
            shuffles=shuffles,
            paths=paths,
            workspace=options.root,
            progress=progress,
        )
    _deliver(result, options)


def _deliver(result: "Result", options: RunOptions) -> None:
    from quantbag.api import list_report
    from quantbag.report import save_with_record

    report = save_with_record(result, options.folder(result.study.name), options.root)
    list_report(options.root, result.study.name, report.parent)
    if options.json:
        terminal.show_json(result.to_dict() | {"report": str(report)})
        return
    terminal.show_result(result)
    if result.stress:
        terminal.show()
        terminal.show_table(result.stress.spread, SPREAD)
        shuffles = len(result.stress.shuffled)
        if shuffles:
            terminal.show(
                f"Permutation p-value, from {shuffles} runs on shuffled bars: "
                f"{result.stress.p_value:.3f}"
            )
    terminal.show(f"Report: {report}")
