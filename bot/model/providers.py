"""Creates the SDK client for each model provider."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import anthropic
import httpx2

from bot.masking import register_secret
from bot.model.credentials import ModelCredentials

type SdkClient = anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex
type ExceptionTypes = tuple[type[Exception], ...]

API_URL = "https://api.anthropic.com"
# The SDK's retries cannot be cancelled, and do not cover mid-stream errors.
CLIENT_OPTIONS: Mapping[str, Any] = frozendict(max_retries=0)


def create_sdk_client(credentials: ModelCredentials) -> SdkClient:
    get_variable = credentials.variables.get
    match credentials.provider:
        case "bedrock":
            return anthropic.AnthropicBedrock(
                api_key=get_variable("AWS_BEARER_TOKEN_BEDROCK"),
                aws_region=get_variable("AWS_REGION") or get_variable("AWS_DEFAULT_REGION"),
                base_url=get_variable("ANTHROPIC_BEDROCK_BASE_URL"),
                **CLIENT_OPTIONS,
            )
        case "vertex":
            return anthropic.AnthropicVertex(
                region=credentials.variables["CLOUD_ML_REGION"],
                project_id=get_variable("ANTHROPIC_VERTEX_PROJECT_ID", anthropic.NOT_GIVEN),
                base_url=get_variable("ANTHROPIC_VERTEX_BASE_URL"),
                **CLIENT_OPTIONS,
            )
        case "foundry":
            url = get_variable("ANTHROPIC_FOUNDRY_BASE_URL")
            endpoint_options: dict[str, Any] = (
                {"base_url": url}
                if url
                else {"resource": get_variable("ANTHROPIC_FOUNDRY_RESOURCE")}
            )
            api_key = get_variable("ANTHROPIC_FOUNDRY_API_KEY")
            return anthropic.AnthropicFoundry(api_key=api_key, **endpoint_options, **CLIENT_OPTIONS)
        case _:
            return anthropic.Anthropic(**_build_credential_options(credentials), **CLIENT_OPTIONS)


def get_provider_error_types(provider: str) -> tuple[ExceptionTypes, ExceptionTypes]:
    """Return the transport and the authentication error types of `provider`'s own library."""
    if provider == "bedrock":
        aws = import_module("botocore.exceptions")
        event_stream = import_module("botocore.eventstream")
        return (event_stream.ParserError,), (aws.BotoCoreError, aws.ClientError, RuntimeError)
    if provider == "vertex":
        google = import_module("google.auth.exceptions")
        return (google.TransportError,), (google.GoogleAuthError, RuntimeError, ValueError)
    return (), ()


def _build_credential_options(credentials: ModelCredentials) -> dict[str, Any]:
    get_variable = credentials.variables.get
    url_options = {"base_url": get_variable("ANTHROPIC_BASE_URL", API_URL)}
    if api_key := get_variable("ANTHROPIC_API_KEY"):
        return url_options | {"api_key": api_key}
    if token := get_variable("ANTHROPIC_AUTH_TOKEN"):
        return url_options | {"auth_token": token}
    if credentials.is_federated:
        identity_credentials = anthropic.WorkloadIdentityCredentials(
            identity_token_provider=partial(_fetch_identity_token, credentials.variables),
            federation_rule_id=credentials.variables["ANTHROPIC_FEDERATION_RULE_ID"],
            organization_id=credentials.variables["ANTHROPIC_ORGANIZATION_ID"],
            service_account_id=get_variable("ANTHROPIC_SERVICE_ACCOUNT_ID"),
            workspace_id=get_variable("ANTHROPIC_WORKSPACE_ID"),
        )
        return {"credentials": identity_credentials, **url_options}
    return {
        "profile": get_variable("ANTHROPIC_PROFILE"),
        "base_url": get_variable("ANTHROPIC_BASE_URL"),
    }


def _fetch_identity_token(variables: Mapping[str, str]) -> str:
    """Return a new identity token. Each one can be exchanged only once."""
    if path := variables.get("ANTHROPIC_IDENTITY_TOKEN_FILE"):
        token = anthropic.IdentityTokenFile(Path(path))()
    else:
        token = variables.get("ANTHROPIC_IDENTITY_TOKEN") or _fetch_github_oidc_token(variables)
    register_secret(token)
    return token


def _fetch_github_oidc_token(variables: Mapping[str, str]) -> str:
    url = httpx2.URL(variables["ACTIONS_ID_TOKEN_REQUEST_URL"]).copy_set_param("audience", API_URL)
    request_token = variables.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "")
    response = httpx2.get(url, headers={"Authorization": f"Bearer {request_token}"}, timeout=30)
    if response.status_code in (401, 403):
        # The SDK reports any other exception type as a connection error.
        raise anthropic.CredentialsError(
            f"GitHub rejected this job's request for an OIDC token (HTTP {response.status_code}). "
            "Grant the job the permission `id-token: write`."
        )
    return str(response.raise_for_status().json()["value"])
