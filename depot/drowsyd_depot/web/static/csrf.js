"use strict";

// A login in another tab replaces the CSRF token, so read it from the cookie at the time of use.
function getCsrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "";
}

document.addEventListener(
  "submit",
  (event) => {
    const field = event.target.elements.csrfmiddlewaretoken;
    if (field) field.value = getCsrfToken() || field.value;
  },
  { capture: true },
);
