import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";

import { Webhook } from "standardwebhooks";

import { createOperator, fill, follow, hydrated, launchBrowser, newPage, submit } from "../support/browser.js";
import { startSpendgate } from "../support/server.js";

const folder = mkdtempSync(join(tmpdir(), "spendgate-tls-"));
const [certificate, key] = [join(folder, "certificate.pem"), join(folder, "key.pem")];
let spendgate, browser, page;

before(async () => {
  const subject = ["-subj", "/CN=mail", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, ...subject], { stdio: "ignore" });
  [spendgate, browser] = await Promise.all([startSpendgate("serve", { SSL_CERT_FILE: certificate }), launchBrowser()]);
  page = await newPage(browser);
  await createOperator(page, spendgate.link);
});

after(async () => {
  await Promise.all([spendgate.stop(), browser.close()]);
  rmSync(folder, { recursive: true });
  assert.deepEqual(page.problems, []);
});

async function addChannel(values) {
  await follow(page, "Alerts");
  await follow(page, "Add channel");
  await fill(page, values);
  await submit(page, "Save channel");
}

test("mail reaches a real SMTP server over TLS, and a wrong password is named", async (t) => {
  const smtp = spawn(".venv/bin/python", ["-B", "support/smtp_server.py", certificate, key]);
  t.after(() => smtp.kill());
  const lines = createInterface({ input: smtp.stdout })[Symbol.asyncIterator]();
  const URL = `smtp://me%40example.com@127.0.0.1:${(await lines.next()).value}`;
  await addChannel({ Name: "mail", Kind: "E-mail", URL, "Signing secret or SMTP password": "wrong", From: "alerts@example.com", To: "a@example.com, b@example.com" });
  await hydrated(page);
  await page.getByRole("button", { name: "Send a test" }).click();
  await page.getByText("refused the user name or password").waitFor();

  await spendgate.admin("PATCH", "alert-channels/mail", { secret: "the password" });
  await spendgate.admin("PUT", "switch", { state: "paused", reason: "Café\r\nBcc: c@example.com" });
  const mail = JSON.parse((await lines.next()).value);
  assert.deepEqual([mail.to, mail.headers.Subject, mail.headers.Bcc], [["a@example.com", "b@example.com"], "Spendgate: The kill switch was changed", undefined]);
  assert.match(mail.text, new RegExp(`paused all AI.*Café.*${spendgate.url}/admin`, "s"));
  await spendgate.admin("DELETE", "alert-channels/mail");
});

test("a webhook verifies with the official library, and one that keeps failing is shown and can be retried", async (t) => {
  let status = 200;
  const received = [];
  const receiver = createServer(async (request, response) => {
    received.push([await text(request), request.headers]);
    response.writeHead(status).end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  t.after(() => receiver.close().closeAllConnections());
  await addChannel({ Name: "hook", Kind: "Webhook", URL: `http://127.0.0.1:${receiver.address().port}` });
  const webhook = new Webhook(await page.locator("#secret").textContent());
  await submit(page, "Send a test");
  assert.equal(webhook.verify(...received[0]).type, "channel.test");

  status = 500;
  await spendgate.admin("PUT", "switch", { state: "open" });
  await follow(page, "Overview");
  await page.getByText("Alerts are not reaching hook.").waitFor();
  status = 200;
  await follow(page, "Alerts");
  const delivered = once(receiver, "request");
  await submit(page, "Retry now");
  await delivered;
  await follow(page, "Overview");
  await page.getByText("Sent to hook").waitFor();
  assert.equal(webhook.verify(...received.at(-1)).data.state, "open");
});
