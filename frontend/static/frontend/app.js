// Shows times in the viewer's zone, and refreshes the page's content when the server says it changed.

function localiseTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const style = "clock" in time.dataset ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  }
}

function follow(region, delay = 500) {
  const offline = document.getElementById("offline");
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + region.dataset.socket);
  socket.onmessage = () => {
    delay = 500;
    offline.hidden = true;
    htmx.trigger(region, "live");
  };
  socket.onclose = () => {
    setTimeout(() => {
      offline.hidden = false;
      follow(region, Math.min(delay * 2, 10000));
    }, delay);
  };
}

document.addEventListener("DOMContentLoaded", () => {
  localiseTimes();
  const region = document.getElementById("live");
  if (region?.dataset.socket) follow(region);
});

document.addEventListener("htmx:afterSwap", localiseTimes);

// A refresh that is redirected has been sent to sign in.
document.addEventListener("htmx:beforeSwap", (event) => {
  if (new URL(event.detail.xhr.responseURL).pathname !== location.pathname) location.reload();
});
