import { GoogleGenAI } from "@google/genai";

const google = new GoogleGenAI({
  httpOptions: { baseUrl: "http://127.0.0.1:8080" },
  apiKey: process.env.SPENDGATE_SERVICE_KEY,
});

const stream = await google.models.generateContentStream({
  model: "MODEL",
  contents: "Hello",
  // Take the id from your own sign-in, never from the request.
  config: { httpOptions: { headers: { "Spendgate-User": "alice" } } },
});
for await (const chunk of stream) {
  process.stdout.write(chunk.text ?? "");
}
