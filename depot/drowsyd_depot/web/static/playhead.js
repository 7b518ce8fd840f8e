"use strict";

// Moves the playhead on the trace chart to the clip's current time. Both can arrive after the
// page has loaded, and timeupdate does not bubble, so the listener captures it on the document.
document.addEventListener(
  "timeupdate",
  ({ target: video }) => {
    const chart = document.getElementById("trace");
    if (!chart) return;
    const offsetSeconds = video.currentTime - video.dataset.alarmOffset;
    const x = Number(chart.dataset.originX) + offsetSeconds * chart.dataset.scale;
    document.getElementById("playhead").setAttribute("transform", `translate(${x})`);
  },
  { capture: true },
);
