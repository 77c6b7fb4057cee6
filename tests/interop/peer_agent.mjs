// A scripted A2A 1.0 agent on the official JS SDK. It prints "ready PORT" once it is listening.
// "ask" needs input, which any follow-up gives; any other text is echoed in two chunks.
import { randomUUID } from "node:crypto";
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import express from "express";

const executor = {
  async execute({ taskId, contextId, userMessage, task }, bus) {
    const text = userMessage.parts[0].content.value;
    const status = (state, message) => {
      const status = { state: `TASK_STATE_${state}`, message, timestamp: new Date().toISOString() };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })));
    };
    const chunk = (text, append) => {
      const artifact = { artifactId: "echo", parts: [{ text }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact, append })));
    };
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } })));
    if (text === "ask") {
      status("INPUT_REQUIRED", { messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text: "What is your answer?" }] });
    } else {
      status("WORKING");
      chunk("you said ", false);
      chunk(text, true);
      status("COMPLETED");
    }
    bus.finished();
  },
  async cancelTask() {},
};

const app = express();
const server = app.listen(0, "127.0.0.1", () => {
  const { port } = server.address();
  const at = (path, protocolBinding) => ({ url: `http://127.0.0.1:${port}${path}`, protocolBinding, protocolVersion: "1.0" });
  const card = AgentCard.fromJSON({
    name: "js-peer",
    description: "A scripted agent for tests.",
    version: "1.0.0",
    supportedInterfaces: [at("/rpc", "JSONRPC"), at("/rest", "HTTP+JSON")],
    capabilities: { streaming: true },
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
  app.use("/rpc", jsonRpcHandler(options));
  app.use("/rest", restHandler(options));
  console.log(`ready ${port}`);
});
