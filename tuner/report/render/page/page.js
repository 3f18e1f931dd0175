// Draws the page, says how old it is, and follows `tune report --watch`.
"use strict";

const POLL_SECONDS = 2;
let hasFeed = null; // whether the last look found the watcher's script beside the page
const scope = () => DATA.scopes[byId("scope").selectedIndex];

// Two sweeps may have one name.
const namesOf = (items) => items.map((item, n) => `${item.name} ${item.metric} ${items.slice(0, n).filter((other) => other.name === item.name).length}`);

function drawStudies() {
  const studies = scope().studies.filter((study) => study.curves);
  byId("curves").hidden = !studies.length;
  childrenFor(byId("studies"), namesOf(studies), fromTemplate("study-card")).forEach((card, n) => drawStudy(card, studies[n], chosenTrial()));
}

function drawFindings() {
  const { findings } = scope();
  byId("effects").hidden = !findings.length;
  childrenFor(byId("findings"), namesOf(findings), fromTemplate("finding-card")).forEach((card, n) => drawFinding(card, findings[n]));
}

function drawScales() {
  byId("scales").hidden = !DATA.scales.length;
  childrenFor(byId("pictures"), namesOf(DATA.scales), fromTemplate("picture-card")).forEach((card, n) => drawPicture(card, DATA.scales[n]));
}

function drawPage() {
  for (const [name, html] of Object.entries(DATA.parts)) {
    morph(byId(name), element("div", { innerHTML: html }));
    byId(name).hidden = !html;
  }
  offer(byId("scope"), DATA.scopes.map((each) => each.name));
  byId("scope-label").hidden = DATA.scopes.length < 2;
  byId("trials").hidden = !DATA.trials.length;
  drawTable();
  drawScales();
  drawStudies();
  drawFindings();
  const headings = [...document.querySelectorAll("section:not([hidden]) > h2")];
  fill(byId("links"), headings.map((each) => element("a", { href: `#${each.parentNode.id}` }, [each.dataset.link])));
  drawAge();
  document.body.dataset.drawn = DATA.written;
}

function drawAge() {
  const seconds = Math.max(Date.now() / 1000 - DATA.written, 0);
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  const age = `${Math.floor(seconds / size)} ${unit} ago`;
  const isLate = DATA.next_within !== null && seconds > DATA.next_within;
  let text = `Written ${DATA.written_text}, ${age}`;
  if (DATA.next_within !== null && hasFeed === false) text = `A copy, written ${age}. It does not update.`;
  else if (isLate) text = `No update for ${age.replace(" ago", "")}: is “tune report --watch” still running?`;
  else if (DATA.next_within !== null && hasFeed) text = `Live · updated ${age}`;
  Object.assign(byId("age"), { textContent: text, className: isLate && hasFeed !== false ? "warning" : "faint" });
}

// Called by the script that the watcher writes. What was at the top of the window stays there.
function receive(update) {
  if (update.written <= DATA.written) return;
  const inView = [...document.querySelectorAll("main h2, main .card, main figure")].filter((each) => each.getBoundingClientRect().bottom > 60);
  const anchor = scrollY > 0 && inView.find((each) => !each.querySelector("figure"));
  const top = anchor && anchor.getBoundingClientRect().top;
  DATA = update;
  drawPage();
  if (anchor && anchor.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// A page that was opened from a file may not fetch another file, but it may load it as a script.
// It goes on looking after the watcher has ended, since another may be started.
function poll() {
  if (!DATA.feed) return;
  const script = element("script", { src: `${encodeURIComponent(DATA.feed)}?${Date.now()}` });
  script.onload = script.onerror = ({ type }) => {
    script.remove();
    hasFeed = type === "load";
    drawAge();
    setTimeout(poll, 1000 * POLL_SECONDS * (DATA.next_within === null ? 2 : 1));
  };
  document.head.append(script);
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("select, .zoom")) return;
  target.dataset.chosen = target.matches("select") ? target.value : target.checked;
  if (target.matches(".zoom")) for (const plot of target.closest(".card").querySelectorAll(".js-plotly-plot")) plot.zoomed = {};
  drawPage();
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches(".command button")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  navigator.clipboard?.writeText(target.previousElementSibling.textContent).then(() => (target.textContent = "Copied"));
});
for (const query of ["(prefers-color-scheme: dark)", "(max-width: 640px)"]) matchMedia(query).onchange = drawPage;

// The text is shown first: with thousands of trials the plots take a moment.
setTimeout(() => {
  drawPage();
  setInterval(drawAge, 1000);
  poll();
});
