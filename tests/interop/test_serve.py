"""`errand serve`, with the official Python SDK and a2acli as its clients."""

import asyncio
import json
import os
import shlex
import uuid

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from conftest import TOOLS

AGENT = """
errand report note thinking
if grep -q "is blue" $ERRAND_BRIEF; then errand report done "blue it is"
elif grep -q please-ask $ERRAND_BRIEF; then errand report blocked "Which colour?"
elif grep -q please-hang $ERRAND_BRIEF; then sleep 600
else echo hello > $ERRAND_OUTPUT/out.txt; errand report done finished; fi
"""


@pytest.fixture
def url(world):
    world.commit({"README.md": "A project\n"})
    world.errand(f"agent add bot -- sh -c {shlex.quote(AGENT)}")
    world.env["A2ACLI_BEARER"] = "the-token"
    flags = "--listen 0 --agent bot --token-env A2ACLI_BEARER"
    yield world.start([os.environ["ERRAND"], "serve", *flags.split()]).stdout.readline().strip()
    world.errand("project close")


def request(text, **fields):
    parts = [Part(text=text)]
    message = Message(message_id=uuid.uuid4().hex, role=Role.ROLE_USER, parts=parts, **fields)
    return SendMessageRequest(message=message)


async def everything(stream):
    return [response async for response in stream]


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_the_python_sdk(url, binding):
    async def connect(http, **options):
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding], **options)
        return await create_client(url, config)

    async def converse(http):
        plain, streaming = await connect(http, streaming=False), await connect(http)
        [sent] = await everything(plain.send_message(request("hi")))
        assert sent.task.status.state == TaskState.TASK_STATE_COMPLETED
        assert sent.task.artifacts[0].parts[0].text == "hello\n"

        first, *updates = await everything(streaming.send_message(request("please-ask")))
        statuses = [update.status_update.status for update in updates]
        assert "thinking" in [part.text for status in statuses for part in status.message.parts]
        assert statuses[-1].state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert statuses[-1].message.parts[0].text == "Which colour?"
        await everything(streaming.send_message(request("It is blue", task_id=first.task.id)))
        answered = await plain.get_task(GetTaskRequest(id=first.task.id))
        assert answered.status.message.parts[0].text == "blue it is"

        eager = await connect(http, streaming=False, polling=True)
        [hung] = await everything(eager.send_message(request("please-hang")))
        subscription = streaming.subscribe(SubscribeToTaskRequest(id=hung.task.id))
        assert (await anext(subscription)).task.id == hung.task.id
        cancelled = await plain.cancel_task(CancelTaskRequest(id=hung.task.id))
        last = (await everything(subscription))[-1].status_update
        assert cancelled.status.state == last.status.state == TaskState.TASK_STATE_CANCELED

        page = await plain.list_tasks(ListTasksRequest(page_size=2))
        rest = await plain.list_tasks(ListTasksRequest(page_token=page.next_page_token))
        newest_first = [hung.task.id, first.task.id, sent.task.id]
        assert [task.id for task in [*page.tasks, *rest.tasks]] == newest_first
        with pytest.raises(TaskNotFoundError):
            await plain.get_task(GetTaskRequest(id="unknown"))
        with pytest.raises(TaskNotCancelableError):
            await plain.cancel_task(CancelTaskRequest(id=sent.task.id))

    async def main():
        async with httpx.AsyncClient(headers={"Authorization": "Bearer the-token"}) as http:
            await converse(http)

    asyncio.run(main())


@pytest.mark.parametrize("transport", ["jsonrpc", "rest"])
def test_a2acli(world, url, transport):
    program = [TOOLS / "peers/bin/a2acli", "-a", url, "--transport", transport, "-o", "json"]

    def a2acli(words):
        return world.run([*program, *shlex.split(words)]).stdout

    sent = json.loads(a2acli("send hi"))["task"]
    assert sent["artifacts"][0]["parts"][0]["text"] == "hello\n"

    frames = a2acli("send --stream please-ask").splitlines()
    assert "thinking" in "".join(frames) and "TASK_STATE_INPUT_REQUIRED" in frames[-1]
    asked = json.loads(frames[0])["task"]["id"]
    assert "blue it is" in a2acli(f"send 'It is blue' --task-id {asked}")

    hung = json.loads(a2acli("send please-hang --async --return-immediately"))["task"]["id"]
    subscription = world.start([*program, "task", "subscribe", hung])
    assert hung in subscription.stdout.readline()
    assert "TASK_STATE_CANCELED" in a2acli(f"task cancel {hung}")
    assert "TASK_STATE_CANCELED" in subscription.stdout.readlines()[-1]

    listed = json.loads(a2acli("task list"))["tasks"]
    assert [task["id"] for task in listed] == [hung, asked, sent["id"]]
