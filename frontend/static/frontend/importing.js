// A page cannot be drawn with a file already chosen, so this form is sent without leaving it.

const form = document.getElementById("import");

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const sending = fetch(location.href, { method: "POST", body: new FormData(form, event.submitter), redirect: "manual" });
  const response = await sending.catch(() => null);
  form.ariaBusy = null;
  if (response?.type === "opaqueredirect") return location.assign(form.dataset.done);
  const fresh = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  const problems = document.getElementById("problems");
  if (!fresh.getElementById("import")) {
    problems.textContent = "The file could not be sent. It may be too large, or have changed since you chose it.";
    return;
  }
  problems.replaceChildren(...fresh.getElementById("problems").childNodes);
  if (response.ok) document.getElementById("operations").replaceChildren(...fresh.getElementById("operations").childNodes);
  else problems.scrollIntoView({ block: "center" });
});
