"""Parses the config's `tools`, `services` and `env`, after schema validation."""

from bot.config.settings import SERVICE_PORTS, Service
from bot.config.tool_spec import ToolSpec
from bot.document.diagnostics import DiagnosticCollector, quote_text
from bot.document.value import DocumentValue

# The sandbox depends on these, or they change how bash runs a check and reports its exit code.
RESERVED_VARIABLES = frozenset(
    (
        *("PATH", "HOME", "TMPDIR", "PWD", "VIRTUAL_ENV", "GIT_CONFIG_SYSTEM"),
        *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "HTTP_PROXY", "HTTPS_PROXY"),
        *("http_proxy", "https_proxy", "SHELLOPTS", "BASHOPTS", "IFS", "UID", "EUID", "PPID"),
    )
)
RESERVED_VARIABLE_PREFIXES = ("PROOFBOT_", "BASH_")


def is_reserved_variable(name: str) -> bool:
    return name in RESERVED_VARIABLES or name.startswith(RESERVED_VARIABLE_PREFIXES)


def parse_tools(root: DocumentValue, diagnostics: DiagnosticCollector) -> tuple[str, ...]:
    for value in root["tools"].elements:
        try:
            ToolSpec.from_text(value.text)
        except ValueError as error:
            diagnostics.add_error(value, f"{error}, but is {quote_text(value.text)}")
    return root["tools"].texts


def parse_env(root: DocumentValue, diagnostics: DiagnosticCollector) -> dict[str, str]:
    for name, value in root["env"].entries.items():
        if is_reserved_variable(name):
            problem = "is reserved; export it in the command that needs it"
        elif name in root["secrets"].texts:
            problem = "is listed under 'secrets', and 'env' is only for plain values"
        else:
            continue
        diagnostics.add_error(value.key_location, f"the variable {quote_text(name)} {problem}")
    return {name: value.text for name, value in root["env"].entries.items()}


def parse_services(root: DocumentValue, diagnostics: DiagnosticCollector) -> tuple[Service, ...]:
    services = []
    owners_by_port = {port.get_or_default(0): "'ports'" for port in root["ports"].elements}
    for name, value in root["services"].entries.items():
        if not (value and (service := _parse_service(name, value, diagnostics))):
            continue
        subject = f"the service {quote_text(name)}"
        owner = owners_by_port.setdefault(service.effective_port, subject)
        if owner != subject:
            diagnostics.add_error(
                value["port"] or value,
                f"{subject} needs port {service.effective_port}, which {owner} already uses",
            )
        services.append(service)
    return tuple(services)


def _parse_service(
    name: str, value: DocumentValue, diagnostics: DiagnosticCollector
) -> Service | None:
    """Return the service, or None if it has an error."""
    is_mapping = isinstance(value.content, dict)
    type_value = value["type"] if is_mapping else value
    subject = f"the service {quote_text(name)}"
    if is_mapping and ("type" in value.entries) == ("run" in value.entries):
        diagnostics.add_error(value, f"{subject} needs either 'type' or 'run'")
    elif "run" in value.entries and "port" not in value.entries:
        diagnostics.add_error(value, f"{subject} needs 'port': the port that 'run' listens on")
    elif type_value and type_value.text not in SERVICE_PORTS:
        diagnostics.add_diagnostic(
            type_value,
            f"{subject} has the unknown type {quote_text(type_value.text)}",
            (type_value.text, SERVICE_PORTS),
            is_warning=False,
        )
    elif all(value.entries.values()):
        port = int(value["port"].get_or_default(0))
        return Service(name, type_value.text, value["run"].text, port)
    return None
