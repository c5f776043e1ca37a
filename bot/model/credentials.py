"""Reads and validates the model provider and its credentials, without importing the SDK."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from bot.errors import InputError, MissingExtraError
from bot.masking import register_secret

SECRET_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
IDENTITY_TOKEN_VARIABLES = (
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
)
URL_PATTERN = r"https?://([^\s/]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/\S*)?"
# For each provider, groups of variables. At least one variable of each group must be set.
REQUIRED_VARIABLES: Mapping[str, tuple[tuple[str, ...], ...]] = frozendict(
    {
        "anthropic": (),
        "bedrock": (("AWS_REGION", "AWS_DEFAULT_REGION"),),
        "vertex": (("CLOUD_ML_REGION",),),
        "foundry": (
            ("ANTHROPIC_FOUNDRY_API_KEY",),
            ("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),
        ),
    }
)
# The modules that each optional extra installs, parent package first.
EXTRA_MODULES = frozendict(bedrock=("botocore",), vertex=("google", "google.auth"))


class ModelCredentials:
    def __init__(self, environ: Mapping[str, str]) -> None:
        # Actions passes an undefined secret as an empty variable, and a pasted secret often
        # ends in a newline.
        self.variables = {name: value.strip() for name, value in environ.items() if value.strip()}
        self.provider = self.variables.get("PROOFBOT_PROVIDER", "anthropic").lower()
        for name in SECRET_VARIABLES:
            register_secret(self.variables.get(name, ""))

    @property
    def has_key(self) -> bool:
        return "ANTHROPIC_API_KEY" in self.variables or "ANTHROPIC_AUTH_TOKEN" in self.variables

    @property
    def is_federated(self) -> bool:
        """Whether to use OIDC federation. As in the SDK, a key or profile takes precedence."""
        has_other_credential = self.has_key or "ANTHROPIC_PROFILE" in self.variables
        return "ANTHROPIC_FEDERATION_RULE_ID" in self.variables and not has_other_credential

    def validate_environment(self) -> None:
        """Raise InputError if a required variable or package is missing or invalid."""
        if self.provider not in REQUIRED_VARIABLES:
            provider_names = ", ".join(REQUIRED_VARIABLES)
            raise InputError(
                f"PROOFBOT_PROVIDER is {self.provider!r}. Use one of: {provider_names}."
            )
        for group in REQUIRED_VARIABLES[self.provider]:
            if self.variables.keys().isdisjoint(group):
                raise InputError(f"The provider {self.provider} requires {' or '.join(group)}.")
        if not all(map(find_spec, EXTRA_MODULES.get(self.provider, ()))):
            raise MissingExtraError(self.provider)
        self._validate_value_formats()
        if self.provider == "anthropic":
            self._validate_anthropic_credentials()

    def _validate_value_formats(self) -> None:
        """Reject values that the SDK reports as connection errors, which are retried forever."""
        for name, value in self.variables.items():
            if name in SECRET_VARIABLES and not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"{name} contains a non-printable or non-ASCII character. Copy it again."
                )
            if re.fullmatch(r"ANTHROPIC_\w*BASE_URL", name) and not re.fullmatch(
                URL_PATTERN, value
            ):
                raise InputError(f"{name} must be a URL, such as https://gateway.example.com.")

    def _validate_anthropic_credentials(self) -> None:
        if self.is_federated:
            self._validate_federation()
        elif not (self.has_key or self._has_profile()):
            raise InputError(
                "This needs a model, but no model credential is configured. Set ANTHROPIC_API_KEY, "
                "or see docs/models.md for OIDC, Bedrock, Vertex and Foundry."
            )

    def _validate_federation(self) -> None:
        if "ANTHROPIC_ORGANIZATION_ID" not in self.variables:
            raise InputError("ANTHROPIC_FEDERATION_RULE_ID requires ANTHROPIC_ORGANIZATION_ID.")
        if self.variables.keys().isdisjoint(IDENTITY_TOKEN_VARIABLES):
            raise InputError(
                "ANTHROPIC_FEDERATION_RULE_ID is set, but there is no identity token. On GitHub, "
                "grant the job the permission `id-token: write`. Elsewhere, set "
                "ANTHROPIC_IDENTITY_TOKEN_FILE, or use ANTHROPIC_API_KEY."
            )

    def _has_profile(self) -> bool:
        """Return whether the SDK will find a profile, as written by Anthropic's CLI."""
        default_directory = Path(self.variables.get("HOME", "/"), ".config", "anthropic")
        config_directory = Path(self.variables.get("ANTHROPIC_CONFIG_DIR", default_directory))
        profile_paths = (
            config_directory / "active_config",
            config_directory / "configs" / "default.json",
        )
        return "ANTHROPIC_PROFILE" in self.variables or any(
            path.is_file() for path in profile_paths
        )
