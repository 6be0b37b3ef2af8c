// Asks the master every second, and shows what it says.

import { showCluster } from "./cluster.js";
import { show } from "./dom.js";
import { showTraining } from "./training.js";
import { showLostContact, showVerdict } from "./verdict.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 4000;

const main = document.querySelector("main");
const form = document.getElementById("sign-in");
const view = { span: "recent", history: null, pointer: null };
let status = null;
let timer = null;
let latestTurn = 0;

class Refused extends Error {}

// A header is bytes, and the token may be any UTF-8.
function headers() {
  const token = sessionStorage.getItem("token");
  if (!token) return {};
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
}

async function ask(path) {
  let response, body;
  try {
    response = await fetch(path, { headers: headers(), signal: AbortSignal.timeout(PATIENCE_MS) });
    body = await response.json();
  } catch {
    throw new Error("the master does not answer");
  }
  if (response.status === 401) throw new Refused();
  if (!response.ok) throw new Error(`the master says that ${body.error}`);
  return body;
}

function askForToken() {
  const wasWrong = sessionStorage.getItem("token") !== null;
  sessionStorage.removeItem("token");
  show("refusal", wasWrong && "That is not this cluster's token.");
  show("verdict");
  show("source");
  document.title = "Gradwell";
  main.hidden = true;
  form.hidden = false;
  document.getElementById("token").focus();
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latestTurn;
  const [fresh, history] = await Promise.allSettled([ask("api/status"), ask(`api/history?span=${view.span}`)]);
  if (turn !== latestTurn) return;
  if (fresh.reason instanceof Refused) return askForToken();
  timer = setTimeout(refresh, INTERVAL_MS);
  form.hidden = true;
  main.classList.toggle("stale", !fresh.value);
  if (!fresh.value) return showLostContact(fresh.reason.message, status);
  status = fresh.value;
  view.history = history.value ?? view.history;
  main.hidden = false;
  showVerdict(status);
  showTraining(status, view);
  showCluster(status);
}

// A browser sends no fragment to any server.
function start() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) {
    sessionStorage.setItem("token", new URLSearchParams(`t=${token.replaceAll("+", "%2B")}`).get("t"));
    history.replaceState(null, "", location.pathname);
  }
  refresh();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", document.getElementById("token").value.trim());
  form.reset();
  refresh();
});

document.getElementById("spans").addEventListener("click", ({ target, currentTarget }) => {
  if (!target.value) return;
  view.span = target.value;
  for (const button of currentTarget.children) button.ariaPressed = button === target;
  refresh();
});

for (const type of ["pointermove", "pointerleave"]) {
  main.addEventListener(type, ({ target, clientX }) => {
    const plot = target.closest("[data-chart]");
    if (!plot && !view.pointer) return;
    const box = plot?.getBoundingClientRect();
    view.pointer = plot && { key: plot.dataset.chart, across: (clientX - box.left) / box.width };
    showTraining(status, view);
  });
}

addEventListener("hashchange", start);
start();
