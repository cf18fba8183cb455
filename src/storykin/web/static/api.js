// Calls to the server.

export async function call(path, body, signal) {
  const posting = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, { ...posting, signal }).catch(() => {
    throw new Error("storykin does not answer. Is `storykin serve` still running?");
  });
  if (response.ok) return response.json();
  if (response.status === 413) throw new Error("That is too much text for this page. Use the command line.");
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.detail ?? `storykin failed (${response.status}). Its terminal says why.`);
}

export function say(status, message, failed = false) {
  status.textContent = message;
  status.classList.toggle("failed", failed);
}

// A part of the page that shows the answer to its latest request, and never that to an earlier one.
export class Pane {
  #latest;

  constructor(content, status) {
    Object.assign(this, { content, status });
  }

  // `show` turns the answer into the pane's new children, and may set the status.
  async ask(path, body, show) {
    this.#latest?.abort();
    const { signal } = (this.#latest = new AbortController());
    this.content.ariaBusy = true;
    say(this.status, "Reading…");
    try {
      const answer = await call(path, body, signal);
      if (signal.aborted) return;
      say(this.status, "");
      this.content.replaceChildren(...show(answer));
      this.content.ariaBusy = false;
    } catch (error) {
      if (signal.aborted) return;
      this.clear();
      say(this.status, error.message, true);
    }
  }

  clear() {
    this.#latest?.abort();
    this.content.replaceChildren();
    this.content.ariaBusy = false;
    say(this.status, "");
  }
}
