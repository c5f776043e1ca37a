"""Reads service containers, which workflows and Compose files declare in nearly the same form."""

import re
from collections.abc import Callable, Iterable

from bot.document.value import DocumentValue
from bot.environment.ci.job import Container

PORT_MAPPING_PATTERN = re.compile(r"(?:[\d.]+:)??(?:(\d{1,5}):)?(\d{1,5})(?:/tcp)?")


def read_containers(
    services: DocumentValue, resolve_text: Callable[[str], str | None]
) -> tuple[Container, ...]:
    """Return the containers of `services`, without the values that `resolve_text` rejects."""
    containers = []
    for name, service in services.entries.items():
        variables = service["env"] or service["environment"]
        pairs = [(key, value.text) for key, value in variables.entries.items()] or [
            text.partition("=")[::2] for text in variables.texts if "=" in text
        ]
        env = {key: value for key, text in pairs if (value := resolve_text(text)) is not None}
        ports = parse_port_mappings(resolve_text(text) or "" for text in service["ports"].texts)
        image = service["image"].text or service.text
        resolved_image = resolve_text(image)
        # An unresolvable tag leaves the image's name usable.
        containers.append(
            Container(name, image if resolved_image is None else resolved_image, env, ports)
        )
    return tuple(containers)


def parse_port_mappings(texts: Iterable[str]) -> dict[int, int]:
    """Return the published port for each container port in `texts`, such as "5433:5432"."""
    matches = filter(None, map(PORT_MAPPING_PATTERN.fullmatch, texts))
    return {int(match[2]): int(match[1] or match[2]) for match in matches}
