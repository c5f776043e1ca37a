"""`proofbot ui`: serves the dashboard for this machine's runs."""

import socket
from functools import partial
from pathlib import Path

import click
import waitress
from flask import Flask

from bot.bots.index import BotRecord
from bot.cancellation import CancellationToken, spawn_thread
from bot.cli import foreground
from bot.dashboard.app import mount_dashboard
from bot.dashboard.token_auth import LOOPBACK_ADDRESS, TokenAuthenticator
from bot.errors import InputError
from bot.runtime.processor import process_topic
from bot.topics.local import open_local_bot_host


@click.command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to listen on. [any free port]",
)
def serve_dashboard(port: int) -> None:
    """Serve the dashboard on the loopback interface, and print its URL."""
    database = foreground.open_topic_database()
    try:
        server_socket = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from error
    app = Flask(__name__, static_folder=None)
    authenticator = TokenAuthenticator(server_socket.getsockname()[1])
    schedule_run = partial(foreground.run_in_background, database, no_wait=False)
    mount_dashboard(app, database, authenticator, schedule_run, _schedule_bot)
    click.echo(authenticator.url)
    click.echo("Anyone with this URL can control your runs. Ctrl-C stops the dashboard.", err=True)
    waitress.serve(app, sockets=[server_socket], threads=8)


def _schedule_bot(bot_record: BotRecord) -> None:
    database = foreground.open_topic_database(no_wait=True)
    host = open_local_bot_host(database, Path(bot_record.repository))
    spawn_thread(lambda: process_topic(host.create_topic(bot_record.name), CancellationToken()))
