"""Usage: python -m benchmarks.review_quality DIRECTORY [NAME]..."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.results import format_table_row
from benchmarks.review_quality.case import CASE_FILENAME, load_case
from benchmarks.review_quality.runner import CaseRunner, RunOptions
from benchmarks.review_quality.scoring import format_results
from bot.errors import InputError


@click.command()
@click.argument(
    "directory", type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True)
)
@click.argument("names", nargs=-1)
@click.option("--recipe", default="review", show_default=True, help="A recipe's name or path.")
@click.option("--input", "assignments", multiple=True, metavar="NAME=VALUE", help="Its input.")
@click.option("--model", help="Replaces `model` in each case's config.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Cases at a time.")
@click.option(
    "--output-directory",
    type=click.Path(file_okay=False, path_type=Path, resolve_path=True),
    help="Keeps the reports, grades, logs and Proofbot's state.  [default: DIRECTORY/.results]",
)
@click.option("--no-run", is_flag=True, help="Use only stored reports, and call no model.")
@click.option("--regrade", is_flag=True, help="Run the stored reproductions again.")
def main(directory, names, recipe, assignments, model, jobs, output_directory, no_run, regrade):
    """Run a recipe on each case in DIRECTORY, or on those named, and grade its findings.

    Exits with 1 if a case has an error.
    """
    names = names or sorted(path.parent.name for path in directory.glob(f"*/{CASE_FILENAME}"))
    if not names:
        raise click.UsageError(f"No subdirectory of {directory} has a {CASE_FILENAME}.")
    try:
        cases = [load_case(directory / name) for name in dict.fromkeys(names)]
    except InputError as error:
        raise click.UsageError(str(error)) from error
    if Path(recipe).is_file():
        recipe = str(Path(recipe).resolve())
    options = None if no_run else RunOptions(recipe, assignments, model)

    def measure_case(case):
        runner = CaseRunner(case, output_directory or directory / ".results")
        result = runner.measure_case(options, regrade=regrade)
        click.echo(format_table_row(result.cells), err=True)
        return result

    with ThreadPoolExecutor(jobs) as executor:
        results = list(executor.map(measure_case, cases))
    click.echo("\n".join(format_results(results)))
    sys.exit(any(result.error for result in results))


if __name__ == "__main__":
    main()
