// Takes the README's screenshots from the demo: node screenshots.js

import { launchBrowser, newPage } from "./support/browser.js";
import { startSpendgate } from "./support/server.js";

/** @type {Record<string, string>} */
const PAGES = { overview: "", plan: "/plan?id=pro" };

const [demo, browser] = await Promise.all([startSpendgate("demo"), launchBrowser()]);
const page = await newPage(browser, { viewport: { width: 1400, height: 960 } });
await page.goto(demo.link);
// Long enough for the live traffic to begin.
await page.waitForTimeout(4000);
for (const [name, path] of Object.entries(PAGES)) {
  await page.goto(`${demo.url}/admin${path}`, { waitUntil: "networkidle" });
  await page.screenshot({ path: `../docs/images/${name}.png` });
}
await Promise.all([demo.stop(), browser.close()]);
