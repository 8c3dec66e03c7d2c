"use strict";
// Users' text reaches the page through textContent alone, never as markup.

const one = (selector, inside = document) => inside.querySelector(selector);
const all = (selector, inside = document) => [...inside.querySelectorAll(selector)];
const words = (text) => text.trim().toLowerCase().split(/\s+/);
const digits = (number) => number.toLocaleString("en");

const data = JSON.parse(one("#run-data").textContent);
const tints = new Map(data.tints);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const splitChip = (split, text = split) => element("span", `split tint${tints.get(split) ?? 0}`, text);

// Returns a function that stops the example's playback.
function setUpSlider(exhibit) {
  const slider = one("input", exhibit);
  if (!slider) return () => {};
  const play = one(".play", exhibit);
  const frames = words(exhibit.dataset.frames);
  let timer = null;
  const draw = () => {
    const place = slider.valueAsNumber;
    one("output", exhibit).textContent = `frame ${frames[place]}`;
    for (const panel of all(".frames", exhibit)) {
      const images = all("img", panel);
      if (images.length > 1) images.forEach((image, i) => (image.hidden = i !== place));
    }
    for (const cursor of all(".cursor", exhibit)) {
      cursor.style.left = `${words(cursor.dataset.at)[place]}%`;
    }
  };
  const advance = () => {
    slider.value = (slider.valueAsNumber + 1) % frames.length;
    draw();
  };
  const setPlaying = (playing) => {
    clearInterval(timer);
    timer = playing ? setInterval(advance, 125) : null;
    play.textContent = playing ? "Pause" : "Play";
  };
  slider.addEventListener("input", () => {
    setPlaying(false);
    draw();
  });
  play.addEventListener("click", () => setPlaying(timer === null));
  return () => setPlaying(false);
}

function setUpExamples() {
  const tabs = all(".tabs button");
  const exhibits = all(".exhibit");
  const stops = exhibits.map(setUpSlider);
  tabs.forEach((tab, chosen) =>
    tab.addEventListener("click", () => {
      stops.forEach((stop) => stop());
      tabs.forEach((each, i) => each.setAttribute("aria-pressed", i === chosen));
      exhibits.forEach((each, i) => (each.hidden = i !== chosen));
    }),
  );
}

function setUpCharts() {
  const search = one("#field-search");
  if (!search) return;
  const charts = all(".chart");
  const more = one("#more-charts");
  let most = 12;
  const draw = () => {
    const wanted = words(search.value);
    const found = charts.filter((chart) => wanted.every((word) => chart.dataset.path.toLowerCase().includes(word)));
    const shown = new Set(found.slice(0, most));
    for (const chart of charts) chart.hidden = !shown.has(chart);
    more.hidden = found.length <= most;
    more.textContent = `Show all ${found.length} fields`;
  };
  search.addEventListener("input", draw);
  more.addEventListener("click", () => {
    most = Infinity;
    draw();
  });
  draw();
}

// Shows what `describe` returns beside the pointer, while that is over the target.
function addTip(target, describe) {
  const tip = one("#tip");
  target.addEventListener("pointermove", (event) => {
    const [heading, lines] = describe(event);
    tip.replaceChildren(element("b", "", heading), ...lines.map(([split, text]) => splitChip(split, `${split}: ${text}`)));
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  target.addEventListener("pointerleave", () => (tip.hidden = true));
}

function setUpTips() {
  const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
  for (const chart of all(".chart svg")) {
    addTip(chart, (event) => {
      const bins = JSON.parse(chart.dataset.bins);
      const box = chart.getBoundingClientRect();
      const across = Math.floor(((event.clientX - box.left) / box.width) * bins.length);
      const bin = Math.max(0, Math.min(across, bins.length - 1));
      return [bins[bin], JSON.parse(chart.dataset.shares).map(([split, row]) => [split, percent(row[bin])])];
    });
  }
  for (const row of all(".class")) {
    addTip(row, () => [row.dataset.name, JSON.parse(row.dataset.counts).map(([split, n]) => [split, digits(n)])]);
  }
}

function readRuns() {
  const drawn = new Map(data.drawn);
  const previews = new Map(data.previews);
  const damaged = new Set(data.damaged);
  return data.rows.map(([name, split, examples, bytes, size, uuid, state, number, word], place) => {
    const note = data.notes[number];
    const text = `${name} ${split} ${state} ${note}`.toLowerCase();
    const leads = { exhibit: drawn.get(name), preview: previews.get(name), damaged: damaged.has(name) };
    return { place, name, split, examples, bytes, size, uuid, state, note, text, word: word || name, ...leads };
  });
}

function showExhibit(number) {
  const tab = all(".tabs button")[number];
  tab.click();
  tab.focus({ preventScroll: true });
  all(".exhibit")[number].scrollIntoView();
}

// Returns the row that says how to see a run that is not drawn.
function wayRow(run) {
  const say = (text) => element("p", "", text);
  const command = (text) => element("code", "load", `runsets ${text}`);
  const cell = element("td", "");
  cell.colSpan = 7;
  if (!run.examples) {
    cell.append(say(run.uuid ? "This run has no examples to draw." : "This run was left out, so there is nothing to draw."));
  } else if (run.damaged) {
    cell.append(say("This run cannot be drawn, since its files are damaged. To restore them:"), command(`verify ${data.snapshot} --repair`));
  } else {
    if (run.preview) cell.append(Object.assign(new Image(), { src: run.preview, alt: "Frames of its first example" }));
    cell.append(
      say(`To write this page with the run drawn${run.preview ? " in full" : ""}:`),
      command(`report ${data.snapshot} --run ${run.word}`),
      say("Or for one example as an image file:"),
      command(`show ${data.snapshot} --run ${run.word}`),
    );
  }
  return element("tr", "way", cell);
}

function runRow(run) {
  const parts = run.name.split(/(?<=\/)/).flatMap((part) => [part, element("wbr", "")]);
  const button = element("button", "", ...parts);
  const uuid = element("td", "uuid", run.uuid.slice(0, 8));
  uuid.title = run.uuid;
  const badge = run.state && element("span", `badge ${run.state}`, run.state);
  const isDrawn = run.exhibit !== undefined;
  const row = element(
    "tr", "run", element("td", "name", button),
    element("td", "", run.split && splitChip(run.split)),
    element("td", "n", run.uuid && digits(run.examples)),
    element("td", "n", run.size),
    uuid,
    element("td", "text", badge, run.note),
    element("td", "leads", isDrawn ? "drawn above ↑" : run.examples ? "how to see it ↓" : ""),
  );
  row.addEventListener("click", (event) => {
    const isSelectingText = !getSelection().isCollapsed && row.contains(getSelection().anchorNode);
    if (isSelectingText && event.target !== button) return;
    if (isDrawn) return showExhibit(run.exhibit);
    const wasOpen = row.nextElementSibling?.matches(".way");
    button.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) {
      row.nextElementSibling.remove();
    } else {
      row.after(wayRow(run));
      row.nextElementSibling.scrollIntoView({ block: "nearest" });
    }
  });
  return row;
}

function setUpRuns() {
  const FIRST = 20;
  const runs = readRuns();
  const [search, state, more] = ["#run-search", "#run-state", "#more-runs"].map((id) => one(id));
  let most = FIRST;
  // A few digits would match some UUID by chance.
  const matches = (run, word) =>
    run.text.includes(word) || (word.length >= 8 && run.uuid.startsWith(word));
  const draw = () => {
    const wanted = words(search.value);
    const found = runs.filter(
      (run) => (!state.value || run.state === state.value) && wanted.every((w) => matches(run, w)),
    );
    const exact = found.findIndex((run) => run.name === search.value);
    if (exact > 0) found.unshift(...found.splice(exact, 1));
    one("#runs tbody").replaceChildren(...found.slice(0, most).map(runRow));
    one("#run-count").textContent = `${digits(found.length)} of ${digits(runs.length)}`;
    more.hidden = found.length <= most;
  };
  const drawAnew = () => {
    most = FIRST;
    draw();
  };
  const find = (text, wantedState) => {
    search.value = text;
    state.value = wantedState;
    drawAnew();
  };
  for (const input of [search, state]) input.addEventListener("input", drawAnew);
  more.addEventListener("click", () => {
    most += Math.max(most, 100);
    draw();
  });
  for (const button of all("[data-sort]")) {
    button.addEventListener("click", () => {
      sortRuns(runs, button);
      draw();
    });
  }
  for (const link of all("[data-state]")) link.addEventListener("click", () => find("", link.dataset.state));
  for (const link of all("[data-run]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const run = runs.find((each) => each.name === link.dataset.run);
      if (run?.exhibit !== undefined) return showExhibit(run.exhibit);
      find(link.dataset.run, "");
      one("#runs").scrollIntoView();
      one("#runs .name button")?.click();
    });
  }
  draw();
}

function sortRuns(runs, button) {
  const key = button.dataset.sort;
  const sign = button.parentNode.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  all("#runs th").forEach((heading) => heading.removeAttribute("aria-sort"));
  button.parentNode.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  runs.sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])) || a.place - b.place);
}

setUpExamples();
setUpCharts();
setUpTips();
setUpRuns();
