"""Captures the head and the tail of a stream in bounded memory."""

from bot.masking import mask_cut_secrets


class TruncatingBuffer:
    """Stores up to `max_bytes`. The tail gets the larger share, because errors appear there."""

    def __init__(self, max_bytes: int) -> None:
        self._max_head_bytes = max_bytes // 4
        self._max_tail_bytes = max_bytes - self._max_head_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._omitted_bytes = 0
        self._notes = ""

    def write(self, chunk: bytes) -> None:
        remaining_head_bytes = self._max_head_bytes - len(self._head)
        self._head += chunk[:remaining_head_bytes]
        self._tail += chunk[remaining_head_bytes:]
        excess_bytes = max(len(self._tail) - self._max_tail_bytes, 0)
        del self._tail[:excess_bytes]
        self._omitted_bytes += excess_bytes

    def add_note(self, note: str) -> None:
        self._notes += f"[proofbot: {note}]\n"

    def get_text(self) -> str:
        if self._omitted_bytes:
            head, tail = mask_cut_secrets(
                self._head.decode(errors="replace"), self._tail.decode(errors="replace")
            )
            text = f"{head}\n[... {self._omitted_bytes:,} bytes omitted ...]\n{tail}"
        else:
            text = (self._head + self._tail).decode(errors="replace")
        if self._notes and text and not text.endswith("\n"):
            text += "\n"
        return text + self._notes
