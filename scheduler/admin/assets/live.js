// Keeps a page current by fetching it again and changing only what differs, so that the reader
// keeps their place. Every page also works without this script.

const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const live = document.querySelector("#live");

const address = new URL(location.href);
address.searchParams.delete("did");
address.searchParams.delete("n");
history.replaceState(null, "", address);

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

// A list whose rows come and go stands still while it is being read or aimed at.
function isHeld(list) {
  return list.hasAttribute("data-moving") && (
    isSelected(list) || list.querySelector(":focus-visible, a:hover, button:hover") || list.getBoundingClientRect().top < 0);
}

// morph makes a node like its fresh copy. After the reader's own action, nothing is held back.
function morph(node, fresh, acted) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (acted || !isSelected(node)) node.data = fresh.data;
    return;
  }
  if (node.matches("select:focus")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }

  // Children pair up by id, or else in order among their kind.
  const kindOf = (child) => child.nodeName + "#" + (child.id ?? "");
  const unpaired = Map.groupBy(node.childNodes, kindOf);
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(kindOf(child))?.shift(), child]);
  const held = !acted && isHeld(node);
  if (!held) [...unpaired.values()].flat().forEach((child) => child.remove());

  // Text is placed around the elements, because an element that is moved loses focus and selection.
  let previous = null;
  for (const [old, child] of pairs) {
    if (old) morph(old, child, acted);
    if (held) continue;
    const wanted = old ?? child;
    const next = previous ? previous.nextSibling : node.firstChild;
    if (wanted !== next && !(old?.nodeType === Node.ELEMENT_NODE && follows(old, previous))) node.insertBefore(wanted, next);
    previous = wanted;
  }
}

function follows(node, previous) {
  return !previous || previous.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
}

async function load(url, options) {
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401) location.reload();
  return { response, page };
}

let noticeTimer;
function say(text, failed) {
  notice.textContent = text;
  notice.className = failed ? "failed" : "";
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), failed ? 15000 : 5000);
}
say(notice.textContent);

let timer;
let turn = 0; // an answer that belongs to an earlier turn is stale
let stopped = false;

function show(label, tone) {
  live.textContent = label;
  live.className = "plain key " + tone;
  live.hidden = false;
}

function schedule(delay) {
  turn++;
  clearTimeout(timer);
  if (!stopped && !document.hidden) timer = setTimeout(refresh, delay);
}

async function refresh() {
  const mine = turn;
  const began = performance.now();
  const answer = await load(address, { signal: AbortSignal.timeout(30000) }).catch(() => null);
  if (mine !== turn) return;
  const took = performance.now() - began;
  const fresh = answer?.page.querySelector("main#main");
  if (fresh && answer.response.status < 500) {
    morph(main, fresh, false);
    show("Live", "good");
  } else {
    show("Offline", "bad");
  }
  // A page that is costly to make is asked for less often, so that watching a queue does not slow it.
  schedule(Math.min(Math.max(2000, 40 * took), 15000));
}

live.addEventListener("click", () => {
  stopped = !stopped;
  show(stopped ? "Frozen" : "Live", stopped ? "quiet" : "good");
  schedule(0);
});
document.addEventListener("visibilitychange", () => schedule(0));

let submitting = false;
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.hasAttribute("data-quick")) return;
  event.preventDefault();
  if (submitting) return;
  submitting = true;
  try {
    const action = submitter?.hasAttribute("formaction") ? submitter.formAction : form.action;
    const { response, page } = await load(action, { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
    if (response.ok) {
      morph(main, page.querySelector("main#main"), true);
      form.reset();
      say(page.querySelector("#notice").textContent);
    } else {
      say(page.querySelector("#problem")?.textContent ?? `The server answered ${response.status}.`, true);
    }
  } catch {
    say("No answer came, so this may or may not have been done.", true);
  }
  submitting = false;
  schedule(500);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, select")) {
    event.preventDefault();
    document.querySelector("#find").focus();
  }
});

show("Live", "good");
schedule(2000);
