import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";

import axe from "axe-core";
import { SignJWT } from "jose";

import { createOperator, fill, follow, hydrated, launchBrowser, newPage, submit } from "../support/browser.js";
import { serve, startRig } from "../support/rig.js";
import { startSpendgate } from "../support/server.js";

let rig, site, browser;

before(async () => {
  [rig, browser] = await Promise.all([startRig(), launchBrowser()]);
  const snippet = await readFile(new URL("../../app/src/snippets/meter.html", import.meta.url), "utf8");
  site = await serve((request, response) => {
    const html = snippet.replace("http://127.0.0.1:8080", rig.url).replace("TOKEN", request.url.slice(1));
    response.writeHead(200, { "content-type": "text/html", "content-security-policy": `default-src ${rig.url}` }).end(html);
  });
  await rig.admin("PATCH", "settings", { allowed_origins: [site.url] });
  await rig.admin("PATCH", "plans/free", { limits: { requests_per_minute: 100 }, upgrade: { plan: "pro", url: "https://example.com/pricing" } });
});
after(() => Promise.all([rig.stop(), site.stop(), browser.close()]));

async function session(user) {
  const headers = { authorization: `Bearer ${rig.key}`, "spendgate-user": user };
  return (await (await fetch(`${rig.url}/spendgate/v1/sessions`, { method: "POST", headers, body: '{"scope": "calls"}' })).json()).token;
}

async function assertAccessible(page) {
  await page.evaluate(axe.source);
  assert.deepEqual((await page.evaluate(() => window.axe.run({ preload: false }))).violations.map(({ id }) => id), []);
}

for (const [locale, full, low, upgrade, spent] of [
  ["en-GB", "50 of 50 left today", "10 of 50 left today", "Upgrade to Pro", /^You have used 50 of your 50 requests today\. .* Pro includes 500 requests a day\.$/],
  ["es-MX", "50 de 50 disponibles hoy", "10 de 50 disponibles hoy", "Cambiar a Pro", /^Has usado 50 de 50 solicitudes hoy\. .* Pro incluye 500 solicitudes al día\.$/],
]) {
  test(`a page on another origin goes from a full meter to the quota message in ${locale}`, async () => {
    const [page, token] = [await newPage(browser, { locale, timezoneId: "Asia/Kolkata" }), await session(locale)];
    const call = (times) =>
      page.evaluate(async ([url, token, times]) => {
        for (let made = 1; ; made++) {
          const answer = await fetch(`${url}/v1/chat/completions`, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: '{"model": "small", "messages": []}' });
          const { error } = await answer.json();
          if (made === times) return { code: answer.headers.get("spendgate-code"), message: error?.message };
        }
      }, [rig.url, token, times]);
    await page.goto(`${site.url}/${token}`);
    await page.getByRole("meter", { name: full }).waitFor();
    assert.match(await page.locator("[part=reset]").innerText(), /5:30/, "midnight UTC, in the viewer's zone");
    assert.equal(await page.getByRole("link").count(), 0);

    await call(40);
    await page.getByText(low).waitFor();
    assert.equal(await page.getByRole("link", { name: upgrade }).getAttribute("href"), "https://example.com/pricing");
    assert.deepEqual(page.problems, []);
    const refusal = await call(11);
    assert.equal(refusal.code, "quota_exceeded");
    assert.match(refusal.message, spent);
    await page.getByText(spent).waitFor();
  });
}

test("the meter is small, takes a function for its token, and says when AI is paused", async () => {
  assert.ok(gzipSync(await (await fetch(`${rig.url}/spendgate/v1/meter.js`)).arrayBuffer()).length < 5000);
  const page = await newPage(browser);
  await page.goto(site.url);
  await rig.admin("PUT", "switch", { state: "paused" });
  await page.evaluate((token) => (document.querySelector("spendgate-meter").token = async () => token), await session("carol"));
  await page.getByText("AI features are paused for now.").waitFor();
  assert.equal(await page.getByRole("link").count(), 0, "an upgrade would not help");
  await rig.admin("PUT", "switch", { state: "open" });
});

test("/me shows every quota, and its token is in no address or referrer", async () => {
  const [page, token, seen] = [await newPage(browser, { locale: "es" }), await session("dave"), []];
  page.on("request", (request) => seen.push(request.url().split("#")[0], request.headers().referer ?? ""));
  await page.goto(`${rig.url}/me`);
  await page.getByText("necesita un enlace nuevo").waitFor();
  await page.goto(`${rig.url}/me#token=${token}`);
  await page.getByText("100 % de tu cuota disponible hoy").waitFor();
  await page.reload();
  await page.getByText("50 de 50 disponibles hoy").waitFor();
  assert.ok(![page.url(), ...seen].some((address) => address.includes(token) || address.includes("/admin")));
  await assertAccessible(page);
  assert.deepEqual(page.problems, []);
});

test("the demo's playground streams an answer and hits each limit", async (t) => {
  const [demo, page] = await Promise.all([startSpendgate("demo"), newPage(browser)]);
  t.after(() => demo.stop());
  const press = async (name, expected) => {
    await page.getByRole("button", { name, exact: true }).click();
    await page.locator("#answers").getByText(expected).first().waitFor();
  };
  await page.goto(`${demo.url}/me`);
  await page.getByText("8 of 8 left today").waitFor();
  await press("Send", "has gone by.");
  await page.getByText("7 of 8 left today").waitFor();
  await press("Send too much", "too long by 500 characters");
  await press("Send 3 at once", "You can run 2 requests at a time");
  await assertAccessible(page);
  const [guest] = (await demo.admin("GET", "users?q=guest-")).items;
  await demo.admin("PATCH", `users/${guest.id}`, { limits: { requests_per_minute: 1 } });
  await press("Send", /too quickly. Please try again in \d+ seconds/);
  await demo.admin("PATCH", `users/${guest.id}`, { limits: { requests_per_day: 3 } });
  await press("Send", "You have used 3 of your 3 requests today");
});

test("an operator adds an issuer, tests a token, lets visitors in and rewords a message", async () => {
  const [page, secret] = [await newPage(browser), "a legacy secret of more than 32 characters"];
  await createOperator(page, rig.link);
  await follow(page, "End users");
  await follow(page, "Add issuer");
  await hydrated(page);
  await fill(page, { Name: "app", "Project URL or id": " https://abcd.supabase.co/ ", "HS256 secret": secret, "Claim that holds the plan": "user_metadata.plan" });
  await page.getByRole("button", { name: "Save issuer" }).click();
  await page.getByText("Can be edited by users themselves").waitFor();
  await fill(page, { "Claim that holds the plan": "app_metadata.plan" });
  await submit(page, "Save issuer");
  await hydrated(page);
  const claims = { iss: "https://abcd.supabase.co/auth/v1", aud: "authenticated", sub: "<b>erin", app_metadata: { plan: "pro" } };
  const token = (expiry) => new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).setExpirationTime(expiry).sign(Buffer.from(secret));
  await fill(page, { Token: `Bearer ${await token("1h")}` });
  await page.getByText("It names <b>erin, on the plan pro (from the token)").waitFor();
  await fill(page, { Token: await token("1h ago") });
  await page.getByText("Refused: it expired at").waitFor();

  await fill(page, { "Their plan": "A new one, with 5 requests a day", "Turnstile secret key": "0x4AAAAAAA" });
  await submit(page, "Save visitors");
  assert.equal((await rig.admin("GET", "visitors")).plan, "visitor");

  await follow(page, "Reword messages");
  await follow(page, "Español");
  await hydrated(page);
  await fill(page, { "Too fast": "Calma: espera {wait}." });
  await page.getByText("Calma: espera 6 segundos.").waitFor();
  await submit(page, "Save messages");
  assert.deepEqual(await rig.admin("GET", "messages"), { es: { "too-fast": "Calma: espera { $wait }." } });
  assert.deepEqual(page.problems, []);
});
