import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { OPERATOR, PHONE, createOperator, fill, flipSwitch, hydrated, launchBrowser, newPage, submit } from "../support/browser.js";
import { startProvider } from "../support/provider.js";
import { startSpendgate } from "../support/server.js";

let spendgate, provider, browser, page;

before(async () => {
  [spendgate, provider, browser] = await Promise.all([startSpendgate(), startProvider(), launchBrowser()]);
  page = await newPage(browser);
  await createOperator(page, spendgate.link);
  await spendgate.admin("PUT", "providers/mock", { kind: "openai", base_url: `${provider.url}/v1`, api_key: "sk-the-real-key" });
  await spendgate.admin("PUT", "models/a/b", { provider: "mock", input_usd_per_mtok: "0.075", output_usd_per_mtok: 10 });
});

after(async () => {
  await Promise.all([spendgate.stop(), provider.stop(), browser.close()]);
  assert.deepEqual(page.problems, []);
});

async function open(path) {
  await page.goto(`${spendgate.url}/admin${path}`);
  await hydrated(page);
}

test("an error appears beside its field, and what was typed is kept", async () => {
  await open("/plan?id=free");
  await fill(page, { Title: "Starter", "Dollars a day": "0,25" });
  await page.getByRole("button", { name: "Save plan" }).click();
  await page.locator('[data-field="limits.usd_per_day"]').getByText("Has an ambiguous comma").waitFor();
  assert.equal(await page.getByLabel("Title").inputValue(), "Starter");
  assert.equal((await spendgate.admin("GET", "plans/free")).title, "Free");
});

test("saving an untouched form changes nothing", async () => {
  await spendgate.admin("PATCH", "plans/pro", { models: ["a/b"], limits: { tokens_per_day: "unlimited", usd_per_month: "1234.5" } });
  await spendgate.admin("PATCH", "users/kept", { plan: "pro", plan_until: "2099-01-31T09:30:00Z", limits: { concurrency: 0 } });
  await spendgate.admin("PUT", "alert-channels/chat", { kind: "slack", url: "http://127.0.0.1:1/a", kinds: ["plan.unknown"] });
  const audit = await spendgate.admin("GET", "audit");
  for (const [path, button] of [
    ["/plan?id=free", "Save plan"],
    ["/plan?id=pro", "Save plan"],
    ["/provider?id=mock", "Save provider"],
    ["/model?id=a%2Fb", "Save model"],
    ["/user?id=kept", "Save user"],
    ["/budget", "Save budget"],
    ["/alerts", "Save rules"],
    ["/channel?id=chat", "Save channel"],
    ["/settings", "Save settings"],
  ]) {
    await page.goto(`${spendgate.url}/admin${path}`);
    await submit(page, button);
    assert.match(await page.locator(".banner.good").innerText(), /saved/i);
  }
  assert.deepEqual(await spendgate.admin("GET", "audit"), audit);
});

test("two operators cannot silently overwrite each other", async () => {
  await open("/plan?id=free");
  await spendgate.admin("PATCH", "plans/free", { limits: { requests_per_day: 7 } });
  await page.getByRole("button", { name: "Save plan" }).click();
  await page.getByText("Someone else changed this").waitFor();
  assert.equal((await spendgate.admin("GET", "plans/free")).limits.requests_per_day, 7);
});

test("a stored key is asked for again when its address changes", async () => {
  await open("/provider?id=mock");
  await fill(page, { "Base URL": "https://example.com/v1" });
  await page.getByRole("button", { name: "Save provider" }).click();
  await page.getByText("Enter the key again").waitFor();
  assert.equal((await spendgate.admin("GET", "providers/mock")).has_api_key, true);
});

test("a user's text stays text, and they can be blocked", async () => {
  const id = '../"><script>alert(1)</script>';
  const { key } = await spendgate.admin("POST", "service-keys", { name: id });
  const call = () =>
    fetch(`${spendgate.url}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "spendgate-user": id },
      body: JSON.stringify({ model: "a/b", messages: [] }),
    });
  await open("");
  assert.equal((await call()).status, 200);
  // It appears without a reload.
  await page.getByRole("link", { name: id }).click();
  await page.getByRole("heading", { name: id }).waitFor();
  await page.getByRole("button", { name: "Block" }).click();
  await submit(page, "Block", page.getByRole("dialog"));
  assert.equal((await call()).status, 403);
});

test("signing in and the kill switch work on a phone with JavaScript off", async () => {
  const phone = await newPage(browser, { viewport: PHONE, javaScriptEnabled: false });
  await phone.goto(`${spendgate.url}/admin/plans`);
  await fill(phone, { "E-mail address": OPERATOR.email, Password: "not the password" });
  await submit(phone, "Sign in");
  assert.match(await phone.locator(".banner").innerText(), /do not match/);
  await fill(phone, { "E-mail address": OPERATOR.email.toUpperCase(), Password: OPERATOR.password });
  await submit(phone, "Sign in");
  await flipSwitch(phone, "Paid plans only");
  assert.equal(phone.url(), `${spendgate.url}/admin/plans`);
  assert.equal((await spendgate.admin("GET", "switch")).state, "paid_only");
});
