// What every page does. The pages work without it, less their live updates and shortcuts.

import "./chat.js";
import "./editor.js";
import "./importing.js";
import "./keyboard.js";
import "./live.js";
import { localiseTimes } from "./times.js";

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

remember("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
if (document.body.dataset.tenant) remember("tenant", document.body.dataset.tenant);
for (const tab of document.querySelectorAll(".tabs [aria-current]")) tab.parentElement.scrollLeft = tab.offsetLeft - 100;
localiseTimes(document);
setInterval(() => localiseTimes(document), 30_000);

if ("posted" in document.body.dataset) {
  // So that loading the page again does not send its form again.
  history.replaceState(null, "", location.href);
  document.querySelector('[aria-invalid="true"], [role="alert"][tabindex], [role="status"][tabindex]')?.focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "theme") {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (root.dataset.theme = dark ? "light" : "dark"));
  }
  if (target.dataset.copy) {
    const field = document.getElementById(target.dataset.copy);
    field.select();
    navigator.clipboard?.writeText(field.value).then(() => (target.textContent = "Copied"));
  }
  if (target.matches(".toast button")) target.parentElement.remove();
  if (!target.closest(".menu")) document.querySelector(".menu")?.removeAttribute("open");
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
});

document.addEventListener(
  "submit",
  (event) => {
    const form = event.target;
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
      event.preventDefault();
      event.stopPropagation();
    } else if (!("download" in form.dataset)) {
      form.ariaBusy = "true";
    }
  },
  { capture: true },
);

// Coming back restores the page as it was left, in the middle of sending.
addEventListener("pageshow", () => document.querySelectorAll("[aria-busy]").forEach((form) => (form.ariaBusy = null)));

// Good news goes by itself. Warnings and errors stay until they are dismissed.
setInterval(() => {
  for (const toast of document.querySelectorAll("#toasts .success")) {
    toast.dataset.since ??= Date.now();
    if (Date.now() - toast.dataset.since > 8000) toast.remove();
  }
}, 1000);
