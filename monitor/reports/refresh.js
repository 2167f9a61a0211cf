// Replaces the page's content in place, which keeps the scroll position. It waits while text is selected for copying.
setInterval(async () => {
  if (!getSelection().isCollapsed) return;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    document.querySelector("main").replaceChildren(...fresh.childNodes);
    document.body.classList.remove("unanswered");
  } catch {
    document.body.classList.add("unanswered");
  }
}, 5000);
