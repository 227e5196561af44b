// Each official SDK behind one small interface, used as its own documentation uses it.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { ApiError, GoogleGenAI } from "@google/genai";
import { APICallError, Output, generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

import { MODELS } from "./deployment.js";

const SCHEMA = { type: "object", properties: { city: { type: "string" } }, required: ["city"], additionalProperties: false };
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const PICTURE = `data:image/png;base64,${PNG}`;
const user = (content) => [{ role: "user", content }];

async function joined(stream, textOf) {
  let text = "";
  for await (const piece of await stream) text += textOf(piece) ?? "";
  return text;
}

function openaiChat({ url, key, headers, model = MODELS.openai }) {
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: key, defaultHeaders: headers }).chat;
  const ask = async (content, more) => (await completions.create({ model, messages: user(content), ...more })).choices[0].message.content;
  const weather = { type: "function", function: { name: "weather", parameters: SCHEMA, function: () => "Sunny" } };
  return {
    isOwnError: (error) => error instanceof OpenAI.APIError,
    ask,
    stream: (text) => joined(completions.create({ model, messages: user(text), stream: true }), (chunk) => chunk.choices[0].delta.content),
    toolLoop: (text) => completions.runTools({ model, messages: user(text), tools: [weather] }).finalContent(),
    rich: (text) =>
      ask([{ type: "text", text }, { type: "image_url", image_url: { url: PICTURE } }], {
        response_format: { type: "json_schema", json_schema: { name: "town", schema: SCHEMA } },
        reasoning_effort: "low",
        prompt_cache_key: "towns",
      }),
  };
}

function openaiResponses({ url, key, headers, model = MODELS.openai }) {
  const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey: key, defaultHeaders: headers });
  const ask = async (input, more) => (await responses.create({ model, input, ...more })).output_text;
  return {
    isOwnError: (error) => error instanceof OpenAI.APIError,
    ask,
    stream: (input) => joined(responses.create({ model, input, stream: true }), (event) => (event.type.endsWith("text.delta") ? event.delta : "")),
    async toolLoop(text) {
      const input = user(text);
      for (;;) {
        const response = await responses.parse({ model, input, tools: [{ type: "function", name: "weather", parameters: SCHEMA }] });
        const call = response.output.find((item) => item.type === "function_call");
        if (!call) return ask("Thanks", { previous_response_id: response.id });
        input.push(...response.output, { type: "function_call_output", call_id: call.call_id, output: "Sunny" });
      }
    },
    rich: (text) =>
      ask(user([{ type: "input_text", text }, { type: "input_image", image_url: PICTURE, detail: "auto" }]), {
        text: { format: { type: "json_schema", name: "town", schema: SCHEMA } },
        reasoning: { effort: "low", summary: "auto" },
        include: ["reasoning.encrypted_content"],
      }),
  };
}

function anthropic({ url, key, headers, model = MODELS.anthropic }) {
  const { messages } = new Anthropic({ baseURL: url, apiKey: key, defaultHeaders: headers });
  const request = (content, more) => ({ model, max_tokens: 16_000, messages: user(content), ...more });
  const ask = async (content, more) => (await messages.create(request(content, more))).content.at(-1).text;
  return {
    isOwnError: (error) => error instanceof Anthropic.APIError,
    ask,
    stream: (text) => messages.stream(request(text)).finalText(),
    async toolLoop(text) {
      const turn = request(text, { tools: [{ name: "weather", input_schema: SCHEMA }] });
      for (;;) {
        const { content } = await messages.create(turn);
        const last = content.at(-1);
        if (last.type === "text") return last.text;
        turn.messages.push({ role: "assistant", content }, ...user([{ type: "tool_result", tool_use_id: last.id, content: "Sunny" }]));
      }
    },
    rich: (text) =>
      ask([{ type: "text", text }, { type: "image", source: { type: "base64", media_type: "image/png", data: PNG } }], {
        system: [{ type: "text", text: "Be brief.", cache_control: { type: "ephemeral" } }],
        thinking: { type: "enabled", budget_tokens: 10_000 },
        output_config: { format: { type: "json_schema", schema: SCHEMA } },
      }),
  };
}

function google({ url, key, headers, model = MODELS.gemini }) {
  const { models, chats } = new GoogleGenAI({ apiKey: key, httpOptions: { baseUrl: url, headers } });
  const ask = async (contents, config) => (await models.generateContent({ model, contents, config })).text;
  return {
    isOwnError: (error) => error instanceof ApiError,
    ask,
    stream: (contents) => joined(models.generateContentStream({ model, contents }), (chunk) => chunk.text),
    async toolLoop(text) {
      const chat = chats.create({ model, config: { tools: [{ functionDeclarations: [{ name: "weather", parametersJsonSchema: SCHEMA }] }] } });
      let response = await chat.sendMessage({ message: text });
      while (response.functionCalls?.length) {
        response = await chat.sendMessage({ message: { functionResponse: { name: "weather", response: { sky: "Sunny" } } } });
      }
      return response.text;
    },
    rich: (text) =>
      ask([{ text }, { inlineData: { mimeType: "image/png", data: PNG } }], {
        systemInstruction: "Be brief.",
        responseMimeType: "application/json",
        responseJsonSchema: SCHEMA,
        thinkingConfig: { thinkingBudget: 8000, includeThoughts: true },
      }),
  };
}

/** The Vercel AI SDK, on its default settings. */
function aiSdk(createProvider, path, usualModel) {
  return ({ url, key, headers, model: name = usualModel }) => {
    const model = createProvider({ baseURL: url + path, apiKey: key, headers })(name);
    const city = z.object({ city: z.string() });
    const tools = { weather: tool({ inputSchema: city, execute: () => "Sunny" }) };
    const stream = (prompt, more) =>
      joined(streamText({ model, prompt, onError() {}, ...more }).fullStream, (part) => {
        if (part.type === "error") throw part.error;
        return part.type === "text-delta" ? part.text : "";
      });
    return {
      isOwnError: APICallError.isInstance,
      retriesEverything: true,
      ask: async (prompt) => (await generateText({ model, prompt })).text,
      stream,
      toolLoop: (prompt) => stream(prompt, { tools, stopWhen: stepCountIs(5) }),
      async rich(text) {
        const messages = user([{ type: "text", text }, { type: "file", mediaType: "image/png", data: PNG }]);
        return JSON.stringify((await generateText({ model, messages, reasoning: "low", output: Output.object({ schema: city }) })).output);
      },
    };
  };
}

export const SDKS = {
  "openai (chat)": openaiChat,
  "openai (responses)": openaiResponses,
  "@anthropic-ai/sdk": anthropic,
  "@google/genai": google,
  "ai (OpenAI)": aiSdk(createOpenAI, "/v1", MODELS.openai),
  "ai (Anthropic)": aiSdk(createAnthropic, "/v1", MODELS.anthropic),
  "ai (Google)": aiSdk(createGoogleGenerativeAI, "/v1beta", MODELS.gemini),
};
