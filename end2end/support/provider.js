import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { ANSWER, ROUTES } from "./wire.js";

export { ANSWER };
export const TOOL_STEPS = 2;
export const STRUCTURED = { city: "Lima" };

/**
 * A provider on loopback that speaks every format. Each answer uses 100 tokens of input and 50 of output.
 * Offered the tool `weather`, it calls it TOOL_STEPS times. Asked for a `town` schema, it answers STRUCTURED.
 * Told to "break off", it drops a stream before its last events.
 */
export async function startProvider() {
  const seen = [];
  const server = createServer(async (request, response) => {
    if (request.method === "GET") {
      const known = !JSON.stringify(request.headers).includes("wrong");
      response.writeHead(known ? 200 : 401).end(JSON.stringify({ data: [{ id: "gpt-4o-mini" }, { id: "unpriced" }] }));
      return;
    }
    const body = await json(request);
    seen.push({ headers: request.headers, body });
    const sent = JSON.stringify(body);
    const [, answer, resultMark] = ROUTES.find(([path]) => path.test(request.url));
    const callsTool = sent.includes('"weather"') && sent.split(resultMark).length <= TOOL_STEPS;
    const { whole, events } = answer({ model: body.model, callsTool, text: sent.includes("a town") ? JSON.stringify(STRUCTURED) : ANSWER });
    if (!body.stream && !request.url.includes("alt=sse")) {
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(whole));
      return;
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end((sent.includes("break off") ? events.slice(0, -3) : events).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, seen, stop };
}
