// <spendgate-meter>: what a user has left. Its words come from the server, in the user's language.
(() => {
  const HOME = /** @type {HTMLScriptElement | null} */ (document.currentScript)?.src.replace(/\/spendgate\/v1\/meter\.js.*/, "") ?? "";
  const LOW_SHARE = 0.2;
  const AFTER_A_CALL_MS = 250;
  const WHILE_UNAVAILABLE_MS = 30_000;
  const DAY_MS = 86_400_000;

  /** @typedef {{text: string, limit: number, remaining: number, resets_at: string}} Bar */
  /** @typedef {{text: string, notice?: string, upgrade: {url: string | null} | null, meter: {language: string, bars: Bar[], resets: string, upgrade: string | null}}} Usage */

  // Unlike a <style>, this passes any content security policy.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    :host { display: block; min-width: 12em; --fill: var(--spendgate-accent, #3b5bdb); --track: var(--spendgate-track, #8883) }
    :host([hidden]) { display: none }
    p { margin: 0 }
    [part=quota] + [part=quota], [part=notice] { margin-top: .8em }
    [part=text] { font-weight: 600 }
    [part=bar] { height: var(--spendgate-height, .5em); margin: .4em 0; overflow: hidden; border-radius: var(--spendgate-radius, 1em); background: var(--track) }
    [part=fill] { height: 100%; border-radius: inherit; background: var(--fill); forced-color-adjust: none }
    .low { --fill: var(--spendgate-low, #e8590c) }
    [part=reset] { font-size: .875em; opacity: .8 }
    [part=notice] { padding: .6em .8em; border-radius: .4em; background: var(--track) }
    [part=upgrade] { display: inline-block; margin-top: .6em; color: var(--spendgate-link, inherit); font-weight: 600 }`);

  /** @param {string} tag @param {string} part @param {(Node | string)[]} children @param {Record<string, string>} attributes */
  function element(tag, part, children, attributes = {}) {
    const made = document.createElement(tag);
    Object.entries({ part, ...attributes }).forEach(([name, value]) => made.setAttribute(name, value));
    made.append(...children);
    return made;
  }

  /** @param {Bar} bar */
  const share = (bar) => (bar.limit ? bar.remaining / bar.limit : 0);

  /** @param {Bar} bar @param {Usage["meter"]} meter */
  function quota(bar, { language, resets }) {
    const fill = element("div", "fill", []);
    fill.style.width = `${share(bar) * 100}%`;
    const range = { role: "meter", "aria-label": bar.text, "aria-valuemin": "0", "aria-valuemax": `${bar.limit}`, "aria-valuenow": `${bar.remaining}` };
    const at = new Date(bar.resets_at);
    const locale = navigator.languages.find((each) => each.startsWith(language)) ?? language;
    const time = at.toLocaleString(locale, at.getTime() - Date.now() > DAY_MS ? { month: "long", day: "numeric" } : { weekday: "long", hour: "numeric", minute: "2-digit" });
    const parts = [element("p", "text", [bar.text]), element("div", "bar", [fill], range), element("p", "reset", [resets.replaceAll("{time}", time)])];
    return element("div", "quota", parts, { class: share(bar) <= LOW_SHARE ? "low" : "" });
  }

  class Meter extends HTMLElement {
    static observedAttributes = ["token", "lang", "url", "all", "feature"];
    /** @type {string | (() => string | null | undefined | Promise<string | null | undefined>) | undefined} */
    #token;
    #body = element("div", "meter", [], { "aria-live": "polite" });
    #shown = "";
    #turn = 0;
    #timer = 0;
    #calls = new PerformanceObserver((list) => list.getEntries().some((entry) => this.#isCall(entry.name)) && this.#later(AFTER_A_CALL_MS));
    #wake = () => document.hidden || this.#later(0);

    constructor() {
      super();
      const root = this.attachShadow({ mode: "open" });
      root.adoptedStyleSheets = [sheet];
      root.append(this.#body);
      // A page may have set the property before this script loaded.
      this.#token = Object.getOwnPropertyDescriptor(this, "token")?.value;
      Reflect.deleteProperty(this, "token");
    }

    get token() {
      return this.#token;
    }

    set token(token) {
      this.#token = token;
      this.#later(0);
    }

    connectedCallback() {
      this.#calls.observe({ type: "resource" });
      document.addEventListener("visibilitychange", this.#wake);
      this.#later(0);
    }

    disconnectedCallback() {
      this.#calls.disconnect();
      document.removeEventListener("visibilitychange", this.#wake);
      clearTimeout(this.#timer);
    }

    attributeChangedCallback() {
      this.#later(0);
    }

    async refresh() {
      const turn = ++this.#turn;
      const answer = await this.#ask().catch(() => undefined);
      if (turn !== this.#turn) return;
      // After a passing failure, the last figures are better than none.
      if (answer === undefined) return this.#later(WHILE_UNAVAILABLE_MS);
      this.#draw(answer);
      if (!answer) return;
      const resets = answer.meter.bars.map((bar) => Date.parse(bar.resets_at) - Date.now());
      this.#later(Math.max(5000, Math.min(answer.notice ? WHILE_UNAVAILABLE_MS : DAY_MS, ...resets)));
      this.dispatchEvent(new CustomEvent("spendgate-usage", { detail: answer, bubbles: true }));
    }

    /** @returns {Promise<Usage | null>} `null` for someone who is signed out. */
    async #ask() {
      const token = (typeof this.#token === "function" ? await this.#token() : this.#token) ?? this.getAttribute("token");
      if (!token) return null;
      const language = this.closest("[lang]")?.getAttribute("lang");
      const headers = { authorization: `Bearer ${token}`, ...(language && { "accept-language": language }) };
      const feature = this.getAttribute("feature");
      const answer = await fetch(`${this.#home}/spendgate/v1/usage${feature ? `?feature=${encodeURIComponent(feature)}` : ""}`, { headers });
      if (answer.ok) return answer.json();
      if (answer.status !== 401) throw new Error(answer.statusText);
      this.dispatchEvent(new CustomEvent("spendgate-error", { detail: (await answer.json()).error, bubbles: true }));
      return null;
    }

    /** @param {Usage | null} usage */
    #draw(usage) {
      // A screen reader announces every redrawing.
      const state = JSON.stringify([usage, this.hasAttribute("all")]);
      if (state === this.#shown) return;
      this.#shown = state;
      if (!usage) return this.#body.replaceChildren();
      const { text, notice, upgrade, meter } = usage;
      const bars = meter.bars.slice(0, this.hasAttribute("all") ? undefined : 1);
      const parts = bars.length ? bars.map((bar) => quota(bar, meter)) : [element("p", "text", [text])];
      if (notice) parts.push(element("p", "notice", [notice]));
      if (upgrade?.url && meter.upgrade && bars.some((bar) => share(bar) <= LOW_SHARE)) {
        parts.push(element("a", "upgrade", [meter.upgrade], { href: upgrade.url }));
      }
      this.#body.lang = meter.language;
      this.#body.replaceChildren(...parts);
    }

    get #home() {
      return (this.getAttribute("url") ?? HOME).replace(/\/+$/, "");
    }

    /** @param {string} url */
    #isCall(url) {
      const watched = [`${this.#home}/v1`, ...(this.getAttribute("watch") ?? "/api/").split(/[\s,]+/)];
      return !url.includes("/spendgate/v1/") && watched.some((start) => start && url.startsWith(new URL(start, location.href).href));
    }

    /** @param {number} delay */
    #later(delay) {
      clearTimeout(this.#timer);
      if (this.isConnected) this.#timer = window.setTimeout(() => this.refresh(), delay);
    }
  }

  if (!customElements.get("spendgate-meter")) customElements.define("spendgate-meter", Meter);
})();
