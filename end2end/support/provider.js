import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const ANSWER = "Hello from the provider";

/** A provider on loopback. Each answer uses 100 tokens of input and 50 of output. */
export async function startProvider() {
  const seen = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    seen.push({ headers: request.headers, body });
    const usage = { prompt_tokens: 100, completion_tokens: 50, total_tokens: 150 };
    const frame = (choices, more) => ({ id: "chatcmpl-1", created: 1, model: body.model, choices, ...more });
    if (!body.stream) {
      const choice = { index: 0, message: { role: "assistant", content: ANSWER }, finish_reason: "stop" };
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(frame([choice], { usage })));
      return;
    }
    const chunks = ANSWER.split(/(?= )/).map((content) => frame([{ index: 0, delta: { role: "assistant", content } }]));
    chunks.push(frame([{ index: 0, delta: {}, finish_reason: "stop" }]), frame([], { usage }));
    response.writeHead(200, { "content-type": "text/event-stream" });
    chunks.forEach((chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`));
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, seen, stop };
}
