// What each provider's answers look like. A turn either calls the tool `weather` or says ANSWER.

import { randomUUID } from "node:crypto";

export const ANSWER = "Hello from the provider";
const WORDS = ANSWER.split(/(?= )/);
const INPUT = { city: "Lima" };
const ARGUMENTS = JSON.stringify(INPUT);

const data = (value) => `data: ${JSON.stringify(value)}\n\n`;
const named = (value) => `event: ${value.type}\n${data(value)}`;

function chat({ model, callsTool, text }) {
  const usage = { prompt_tokens: 100, completion_tokens: 50, total_tokens: 150 };
  const frame = (choices, more) => ({ id: "chatcmpl-1", created: 1, model, choices, ...more });
  const tool_calls = [{ index: 0, id: randomUUID(), type: "function", function: { name: "weather", arguments: ARGUMENTS } }];
  const message = { role: "assistant", refusal: null, annotations: [], ...(callsTool ? { content: null, tool_calls } : { content: text }) };
  const finish_reason = callsTool ? "tool_calls" : "stop";
  const deltas = callsTool ? [message] : WORDS.map((content) => ({ role: "assistant", content }));
  const chunks = [...deltas.map((delta) => frame([{ index: 0, delta }])), frame([{ index: 0, delta: {}, finish_reason }]), frame([], { usage })];
  return { whole: frame([{ index: 0, message, finish_reason }], { usage }), events: [...chunks.map(data), "data: [DONE]\n\n"] };
}

function responses({ model, callsTool, text }) {
  const id = randomUUID();
  const part = { type: "output_text", text, annotations: [] };
  const item = callsTool
    ? { id: `fc_${id}`, type: "function_call", status: "completed", call_id: `call_${id}`, name: "weather", arguments: ARGUMENTS }
    : { id: `msg_${id}`, type: "message", status: "completed", role: "assistant", content: [part] };
  const reasoning = { id: `rs_${id}`, type: "reasoning", summary: [] };
  const begun = { id: `resp_${id}`, object: "response", created_at: 1, model, status: "in_progress", error: null, output: [], usage: null };
  const whole = { ...begun, status: "completed", output: [reasoning, item], usage: { input_tokens: 100, output_tokens: 50, total_tokens: 150 } };
  const place = { item_id: item.id, output_index: 1, content_index: 0 };
  const deltas = callsTool
    ? [{ type: "response.function_call_arguments.delta", ...place, delta: ARGUMENTS }]
    : [
        { type: "response.content_part.added", ...place, part: { ...part, text: "" } },
        ...WORDS.map((delta) => ({ type: "response.output_text.delta", ...place, delta })),
      ];
  const events = [
    { type: "response.created", response: begun },
    { type: "response.output_item.added", output_index: 0, item: reasoning },
    { type: "response.output_item.done", output_index: 0, item: reasoning },
    { type: "response.output_item.added", output_index: 1, item: { ...item, ...(callsTool ? { arguments: "" } : { content: [] }) } },
    ...deltas,
    { type: "response.output_item.done", output_index: 1, item },
    { type: "response.completed", response: whole },
  ];
  return { whole, events: events.map((event, sequence_number) => named({ ...event, sequence_number })) };
}

function messages({ model, callsTool, text }) {
  const thought = { type: "thinking", thinking: "Let me see.", signature: "c2lnbmVk" };
  const block = callsTool ? { type: "tool_use", id: `toolu_${randomUUID()}`, name: "weather", input: INPUT } : { type: "text", text };
  const stop_reason = callsTool ? "tool_use" : "end_turn";
  const whole = { id: "msg_1", type: "message", role: "assistant", model, content: [thought, block], stop_reason, usage: { input_tokens: 100, output_tokens: 50 } };
  const deltas = callsTool ? [{ type: "input_json_delta", partial_json: ARGUMENTS }] : WORDS.map((word) => ({ type: "text_delta", text: word }));
  const events = [
    { type: "message_start", message: { ...whole, content: [], stop_reason: null, usage: { input_tokens: 100, output_tokens: 1 } } },
    { type: "content_block_start", index: 0, content_block: { ...block, ...(callsTool ? { input: {} } : { text: "" }) } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index: 0, delta })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 50 } },
    { type: "message_stop" },
  ];
  return { whole, events: events.map(named) };
}

function gemini({ callsTool, text }) {
  const usageMetadata = { promptTokenCount: 100, candidatesTokenCount: 20, thoughtsTokenCount: 30, totalTokenCount: 150 };
  const chunk = (part) => ({ candidates: [{ index: 0, content: { role: "model", parts: [part] } }] });
  const last = (part) => ({ candidates: [{ ...chunk(part).candidates[0], finishReason: "STOP" }], usageMetadata });
  const call = { functionCall: { name: "weather", args: INPUT }, thoughtSignature: "c2lnbmVk" };
  const chunks = callsTool ? [last(call)] : [...WORDS.map((word) => chunk({ text: word })), last({ text: "" })];
  return { whole: last(callsTool ? call : { text }), events: chunks.map(data) };
}

const embeddings = () => ({ whole: { data: [{ index: 0, embedding: [0.5] }], usage: { prompt_tokens: 4, total_tokens: 4 } } });
const countTokens = () => ({ whole: { input_tokens: 9 } });

/** Each route's path, answer, and the mark of a tool's result in its requests. */
export const ROUTES = [
  [/chat\/completions$/, chat, '"role":"tool"'],
  [/responses$/, responses, '"function_call_output"'],
  [/embeddings$/, embeddings],
  [/count_tokens/, countTokens],
  [/messages/, messages, '"tool_result"'],
  [/enerateContent/, gemini, '"functionResponse"'],
];
