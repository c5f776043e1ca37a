"""Usage: bare_loop.py MODEL TASK

Runs a minimal agent loop on the SDK, with no sandbox and no journal.
"""

import subprocess
import sys

import anthropic

BASH = {"name": "bash", "input_schema": {"type": "object", "properties": {"command": {}}}}


def main(model: str, task: str) -> None:
    client = anthropic.Anthropic()
    messages = [{"role": "user", "content": task}]
    while True:
        reply = client.messages.create(model=model, max_tokens=999, tools=[BASH], messages=messages)
        if reply.stop_reason != "tool_use":
            return
        call = reply.content[-1]
        output = subprocess.getoutput(call.input["command"])
        result = {"type": "tool_result", "tool_use_id": call.id, "content": output}
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [result]})


if __name__ == "__main__":
    main(*sys.argv[1:])
