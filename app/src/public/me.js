// A fragment is sent to no server and is in no referrer. It is taken out of the address bar too.

const meter = document.querySelector("spendgate-meter");
const signedOut = /** @type {HTMLElement} */ (document.querySelector("#signed-out"));

function adoptToken() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linked) sessionStorage.setItem("token", linked);
  history.replaceState(null, "", location.pathname);
  const token = sessionStorage.getItem("token");
  meter?.setAttribute("token", token ?? "");
  signedOut.hidden = token !== null;
}

addEventListener("hashchange", adoptToken);
addEventListener("spendgate-error", () => (signedOut.hidden = false));
adoptToken();
