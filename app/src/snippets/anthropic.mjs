import Anthropic from "@anthropic-ai/sdk";

const anthropic = new Anthropic({
  baseURL: "http://127.0.0.1:8080",
  apiKey: process.env.SPENDGATE_SERVICE_KEY,
});

const stream = anthropic.messages.stream(
  { model: "MODEL", max_tokens: 1024, messages: [{ role: "user", content: "Hello" }] },
  // Take the id from your own sign-in, never from the request.
  { headers: { "Spendgate-User": "alice" } },
);
await stream.on("text", (text) => process.stdout.write(text)).done();
