import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

import OpenAI from "openai";

import { createOperator, fill, flipSwitch, follow, hydrated, launchBrowser, newPage, submit } from "../support/browser.js";
import { ANSWER, startProvider } from "../support/provider.js";
import { startSpendgate } from "../support/server.js";

test("from an empty folder to an enforced limit, in a browser and with the official SDK", async (t) => {
  const [spendgate, provider, browser] = await Promise.all([startSpendgate(), startProvider(), launchBrowser()]);
  t.after(() => Promise.all([spendgate.stop(), provider.stop(), browser.close()]));
  const page = await newPage(browser, { timezoneId: "Europe/Madrid" });

  await createOperator(page, spendgate.link);
  await hydrated(page);
  await fill(page, { "Base URL": `${provider.url}/v1/`, "API key": "sk-the-wrong-key" });
  await page.getByRole("button", { name: "Connect" }).click();
  await page.getByText("Was refused by the provider").waitFor();
  await fill(page, { "API key": " sk-the-real-key " });
  await submit(page, "Connect");
  await page.getByLabel("gpt-4o-mini").check();
  await submit(page, "Add models");
  await hydrated(page);
  await fill(page, { "Last month's AI bill, in dollars": "$180" });
  await page.getByRole("button", { name: "Use this" }).click();
  await submit(page, "Set budget");
  assert.equal((await spendgate.admin("GET", "settings")).timezone, "Europe/Madrid");
  await submit(page, "Create key");
  const apiKey = await page.locator("#secret").textContent();
  const snippet = await page.locator("#snippet-sdk").textContent();
  await page.reload();
  assert.ok(!(await page.content()).includes(apiKey), "the key is shown only once");

  await page.getByText("Waiting for your first call").waitFor();

  // The page's own snippet streams the first answer.
  const env = { SPENDGATE_SERVICE_KEY: apiKey };
  const run = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", snippet], { env });
  assert.equal(run.stdout, ANSWER);
  assert.equal(provider.seen[0].headers.authorization, "Bearer sk-the-real-key");

  await page.getByText("Your first call came through").waitFor();
  await follow(page, "See the overview");
  await follow(page, "Set the provider's hard limit");
  await fill(page, { "The limit that you set there, in dollars a month": "400" });
  await submit(page, "Save provider");
  await follow(page, "Overview");
  await page.getByText("6 of 7 layers are in place").waitFor();
  assert.match(await page.locator(".stat", { hasText: "Spent today" }).innerText(), /\$0\.000045 of \$12\.00/);
  assert.match(await page.getByRole("row", { name: "alice" }).innerText(), /49 of 50 left today/);

  const openai = new OpenAI({ baseURL: `${spendgate.url}/v1`, apiKey, defaultHeaders: { "Spendgate-User": "alice" } });
  const ask = () => openai.chat.completions.create({ model: "gpt-4o-mini", messages: [{ role: "user", content: "Hello" }] });
  async function editFreePlan(values) {
    await follow(page, "Plans");
    await follow(page, "Free");
    await fill(page, values);
    await submit(page, "Save plan");
  }

  await editFreePlan({ "Requests a day": "1" });
  await assert.rejects(ask, (error) => error instanceof OpenAI.RateLimitError && /used 1 of your 1 request today/.test(error.message));
  assert.equal((await spendgate.admin("GET", "spend")).today.refused, 1, "the SDK did not retry");

  await editFreePlan({ "Requests a day": "50", "Requests a minute": "unlimited" });
  for (let calls = 1; calls < 38; calls += 1) assert.equal((await ask()).choices[0].message.content, ANSWER);

  await flipSwitch(page, "Pause all AI", "A costly day");
  assert.match(await page.locator(".banner").innerText(), /All AI is paused\. Set by operator@example\.com at .*: A costly day/);
  await assert.rejects(ask, { status: 503, code: "paused" });
  assert.equal(provider.seen.length, 38);

  const usage = await openai.get(`${spendgate.url}/spendgate/v1/usage`);
  assert.deepEqual([usage.text, usage.available], ["12 of 50 left today", false]);
  await flipSwitch(page, "Open to all");
  await ask();
  assert.deepEqual(page.problems, []);
});
