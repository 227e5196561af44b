import OpenAI from "openai";

const openai = new OpenAI({
  baseURL: "http://127.0.0.1:8080/v1",
  apiKey: process.env.SPENDGATE_SERVICE_KEY,
});

const stream = await openai.chat.completions.create(
  { model: "MODEL", stream: true, messages: [{ role: "user", content: "Hello" }] },
  // Take the id from your own sign-in, never from the request.
  { headers: { "Spendgate-User": "alice" } },
);
for await (const chunk of stream) {
  process.stdout.write(chunk.choices[0]?.delta.content ?? "");
}
