import { startProvider } from "./provider.js";
import { startSpendgate } from "./server.js";

export const MODELS = { openai: "gpt-5-mini", anthropic: "claude-haiku-4-5", gemini: "gemini-2.5-flash", embeddings: "text-embedding-3-small" };

/** A server on its default plans, with one catalogue-priced model for each format and a service key. */
export async function startDeployment() {
  const [spendgate, provider] = await Promise.all([startSpendgate(), startProvider()]);
  for (const kind of ["openai", "anthropic", "gemini"]) {
    await spendgate.admin("PUT", `providers/${kind}`, { kind, base_url: provider.url + (kind === "openai" ? "/v1" : ""), api_key: "sk-the-real-key" });
    await spendgate.admin("PUT", `models/${MODELS[kind]}`, { provider: kind });
  }
  await spendgate.admin("PUT", `models/${MODELS.embeddings}`, { provider: "openai" });
  const { key } = await spendgate.admin("POST", "service-keys", { name: "Backend" });
  return { ...spendgate, provider, key, stop: () => Promise.all([spendgate.stop(), provider.stop()]) };
}
