import { once } from "node:events";
import { createServer } from "node:http";

import { startProvider } from "./provider.js";
import { startSpendgate } from "./server.js";

/** A server with the default plans, one model called `small`, and a service key. */
export async function startRig() {
  const [spendgate, provider] = await Promise.all([startSpendgate(), startProvider()]);
  await spendgate.admin("PUT", "providers/openai", { kind: "openai", base_url: `${provider.url}/v1`, api_key: "sk-test" });
  await spendgate.admin("PUT", "models/small", { provider: "openai", input_usd_per_mtok: 0.1, output_usd_per_mtok: 0.4 });
  const { key } = await spendgate.admin("POST", "service-keys", { name: "Tests" });
  return { ...spendgate, key, stop: () => Promise.all([spendgate.stop(), provider.stop()]) };
}

/** A small site on loopback. */
export async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, stop: () => server.close().closeAllConnections() };
}
