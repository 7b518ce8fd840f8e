"use strict";

// Saves the review without a reload, and keeps the rest of an episode's page up to date.
{
  const FIELDS = ["reason", "note", "coached"];
  const POLL_INTERVAL_MS = 2000;
  const REQUEST_TIMEOUT_MS = 15000;
  const form = document.getElementById("review"); // null for a viewer
  const serverHtml = new Map(
    Array.from(document.querySelectorAll("[data-live]"), (element) => [element, element.innerHTML]),
  );

  const parseReview = (page) => JSON.parse(page.getElementById("review")?.dataset.review ?? "null");
  let baseReview = parseReview(document); // the version that this reviewer's edits are based on
  let serverReview = baseReview; // the newest version that the server has sent
  let sentValues = baseReview; // the values of the latest save, which may be in progress
  let selectedReason = baseReview?.reason;
  let state = ""; // the data-state of the visible message
  let saveQueue = Promise.resolve();
  let saveCount = 0;
  let isLeaving = false;

  const isDifferent = (first, second) => FIELDS.some((name) => first[name] !== second[name]);
  const hasSaveFailed = () => ["failed", "expired", "conflict"].includes(state);
  const hasUnsentValues = () => hasSaveFailed() || isDifferent(getValues(), sentValues);

  function getValues() {
    const { note, coached } = form.elements;
    return { reason: selectedReason, note: note.value, coached: coached.checked };
  }

  function setValues(values) {
    const { note, coached } = form.elements;
    if (note.value !== values.note) note.value = values.note; // an assignment moves the caret
    coached.checked = values.coached;
    selectedReason = values.reason;
    for (const button of form.querySelectorAll("[aria-pressed]")) {
      button.setAttribute("aria-pressed", button.value === selectedReason);
    }
    document.getElementById("undo").hidden = !selectedReason;
  }

  function setState(newState) {
    state = newState;
    for (const message of form.querySelectorAll("[data-state]")) {
      message.hidden = message.dataset.state !== state;
    }
  }

  function sendRequest(url, options = {}) {
    const headers = { "X-Requested-With": "fetch", "X-CSRFToken": getCsrfToken() };
    return fetch(url, { ...options, headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  }

  // Replaces only the changed elements, so that the video continues to play.
  function applyPage(html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const [element, previousHtml] of serverHtml) {
      const newHtml = page.getElementById(element.id)?.innerHTML ?? previousHtml;
      if (newHtml === previousHtml) continue;
      serverHtml.set(element, newHtml);
      element.innerHTML = newHtml;
    }
    document.title = page.title;
    serverReview = parseReview(page);
  }

  // Makes serverReview the base. `isKept(name, value)` selects the fields that keep their local value.
  function rebaseValues(isKept) {
    const values = getValues();
    for (const name of FIELDS) if (!isKept(name, values[name])) values[name] = serverReview[name];
    baseReview = sentValues = serverReview;
    setValues(values);
  }

  async function sendValues() {
    const values = getValues();
    if (state === "conflict" || !(isDifferent(values, baseReview) || hasSaveFailed())) return;
    sentValues = values;
    saveCount += 1;
    if (!hasSaveFailed()) setState("saving");
    try {
      const body = new URLSearchParams({ ...values, version: baseReview.version });
      const response = await sendRequest(form.action, { method: "POST", body, keepalive: true });
      if (response.status === 401 || response.status === 403) return setState("expired");
      if (!response.ok && response.status !== 409) return setState("failed");
      applyPage(await response.text());
      if (!response.ok) return setState("conflict");
    } catch {
      return setState("failed");
    }
    // A field that was edited here during the request, and also by another reviewer, conflicts.
    const isEdited = (name) => getValues()[name] !== values[name];
    if (FIELDS.some((name) => isEdited(name) && serverReview[name] !== values[name])) {
      return setState("conflict");
    }
    rebaseValues(isEdited);
    setState("saved");
  }

  // Saves are sent one at a time, each with the values that the form has at that moment.
  function saveValues() {
    saveQueue = saveQueue.then(sendValues);
    return saveQueue;
  }

  async function handleSubmit(event) {
    event.preventDefault();
    if (isLeaving) return; // the key was meant for the next episode
    const { name, value } = event.submitter ?? {};
    if (name === "reason") setValues({ ...getValues(), reason: value });
    form.inert = isLeaving = name === "next";
    await saveValues();
    if (name !== "next") return;
    if (hasSaveFailed()) form.inert = isLeaving = false;
    else location.assign(form.dataset.nextUrl);
  }

  function resolveConflict(keepsMine) {
    rebaseValues(
      (name, value) =>
        value !== baseReview[name] && (keepsMine || serverReview[name] === baseReview[name]),
    );
    setState("");
    saveValues();
  }

  async function refreshPage() {
    if (state === "failed" || state === "expired") return saveValues();
    if (document.hidden || state === "saving") return;
    const initialSaveCount = saveCount;
    const response = await sendRequest(document.getElementById("episode").dataset.url);
    const html = await response.text();
    if (!response.ok || saveCount !== initialSaveCount) return; // a save has a newer page
    applyPage(html);
    if (form && state !== "conflict" && serverReview.version !== baseReview.version) {
      setState("outdated");
    }
  }

  function scheduleRefresh() {
    setTimeout(() => refreshPage().then(scheduleRefresh, scheduleRefresh), POLL_INTERVAL_MS);
  }

  // Unsaved values survive a login or a reload in the tab's session storage.
  function storeDraft() {
    const draft = JSON.stringify({ values: getValues(), baseReview });
    if (hasUnsentValues()) sessionStorage.setItem(form.dataset.draftKey, draft);
  }

  function restoreDraft() {
    const draft = JSON.parse(sessionStorage.getItem(form.dataset.draftKey));
    if (!draft) return;
    sessionStorage.removeItem(form.dataset.draftKey);
    baseReview = draft.baseReview;
    setValues(draft.values);
    saveValues();
  }

  if (form) {
    form.addEventListener("submit", handleSubmit);
    form.addEventListener("change", saveValues);
    form.addEventListener("click", (event) => {
      if (event.target.id === "log-in") isLeaving = true;
      else if (isLeaving) event.preventDefault();
      else if (event.target.dataset.keep) resolveConflict(event.target.dataset.keep === "mine");
    });
    addEventListener("beforeunload", (event) => {
      if (hasUnsentValues() && !isLeaving) event.preventDefault();
    });
    addEventListener("pagehide", storeDraft);
    addEventListener("pageshow", () => (form.inert = isLeaving = false));
    restoreDraft();
  }
  scheduleRefresh();
}
