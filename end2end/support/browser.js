import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
export const PHONE = { width: 380, height: 760 };
export const DESKTOP = { width: 1400, height: 860 };
export const OPERATOR = { email: "operator@example.com", password: "a long enough password" };

export function launchBrowser() {
  const onPath = (process.env.PATH ?? "").split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM_PATH ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("Install Chromium, or name a Chromium or Chrome binary in CHROMIUM_PATH.");
  return chromium.launch({ executablePath, args: ["--disable-quic"] });
}

/** A page in a fresh profile. `page.problems` collects console errors, which include policy violations. */
export async function newPage(browser, options = {}) {
  const page = await (await browser.newContext({ viewport: DESKTOP, ...options })).newPage();
  page.setDefaultTimeout(15_000);
  page.problems = [];
  page.on("console", (message) => message.type() === "error" && page.problems.push(message.text()));
  page.on("pageerror", (error) => page.problems.push(String(error)));
  return page;
}

/** Waits until the page's forms are handled by their islands. */
export async function hydrated(page) {
  await page.waitForFunction(() => "__hydrateIsland" in window && performance.getEntriesByType("resource").some((entry) => entry.name.endsWith(".wasm")));
  await page.waitForLoadState("networkidle");
}

/** Fills fields by their labels. */
export async function fill(scope, values) {
  for (const [label, value] of Object.entries(values)) {
    const select = scope.getByRole("combobox", { name: label, exact: true }).and(scope.locator("select"));
    await ((await select.count()) ? select.selectOption({ label: value }) : scope.getByLabel(label, { exact: true }).fill(value));
  }
}

/** Presses a button that leads to another page, and waits for that page. */
export async function submit(page, name, scope = page) {
  await Promise.all([page.waitForEvent("load"), scope.getByRole("button", { name, exact: true }).click()]);
}

export async function follow(page, name) {
  await Promise.all([page.waitForEvent("load"), page.getByRole("link", { name, exact: true }).first().click()]);
}

export async function createOperator(page, link) {
  await page.goto(link);
  await fill(page, { "E-mail address": OPERATOR.email, Password: OPERATOR.password });
  await submit(page, "Create operator");
}

export async function flipSwitch(page, name, reason = "") {
  await page.getByRole("group", { name: "Kill switch" }).getByRole("button", { name }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Reason").fill(reason);
  await submit(page, name, dialog);
}
