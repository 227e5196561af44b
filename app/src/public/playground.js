// The demo's playground: real calls, as a made-up user on a small plan.

const form = /** @type {HTMLFormElement} */ (document.querySelector("#playground"));
const answers = /** @type {HTMLElement} */ (document.querySelector("#answers"));

/** @param {string} content */
async function ask(content) {
  const line = answers.appendChild(document.createElement("p"));
  const answer = await fetch("/v1/chat/completions", {
    method: "POST",
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}` },
    body: JSON.stringify({ model: "pretend-small", stream: true, messages: [{ role: "user", content }] }),
  });
  if (!answer.ok || !answer.body) {
    line.className = "refused";
    line.textContent = (await answer.json()).error.message;
    return;
  }
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let read, unfinished = ""; !(read = await reader.read()).done; ) {
    const events = (unfinished + read.value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events.filter((each) => each.startsWith("data: {"))) {
      line.append(JSON.parse(event.slice("data: ".length)).choices?.[0]?.delta.content ?? "");
    }
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { calls = 1, length = 0 } = event.submitter?.dataset ?? {};
  const prompt = String(new FormData(form).get("prompt")).padEnd(Number(length), " and more");
  answers.replaceChildren();
  for (let call = 0; call < Number(calls); call++) ask(prompt);
});

if (!sessionStorage.getItem("token")) location.replace("/me/new");
