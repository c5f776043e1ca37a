"""Resolution of the model names in recipes and agent files to API model ids."""

from bot.config.settings import Config


def resolve_model_id(model_name: str, config: Config) -> str | None:
    """Return the API id for `model_name`, or None if it is another vendor's model.

    A model that `config` specifies is accepted without validation.
    """
    mapped_name = config.models.get(model_name) or config.models.get(
        _normalize_model_id(model_name)
    )
    if mapped_name or model_name == config.model or "claude" in model_name:
        return _normalize_model_id(mapped_name or model_name)
    return None


def _normalize_model_id(model: str) -> str:
    """Convert a Kiro id such as claude-opus-5.5 to claude-opus-5-5.

    A cloud provider's id, such as us.anthropic.claude-…, keeps its dots.
    """
    return model.replace(".", "-") if model.startswith("claude-") else model
