"use strict";

const POLL_INTERVAL_MS = 700; // an alarm must appear on the board within 2 s
const REQUEST_TIMEOUT_MS = 5000;
const MAX_PRESS_MS = 1000;

const board = document.getElementById("board");
const baseTitle = document.title;
let pressTime = -Infinity;

async function sendRequest(url, options = {}) {
  const response = await fetch(url, {
    ...options,
    headers: { "X-Requested-With": "fetch", "X-CSRFToken": getCsrfToken() },
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (response.status === 401) location.reload(); // the session has expired
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

function replaceTable(html) {
  const focused = board.querySelector(":focus");
  const attribute = focused?.hasAttribute("href") ? "href" : "formaction";
  const value = focused?.getAttribute(attribute);
  board.innerHTML = html;
  if (value) board.querySelector(`[${attribute}="${CSS.escape(value)}"]`)?.focus({ preventScroll: true });
}

// Reloads the table. After a failed request, shows a warning, so that stale data is not trusted.
async function pollBoard() {
  const warning = document.getElementById("stale");
  let currentHtml = null;
  for (;;) {
    const { alarmCount, time } = board.querySelector("[data-alarm-count]").dataset;
    document.title = Number(alarmCount) ? `${alarmCount} in alarm - ${baseTitle}` : baseTitle;
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    try {
      const html = await (await sendRequest(board.dataset.source + location.search)).text();
      // The browser drops a click if its target is replaced between the press and the release.
      const isPressed = performance.now() - pressTime < MAX_PRESS_MS;
      if (html !== currentHtml && !isPressed) replaceTable((currentHtml = html));
      warning.hidden = true;
    } catch {
      warning.textContent = `The depot does not answer. This page shows the state at ${time}.`;
      warning.hidden = false;
    }
    board.classList.toggle("stale", !warning.hidden);
  }
}

async function acknowledgeAlarms(event) {
  event.preventDefault();
  const button = event.submitter;
  const warning = document.getElementById("unacknowledged");
  button.disabled = warning.hidden = true;
  try {
    await sendRequest(button.formAction, { method: "POST", body: new URLSearchParams({ stages: button.value }) });
  } catch {
    warning.textContent = `The depot did not confirm "${button.ariaLabel}". Try again.`;
    button.disabled = warning.hidden = false;
  }
}

board.addEventListener("pointerdown", () => (pressTime = performance.now()));
board.addEventListener("click", () => (pressTime = -Infinity));
document.getElementById("acknowledge").addEventListener("submit", acknowledgeAlarms);
pollBoard();
