"use strict";
const REFRESH_MILLISECONDS = 4000;
const one = (selector) => document.querySelector(selector);

function showContent(fresh) {
  const shown = one("#content");
  if (fresh.isEqualNode(shown) || !getSelection().isCollapsed) return;
  const controls = () => [...document.querySelectorAll("#content :is(a, button, pre)")];
  const identity = (control) => control.href ?? control.form?.action ?? control.id;
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  const output = one("#output");
  const isReadingAbove = output && output.scrollHeight - output.scrollTop - output.clientHeight > 8;
  const place = isReadingAbove ? output.scrollTop : 1e9;
  shown.replaceWith(fresh);
  one("#output")?.scrollTo(0, place);
  controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    if (document.hidden) return;
    const reply = await fetch(location.href, { headers: { "X-Muster-Refresh": "1" } });
    if (reply.redirected) return location.assign(reply.url);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // The page that was waited for may be a form.
    if (reply.ok && !page.querySelector("[data-live]")) return location.reload();
    showContent(page.querySelector("#content"));
    one("#offline").hidden = true;
  } catch {
    one("#offline").hidden = false;
  } finally {
    setTimeout(refresh, REFRESH_MILLISECONDS);
  }
}

function offerSizes(select) {
  const most = JSON.parse(select.selectedOptions[0]?.dataset.most ?? "{}");
  const scaled = (number, unit) => (number == null ? null : Math.floor((100 * number) / unit) / 100);
  const limits = { cores: most.cores, gpus: most.gpus, memory: scaled(most.memory, 1024), hours: scaled(most.minutes, 60) };
  for (const [name, limit] of Object.entries(limits)) {
    const input = select.form.elements[name];
    input.max = limit ?? "";
    input.nextElementSibling.textContent = limit == null ? "" : `up to ${limit}`;
    input.parentElement.hidden = input.disabled = limit === 0;
  }
}

function send(url, file, say) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.upload.onprogress = (event) => say(`${file.name}: ${Math.floor((100 * event.loaded) / event.total)}%`);
    request.onerror = () => reject(new Error(`The connection broke, and ${file.name} is not kept.`));
    request.onload = () => {
      const isText = request.getResponseHeader("Content-Type")?.startsWith("text/plain");
      if (request.status === 201) resolve();
      else reject(new Error(isText ? request.responseText : `${file.name} is not kept. Load this page again.`));
    };
    request.open("POST", url);
    request.send(file);
  });
}

async function upload(input) {
  const say = (text) => Object.assign(one("#upload"), { textContent: text, hidden: false });
  const present = [...document.querySelectorAll("[data-name]")].map((entry) => entry.dataset.name);
  const { to, megabytes } = input.dataset;
  try {
    for (const file of input.files) {
      if (file.size > megabytes * 2 ** 20) throw new Error(`${file.name} is over the ${megabytes} MB that an upload may have.`);
      const replaces = present.includes(file.name);
      if (replaces && !confirm(`Replace ${file.name}?`)) continue;
      await send(`${to}&name=${encodeURIComponent(file.name)}${replaces ? "&replace=1" : ""}`, file, say);
    }
    location.reload();
  } catch (fault) {
    say(fault.message);
    input.value = "";
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
one("[data-back]")?.addEventListener("click", () => history.back());
document.addEventListener("change", ({ target }) => {
  if (target.name === "place") offerSizes(target);
  if (target.type === "file") upload(target);
});
if (one("[name=place]")) offerSizes(one("[name=place]"));
if (one("[name=link]")) {
  one("[name=link]").value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}
if (one("[data-send-now]")) HTMLFormElement.prototype.submit.call(one("[data-send-now]"));
if (one("[data-live]")) setTimeout(refresh, REFRESH_MILLISECONDS);
one("#output")?.scrollTo(0, 1e9);
