// Every page works without this. It adds the copy buttons, and keeps the queue live.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.nextElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// No card is ever replaced, removed or resized, and new ones go last. So no button moves under a
// pointer, and no comment is lost.
const queue = document.getElementById("queue");
const live = document.getElementById("live");
const title = document.title;
const parse = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

function stamp(card, words, state) {
  card.dataset.state = state;
  card.querySelector(".stamp").textContent = words;
  for (const button of card.querySelectorAll("button")) button.disabled = state !== "failed";
}

function say(words, state) {
  if (live.textContent !== words) live.textContent = words;
  live.dataset.state = state;
}

const undecided = () =>
  [...queue.children].filter((card) => [undefined, "failed"].includes(card.dataset.state));

function merge(fresh) {
  const waiting = fresh.dataset.waiting.split(" ");
  for (const card of undecided()) {
    if (!waiting.includes(card.dataset.ticket)) stamp(card, "No longer waiting", "gone");
  }
  for (const card of [...fresh.children].filter(({ id }) => !document.getElementById(id))) {
    // A click that was already on its way must not land on a call that nobody has read.
    card.inert = true;
    setTimeout(() => (card.inert = false), 700);
    queue.append(card);
  }
  const total = Number(fresh.dataset.total);
  say(`${total} waiting`, "on");
  document.title = total ? `(${total}) ${title}` : title;
}

async function refresh() {
  try {
    const known = new URLSearchParams(undecided().map((card) => ["has", card.dataset.ticket]));
    const signal = AbortSignal.timeout(10000);
    const response = await fetch(`${queue.dataset.source}?${known}`, { signal });
    if (response.status === 403) return say("Signed out. Reload.", "off");
    merge(parse(await response.text()).getElementById("queue"));
  } catch {
    say("Reconnecting…", "off");
  }
  setTimeout(refresh, 2000);
}

async function decide(event) {
  event.preventDefault();
  const form = event.target, card = form.closest("article");
  const body = new URLSearchParams(new FormData(form, event.submitter));
  card.focus({ preventScroll: true });
  stamp(card, "Sending…", "sending");
  try {
    const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    if (response.type !== "opaqueredirect") {
      const why = parse(await response.text()).querySelector("main p:last-child:not(.soft)");
      stamp(card, why.textContent, response.status === 409 ? "gone" : "failed");
    } else if (body.get("decision") === "approve") stamp(card, "Approved", "approved");
    else stamp(card, "Denied", "denied");
  } catch {
    stamp(card, "The gateway did not answer. Try again.", "failed");
  }
}

if (queue) {
  queue.addEventListener("submit", decide);
  refresh();
}
