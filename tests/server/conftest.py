import pytest

from tests.server.in_process_app import InProcessApp


@pytest.fixture
def make_app_server(cli_process, fake_github, monkeypatch):
    """Return a factory for InProcessApp, whose worker does not run until `start_worker`.

    Uppercase keywords are environment variables, and lowercase ones are ServerTimings fields.
    """
    monkeypatch.setattr("bot.github.client.RETRY_DELAYS_SEC", (0.01,))
    monkeypatch.setattr("bot.storage.job_queue.BASE_RETRY_DELAY_SEC", 0.1)
    apps = []

    def create_app(**options):
        variables = {name: value for name, value in options.items() if name.isupper()}
        timings = {name: value for name, value in options.items() if name.islower()}
        environ = cli_process.env | cli_process.make_app_env(fake_github) | variables
        apps.append(InProcessApp(fake_github, environ, **timings))
        return apps[-1]

    yield create_app
    for app in apps:
        app.stop_worker()
