import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

import { MODELS, startDeployment } from "../support/deployment.js";
import { ANSWER, STRUCTURED, TOOL_STEPS } from "../support/provider.js";
import { SDKS } from "../support/sdks.js";

let spendgate;
before(async () => (spendgate = await startDeployment()));
after(() => spendgate.stop());

/** A new user on the free plan, with these fields set. */
async function newUser(fields = {}) {
  const id = randomUUID();
  await spendgate.admin("PATCH", `users/${id}`, fields);
  const today = async () => (await spendgate.admin("GET", `users/${id}`)).today;
  return { id, today, url: spendgate.url, key: spendgate.key, headers: { "Spendgate-User": id } };
}

async function assertRefused(sdk, call, status, words) {
  const started = performance.now();
  await assert.rejects(call, (error) => {
    assert.ok(sdk.isOwnError(error), error);
    assert.equal(error.status ?? error.statusCode, status);
    assert.match(error.message, words);
    return true;
  });
  assert.ok(performance.now() - started < 1000, "a wait would mean that the SDK retried");
}

for (const [name, connect] of Object.entries(SDKS)) {
  describe(name, () => {
    test("plain and streamed calls are charged what they used", async () => {
      const user = await newUser();
      assert.deepEqual([await connect(user).ask("Hello"), await connect(user).stream("Hello")], [ANSWER, ANSWER]);
      assert.deepEqual((({ requests, tokens }) => [requests, tokens])(await user.today()), [2, 300]);
    });

    test("a tool loop runs to its end", async () => {
      const user = await newUser();
      assert.equal(await connect(user).toolLoop("What is it like outside?"), ANSWER);
      assert.ok((await user.today()).requests > TOOL_STEPS);
      if (name === "ai (OpenAI)") assert.match(JSON.stringify(spendgate.provider.seen.at(-1).body), /item_reference/);
    });

    test("an image, thinking, caching and structured output pass", async () => {
      assert.deepEqual(JSON.parse(await connect(await newUser()).rich("Name a town.")), STRUCTURED);
    });

    test("a stream that breaks off is an error", async () => {
      await assert.rejects(connect(await newUser()).stream("Please break off"));
    });

    test("each final refusal is the SDK's own error, after one HTTP call", async (t) => {
      const { retriesEverything } = connect(await newUser());
      await spendgate.admin("PATCH", "settings", { refusal_status: retriesEverything ? 402 : null });
      const set = (path, body, undo) => async () => {
        await spendgate.admin(path === "switch" ? "PUT" : "PATCH", path, body);
        return () => spendgate.admin(path === "switch" ? "PUT" : "PATCH", path, undo);
      };
      for (const { status, words, fields, model, prepare, method = "ask" } of [
        { status: 403, words: /turned off/, fields: { blocked: true } },
        { status: 403, words: /not available/, model: "unknown" },
        { status: 400, words: /plan's inputs/, method: "rich", prepare: set("plans/free", { inputs: [] }, { inputs: ["images"] }) },
        { status: 413, words: /too long by/, fields: { limits: { max_input_chars: 2 } } },
        { status: 503, words: /paused/, prepare: set("switch", { state: "paused" }, { state: "open" }) },
        { status: 503, words: /capacity/, prepare: set("budget", { usd_per_day: 0 }, { usd_per_day: 10 }) },
        { status: 429, words: /quota resets/, fields: { limits: { requests_per_day: 0 } } },
      ]) {
        const user = await newUser(fields);
        const [sdk, undo] = [connect({ ...user, model }), await prepare?.()];
        t.after(() => undo?.());
        await assertRefused(sdk, () => sdk[method]("Hello"), retriesEverything && status > 420 ? 402 : status, words);
        assert.equal((await user.today()).refused, 1);
        await undo?.();
      }
      const [signedOut, malformed] = [{ key: "sg_unknown" }, { headers: { "Spendgate-User": "a".repeat(300) } }];
      for (const [changes, status, words] of [[signedOut, 401, /sign in/], [malformed, 400, /not valid/]]) {
        const sdk = connect({ ...(await newUser()), ...changes });
        await assertRefused(sdk, () => sdk.ask("Hello"), status, words);
      }
    });

    test("a refusal that can be waited out is retried after Retry-After, by SDKs that retry", async () => {
      const user = await newUser({ limits: { requests_per_minute: 60, requests_per_day: "unlimited" } });
      const sdk = connect(user);
      const isGoogle = name === "@google/genai";
      const failure = await (async () => {
        while ((await user.today()).refused === 0) await Promise.all([sdk.ask("Hello"), sdk.ask("Hello")]);
      })().catch((error) => error);
      assert.ok(isGoogle ? sdk.isOwnError(failure) && failure.status === 429 : failure === undefined, failure);
    });
  });
}

test("embeddings, token counts and the list of models", async () => {
  const { url, key: apiKey, headers: defaultHeaders, today } = await newUser();
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey, defaultHeaders });
  const embedded = await openai.embeddings.create({ model: MODELS.embeddings, input: ["one", "two"], encoding_format: "float" });
  assert.deepEqual(embedded.data[0].embedding, [0.5]);
  const anthropic = new Anthropic({ baseURL: url, apiKey, defaultHeaders });
  assert.equal((await anthropic.messages.countTokens({ model: MODELS.anthropic, messages: [{ role: "user", content: "Hi" }] })).input_tokens, 9);
  assert.deepEqual((await openai.models.list()).data.map((model) => model.id), Object.values(MODELS).sort());
  assert.equal((await today()).usd, "0.00000008");
});

test("Python's openai", async () => {
  await spendgate.admin("PATCH", "settings", { refusal_status: null });
  const env = { SPENDGATE_URL: spendgate.url, SPENDGATE_SERVICE_KEY: spendgate.key, SPENDGATE_ADMIN_TOKEN: spendgate.adminToken };
  const { stderr } = await promisify(execFile)(".venv/bin/python", ["-B", "tests/openai_sdk.py"], { env });
  assert.match(stderr, /Ran [1-9]\d* tests.*OK/s);
});
