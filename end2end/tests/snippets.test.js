// Runs the snippets as the dashboard shows them.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { cp, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";

import { createOperator, follow, launchBrowser, newPage } from "../support/browser.js";
import { ANSWER } from "../support/provider.js";
import { serve, startRig } from "../support/rig.js";

const HERE = fileURLToPath(new URL("..", import.meta.url));
const SPENT = /^Has usado 1 de 1 solicitud hoy/;
let rig, browser, page, folder;

before(async () => {
  [rig, browser, folder] = await Promise.all([startRig(), launchBrowser(), mkdtemp(join(HERE, "scratch-"))]);
  await cp(join(HERE, "../app/src/snippets"), folder, { recursive: true, filter: (path) => /snippets$|auth\./.test(path) });
  await rig.admin("PATCH", "plans/free", { limits: { requests_per_day: 1 } });
  await rig.admin("PATCH", "settings", { refusal_status: 402 });
  process.env.SPENDGATE_SERVICE_KEY = rig.key;
  page = await newPage(browser);
  await createOperator(page, rig.link);
  await follow(page, "Connect your app");
});
after(() => Promise.all([rig.stop(), browser.close(), rm(folder, { recursive: true })]));

async function save(tab, file) {
  await follow(page, tab);
  await writeFile(join(folder, file), await page.locator("#snippet-sdk").textContent());
}

/** Starts a server, and returns the address that it logs. */
async function start(t, program, args, env = {}) {
  const child = spawn(join(HERE, program), args, { cwd: folder, env: { ...process.env, NO_COLOR: "1", ...env }, detached: true });
  t.after(() => process.kill(-child.pid, "SIGKILL"));
  let log = "";
  for await (const line of createInterface({ input: child.stderr })) {
    const url = line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0];
    if (url) return url;
    log += `${line}\n`;
  }
  throw new Error(log);
}

const ask = (url, headers) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json", "accept-language": "es", ...headers }, body: '{"prompt": "Hola"}' });

test("Next.js: the chat behind useChat gets the answer, then the refusal's message", async (t) => {
  t.mock.method(console, "error", () => {});
  await save("Next.js", "route.mjs");
  const { POST } = await import(pathToFileURL(join(folder, "route.mjs")));
  const headers = { cookie: "user=nina", "accept-language": "es" };
  const chat = new Chat({ transport: new DefaultChatTransport({ api: "http://app.test/api/chat", headers, fetch: (url, init) => POST(new Request(url, init)) }) });
  await chat.sendMessage({ text: "Hola" });
  assert.equal(chat.lastMessage.parts.find((part) => part.type === "text").text, ANSWER);
  await chat.sendMessage({ text: "Otra" });
  assert.match(chat.error.message, SPENT);
  assert.equal((await rig.admin("GET", "users/nina")).today.refused, 1);
});

test("a Supabase Edge Function, in Deno", async (t) => {
  const users = { "Bearer signed-in": { id: "sam" }, "Bearer anonymous": { id: "anon", is_anonymous: true } };
  const auth = await serve((request, response) => {
    const user = users[request.headers.authorization];
    response.writeHead(user ? 200 : 403, { "content-type": "application/json" }).end(JSON.stringify(user ?? {}));
  });
  t.after(auth.stop);
  await save("Supabase", "index.ts");
  const env = { SUPABASE_URL: auth.url, SUPABASE_ANON_KEY: "anon", DENO_SERVE_ADDRESS: "tcp:127.0.0.1:0", DENO_NO_UPDATE_CHECK: "1" };
  const url = await start(t, "node_modules/.bin/deno", ["run", "--check", "--no-lock", "--allow-env", "--allow-net=127.0.0.1", "index.ts"], env);
  for (const token of ["anonymous", "wrong"]) assert.equal((await ask(url, { authorization: `Bearer ${token}` })).status, 401);
  assert.equal((await (await ask(url, { authorization: "Bearer signed-in" })).json()).choices[0].message.content, ANSWER);
  assert.match((await (await ask(url, { authorization: "Bearer signed-in" })).json()).error.message, SPENT);
});

test("FastAPI", async (t) => {
  await save("FastAPI", "main.py");
  const url = await start(t, ".venv/bin/uvicorn", ["main:app", "--port", "0"]);
  assert.deepEqual(await (await ask(`${url}/ask`, { cookie: "user=fay" })).json(), { answer: ANSWER });
  assert.match((await (await ask(`${url}/ask`, { cookie: "user=fay" })).json()).detail, SPENT);
});

test("curl", async () => {
  await follow(page, "curl");
  const run = async (id) => JSON.parse((await promisify(execFile)("sh", ["-c", await page.locator(id).textContent()])).stdout);
  assert.equal((await run("#snippet-sdk")).choices[0].message.content, ANSWER);
  assert.equal((await run("#snippet-usage")).text, "0 of 1 left today");
  assert.match((await run("#snippet-session")).token, /^sgs_/);
});
