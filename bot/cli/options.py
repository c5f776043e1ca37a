"""Options and arguments that several commands share."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
no_wait_option = click.option(
    "--no-wait", is_flag=True, help="Exit at an idle watch instead of polling it."
)
detach_option = click.option("--detach", is_flag=True, help="Continue in the background.")
no_sandbox_option = click.option(
    "--no-sandbox", is_flag=True, help="Run every command unconfined, with your permissions."
)
limit_option = click.option(
    "--limit",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    help="The maximum number of results.",
)
text_argument = click.argument("text_parts", metavar="TEXT", nargs=-1, required=True)
