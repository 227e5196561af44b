import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

import { createOperator, fill, follow, hydrated, launchBrowser, newPage, submit } from "../support/browser.js";
import { serve, startRig } from "../support/rig.js";

let rig, browser, page;

before(async () => {
  [rig, browser] = await Promise.all([startRig(), launchBrowser()]);
  page = await newPage(browser);
  await createOperator(page, rig.link);
});
after(() => Promise.all([rig.stop(), browser.close()]));

const model = (headers, id = "small") => createOpenAI({ baseURL: `${rig.url}/v1`, apiKey: rig.key, headers }).chat(id);
const ask = (headers) => generateText({ model: model(headers), prompt: "Hello", maxRetries: 0 });
const backend = (user) => ({ authorization: `Bearer ${rig.key}`, "spendgate-user": user });
const meter = async (user) => (await (await fetch(`${rig.url}/spendgate/v1/usage`, { headers: backend(user) })).json()).text;

test("the AI SDK runs a five-step tool loop on a user's last request of the day", async (t) => {
  const provider = await serve(async (request, response) => {
    const results = (await json(request)).messages.filter(({ role }) => role === "tool").length;
    const tool_calls = results < 4 ? [{ id: `call_${results}`, type: "function", function: { name: "look", arguments: "{}" } }] : undefined;
    const choices = [{ index: 0, message: { role: "assistant", content: tool_calls ? null : "Done", tool_calls }, finish_reason: tool_calls ? "tool_calls" : "stop" }];
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices, usage: { prompt_tokens: 10, completion_tokens: 5 } }));
  });
  t.after(provider.stop);
  await rig.admin("PUT", "providers/looping", { kind: "openai_compatible", base_url: `${provider.url}/v1` });
  await rig.admin("PUT", "models/looping", { provider: "looping", input_usd_per_mtok: 1, output_usd_per_mtok: 1 });
  await rig.admin("PATCH", "users/alice", { limits: { requests_per_day: 2, requests_per_minute: 2 } });
  await ask({ "Spendgate-User": "alice" });
  assert.equal(await meter("alice"), "1 of 2 left today");

  const tools = { look: tool({ inputSchema: z.object({}), execute: () => "more" }) };
  const headers = { "Spendgate-User": "alice", "Spendgate-Action": crypto.randomUUID() };
  const { steps, text } = await generateText({ model: model(headers, "looping"), prompt: "Go", tools, stopWhen: stepCountIs(9), maxRetries: 0 });
  assert.deepEqual([steps.length, text, await meter("alice")], [5, "Done", "0 of 2 left today"]);
});

test("an operator titles, limits and pauses a feature, and the meter follows", async () => {
  const headers = { "Spendgate-User": "bob", "Spendgate-Feature": "summarise" };
  await ask(headers);
  await follow(page, "Features");
  await follow(page, "summarise");
  await hydrated(page);
  await fill(page, { Title: "summaries" });
  await submit(page, "Save feature");
  await hydrated(page);
  const free = page.locator("details", { hasText: "Free:" });
  await free.locator("summary").click();
  await fill(free, { "Requests a day": "4" });
  await submit(page, "Save limits on Free");

  const { token } = await (await fetch(`${rig.url}/spendgate/v1/sessions`, { method: "POST", headers: backend("bob") })).json();
  const mine = await newPage(browser);
  await mine.goto(`${rig.url}/me#token=${token}`);
  await mine.locator("spendgate-meter").evaluate((element) => element.setAttribute("feature", "summarise"));
  await mine.getByText("3 of 4 summaries left today").waitFor();

  await hydrated(page);
  await fill(page, { Switch: "Paused" });
  await submit(page, "Save feature");
  await assert.rejects(ask(headers), /This feature is paused/);
  await page.goto(`${rig.url}/admin/user?id=bob`);
  await page.getByText("Switch of summarise").waitFor();
  const csv = await (await page.request.get(`${rig.url}/admin/export/calls.csv?feature=summarise`)).text();
  assert.match(csv, /,feature\n[^\n]*,bob,[^\n]*,summarise\n$/);
});

test("a watch-only plan reports who would have been refused, and suggests limits", async () => {
  await page.goto(`${rig.url}/admin/plan?id=free`);
  await hydrated(page);
  await page.getByLabel("Watch only").check();
  await submit(page, "Save plan");
  for (let calls = 0; calls < 12; calls++) await ask({ "Spendgate-User": "carol" });
  await follow(page, "Overview");
  await follow(page, "See who would have been refused");
  assert.match(await page.getByRole("row", { name: "carol" }).innerText(), /Too fast\s+2/);
  await page.getByRole("button", { name: "Use these limits" }).click();
  assert.equal(await page.getByLabel("Requests a day").inputValue(), "18");
  await page.getByLabel("Watch only").uncheck();
  await submit(page, "Save plan");
  await assert.doesNotReject(ask({ "Spendgate-User": "dave" }), "the suggested quota has room for a hold");
  assert.equal((await rig.admin("GET", "plans/free")).features.summarise.limits.requests_per_day, 4);
  assert.deepEqual(page.problems, []);
});
