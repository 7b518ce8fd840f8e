// Renders the server's state. The server decides every verdict. The page decides only whether the
// image is stale, because the stalled component may be the connection to the server.

import { drawPreview, getClickPosition } from "./preview.js";

const STALE_AFTER_MS = 1000;
const POLL_INTERVAL_MS = 100;
const ERROR_POLL_INTERVAL_MS = 500;
// On a high-latency connection, requests overlap so that the image stays younger than STALE_AFTER_MS.
const OVERLAP_POLL_INTERVAL_MS = 200;
const MAX_PENDING_REQUESTS = 4; // browsers allow 6 connections; button presses need the others
const REQUEST_TIMEOUT_MS = 8000; // longer than the server's timeout for the service, so that its error arrives
const ERROR_DISPLAY_MS = 12000; // long enough to read; after that, the error may be out of date
const VERDICT_LABELS = { ok: "✓ Passed", warn: "! Warning", fail: "✕ Failed", todo: "To do", skip: "Not needed" };
const VERDICTS_BY_SEVERITY = ["fail", "todo", "warn", "ok", "skip"];
const NO_RESPONSE_MESSAGE = "No answer. Check the SSH connection, and that drowsyd aim is still running.";

const getElement = (id) => document.getElementById(id);
const queryAll = (selector) => document.querySelectorAll(selector);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
const formatName = (name) => String(name).replaceAll("_", " ");
// Text that starts with a configuration key, a path or a command is not capitalized.
const capitalize = (text) => text.replace(/^(?!sudo )[a-z](?=[a-z]*(?:[ ,:]|$))/, (letter) => letter.toUpperCase());

let selectedCheck = "picture";
let state = {}; // the server's latest response
let lastResponseTime = Date.now();
let imageCaptureTime = null;
let lastRequestTime = -Infinity;
let requestCount = 0;
let pendingRequestCount = 0;
let appliedRequestIndex = 0;
let errorTimer;

async function sendRequest(method, path) {
  const headers = { "X-Key": location.hash.slice(1) };
  let response, text;
  try {
    // With "no-store", the browser does not serialize concurrent requests for the same URL.
    response = await fetch(path, { method, headers, cache: "no-store", signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new Error(NO_RESPONSE_MESSAGE);
  }
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}

/** Skips unchanged text, because a screen reader would announce it again. */
function setText(element, text, className = "") {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

function createResultItem({ result, detail, fix }) {
  const item = createElement("li", { className: result, textContent: capitalize(detail) });
  if (fix) item.append(createElement("span", { textContent: capitalize(fix) }));
  return item;
}

/** Skips an unchanged list, to preserve the user's text selection. */
function renderResults(list, results) {
  const json = JSON.stringify(results);
  if (list.renderedJson !== json) list.replaceChildren(...results.map(createResultItem));
  list.renderedJson = json;
}

function createSignalRow([name, value]) {
  const [min, max] = state.signal_ranges[name];
  const isAngle = name.endsWith("_deg");
  const row = createElement("label");
  row.append(
    createElement("span", { textContent: capitalize(formatName(name.replace(/_deg$/, ""))) }),
    createElement("meter", { min, max, value }),
    createElement("span", { textContent: isAngle ? `${Math.round(value)}°` : value.toFixed(2) }),
  );
  return row;
}

function describeDeviceState({ status, ongoing }) {
  const events = ongoing.map(({ name, details }) => {
    const qualifier = details.direction ?? details.reason ?? details.part;
    return qualifier ? `${formatName(name)} (${formatName(qualifier)})` : formatName(name);
  });
  const reason = status.blind_reason && !events.length ? [formatName(status.blind_reason)] : [];
  return capitalize([status.state, ...events, ...reason].join(" · "));
}

function getDeviceVerdict({ status, ongoing }) {
  if (status.state === "alarm" || Object.keys(status.faults).length) return "fail";
  return status.state === "watching" && !status.blind_reason && !ongoing.length ? "ok" : "warn";
}

function renderServiceState(isResponding) {
  const element = getElement("service");
  if (!isResponding) setText(element, "No answer from the device", "fail");
  else if (!state.service) setText(element, "Service not running", "warn");
  else if (state.problem) setText(element, "Service not answering", "fail");
  else setText(element, "Service running", "ok");
}

function renderStaleOverlay(isStale, ageMs, isResponding) {
  document.body.classList.toggle("stale", isStale);
  getElement("stale").hidden = !isStale;
  setText(getElement("age"), ageMs === Infinity ? "No picture" : `Not live: ${Math.floor(ageMs / 1000)} s old`);
  const reason = isResponding ? state.status?.faults.camera : "Waiting for the device to answer.";
  setText(getElement("problem"), capitalize(state.problem ?? reason ?? "Waiting for a new picture."));
}

/** While hidden, the section keeps its height, so that the scroll position does not change. */
function setDetailsVisible(isVisible) {
  const details = getElement("details");
  details.style.minHeight = isVisible ? "" : `${details.offsetHeight}px`;
  details.style.visibility = isVisible ? "" : "hidden";
}

function renderPage() {
  const isResponding = "service" in state && Date.now() - lastResponseTime <= STALE_AFTER_MS;
  const ageMs = imageCaptureTime === null ? Infinity : Date.now() - imageCaptureTime;
  const isStale = ageMs > STALE_AFTER_MS;
  // A state without an image is valid: it reports the camera fault. A state with a stale image is not.
  const isCurrent = isResponding && !state.problem && !(isStale && state.picture);
  const currentState = isCurrent ? state : {};
  renderStaleOverlay(isStale, ageMs, isResponding);
  renderServiceState(isResponding);
  if (isCurrent) setText(getElement("state"), describeDeviceState(state), getDeviceVerdict(state));
  else setText(getElement("state"), "State unknown");

  for (const tab of queryAll("[data-check]")) {
    const verdict = currentState.verdicts?.[tab.dataset.check];
    setText(tab.lastChild, VERDICT_LABELS[verdict] ?? "Unknown", verdict);
    tab.ariaCurrent = tab.dataset.check === selectedCheck ? "step" : null;
  }
  for (const panel of queryAll("[data-panel]")) panel.hidden = panel.dataset.panel !== selectedCheck;
  getElement("overlay").classList.toggle("selectable", selectedCheck === "seat");
  getElement("keep-seat").disabled = !currentState.picture?.head;
  getElement("clear-seat").disabled = !currentState.is_seat_selected;
  getElement("play").disabled = !isCurrent;
  getElement("audible").disabled = getElement("inaudible").disabled = !currentState.is_sound_played;
  getElement("test-eyes").disabled = !currentState.finds_faces || currentState.is_eye_check_running;

  setDetailsVisible(isCurrent);
  const getRank = ({ result }) => VERDICTS_BY_SEVERITY.indexOf(result);
  const results = [...(currentState.checks?.[selectedCheck] ?? [])].sort((a, b) => getRank(a) - getRank(b));
  renderResults(getElement("results"), results);
  renderResults(getElement("notices"), isCurrent ? [state.summary, ...state.notices] : []);
  const signals = Object.entries(currentState.picture?.signals ?? {});
  getElement("signals").replaceChildren(...signals.map(createSignalRow));
  getElement("signals").previousElementSibling.hidden = !signals.length;
}

async function fetchState() {
  const requestIndex = ++requestCount;
  const requestTime = (lastRequestTime = Date.now());
  pendingRequestCount++;
  const response = await sendRequest("GET", "view").catch((error) => ({ problem: error.message }));
  pendingRequestCount--;
  if (requestIndex < appliedRequestIndex) return; // a newer response has already arrived
  appliedRequestIndex = requestIndex;
  if (response.picture) {
    await drawPreview(response);
    // Measuring from the request time includes the network latency in the age.
    imageCaptureTime = requestTime - 1000 * response.picture.age_s;
  }
  [state, lastResponseTime] = [response, Date.now()];
  renderPage();
}

function pollState() {
  let intervalMs = pendingRequestCount ? OVERLAP_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  if (state.problem) intervalMs = ERROR_POLL_INTERVAL_MS;
  // The absolute value keeps polling alive if the clock is set back.
  const isDue = Math.abs(Date.now() - lastRequestTime) >= intervalMs;
  if (isDue && pendingRequestCount < MAX_PENDING_REQUESTS) fetchState();
}

function showError(message) {
  Object.assign(getElement("error"), { textContent: capitalize(message), hidden: !message });
  clearTimeout(errorTimer);
  if (message) errorTimer = setTimeout(showError, ERROR_DISPLAY_MS, "");
}

function postAction(path) {
  showError("");
  sendRequest("POST", path).catch((error) => showError(error.message));
}

function selectSeat(position) {
  if (selectedCheck !== "seat") return;
  if (!getElement("stale").hidden) showError("The picture is not live, so the seat was not saved. Tap again when it is live.");
  else if (position) postAction(`seat?${new URLSearchParams(position)}`);
}

function selectCheck(name) {
  selectedCheck = name;
  showError("");
  renderPage();
}

for (const button of queryAll("[data-check], [data-next]")) {
  button.addEventListener("click", () => selectCheck(button.dataset.check ?? button.dataset.next));
}
for (const button of queryAll("[data-post]")) button.addEventListener("click", () => postAction(button.dataset.post));
getElement("frame").addEventListener("click", (event) => selectSeat(getClickPosition(event)));
getElement("keep-seat").addEventListener("click", () => {
  const { head, width, height } = state.picture;
  selectSeat({ x: head.box.x / width, y: head.box.y / height });
});
setInterval(renderPage, 2 * POLL_INTERVAL_MS); // the image ages even if no response arrives
setInterval(pollState, POLL_INTERVAL_MS / 4);
pollState();
