// app/api/chat/route.js
import { createOpenAI } from "@ai-sdk/openai";
import { APICallError, RetryError, convertToModelMessages, createUIMessageStreamResponse, streamText, toUIMessageStream } from "ai";

import { currentUser } from "./auth.mjs"; // Your own sign-in.

/** @param {Request} request */
export async function POST(request) {
  const user = await currentUser(request);
  if (!user) return new Response("Please sign in.", { status: 401 });

  const openai = createOpenAI({
    baseURL: "http://127.0.0.1:8080/v1",
    apiKey: process.env.SPENDGATE_SERVICE_KEY,
    headers: { "Spendgate-User": user.id, "Accept-Language": request.headers.get("accept-language") ?? "en" },
  });
  const { messages } = await request.json();
  const { stream } = streamText({ model: openai.chat("MODEL"), messages: await convertToModelMessages(messages) });
  return createUIMessageStreamResponse({ stream: toUIMessageStream({ stream, onError: refusalMessage }) });
}

/**
 * What useChat gets as `error.message`. Set Spendgate's refusal_status to 402, or the AI SDK first retries a spent quota.
 * @param {unknown} error
 */
function refusalMessage(error) {
  const cause = RetryError.isInstance(error) ? error.lastError : error;
  return APICallError.isInstance(cause) && cause.responseHeaders?.["spendgate-code"] ? cause.message : "Something went wrong.";
}
