"""`proofbot app create`: registers a GitHub App."""

import os
import threading

import click

from bot.errors import InputError
from bot.github.site import GitHubEndpoints
from bot.runtime.resources import ensure_state_directory
from bot.server import credentials
from bot.server.registration import AppRegistrationFlow, RegisteredApp, build_app_manifest
from bot.server.settings import parse_base_url
from bot.server.web import start_http_server


@click.group("app")
def manage_app() -> None:
    """Set up the GitHub App."""


@manage_app.command("create")
@click.option(
    "--url", "public_url", required=True, help="The URL at which GitHub reaches `proofbot serve`."
)
@click.option(
    "--org", "organization", default="", help="The organization that owns the App. [your account]"
)
@click.option("--name", "app_name", help="The App's name, unique on GitHub. [Proofbot for ORG]")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address that serves the form."
)
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)
def create_app(
    public_url: str, organization: str, app_name: str | None, host: str, port: int
) -> None:
    """Register an App through your browser, and store its credentials for `proofbot serve`."""
    public_url = parse_base_url("--url", public_url)
    endpoints = GitHubEndpoints.from_environment(os.environ)
    state_directory = ensure_state_directory(os.environ)
    env_path = state_directory / credentials.ENV_FILENAME
    if env_path.exists():
        raise InputError(
            f"{env_path} already contains an App's credentials. "
            "To create another App, move that file first."
        )

    def save_credentials(app: RegisteredApp) -> None:
        variables = {
            "PROOFBOT_APP_ID": str(app.id),
            "PROOFBOT_WEBHOOK_SECRET": app.webhook_secret,
            "PROOFBOT_CLIENT_ID": app.client_id,
            "PROOFBOT_CLIENT_SECRET": app.client_secret,
            "PROOFBOT_ACCOUNTS": app.owner.login,
            "PROOFBOT_PUBLIC_URL": public_url,
            "GITHUB_SERVER_URL": endpoints.server_url,
            "GITHUB_API_URL": endpoints.api_url,
        }
        credentials.save_app_credentials(state_directory, app.pem, variables)
        key_path = state_directory / credentials.PRIVATE_KEY_FILENAME
        click.echo(f"Stored the App's credentials in {env_path} and {key_path}.")
        click.echo(f"Install it at {app.install_url}, and start `proofbot serve`.")

    registration_finished = threading.Event()
    default_name = f"Proofbot for {organization}" if organization else "Proofbot"
    manifest = build_app_manifest(app_name or default_name, public_url)
    registration = AppRegistrationFlow(
        endpoints, manifest, organization, save_credentials, registration_finished.set
    )
    start_http_server(registration.flask_app, host, port)
    click.echo(f"Open http://127.0.0.1:{port}/?state={registration.state}")
    registration_finished.wait()
