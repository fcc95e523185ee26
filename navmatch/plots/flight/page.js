"use strict";
// Draws the map, the chart and the chosen moment from the page's data. Text is only ever set as text.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const samples = data.samples;
const COUNT = samples.time_s.length;
const INDICES = [...samples.time_s.keys()];
const STATES = ["fixed", "coasting", "lost"];
const GNSS = [null, "in use", "being checked", "rejected"];
const REJECTED = 3;
const ELLIPSES_APART_PX = 34;
const LINEAR_UP_TO_M = 60;
const FEWEST_SHOWN = 60;
const MARGIN = { left: 44, right: 10, top: 10, bottom: 46 };

const map = byId("map");
const chart = byId("chart");
const FIRST_S = samples.start_s[0];
const SPAN_S = data.duration_s || 1;
let chosen = 0;
// The part of the flight that the chart shows, and that the map draws in full.
const period = { first_s: FIRST_S, length_s: SPAN_S, indices: INDICES };

function draw(parent, name, attributes) {
  const element = document.createElementNS(map.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  parent.append(element);
  return element;
}

// Unbroken runs of the points that `pointAt` gives; it gives null for a gap.
function runsOf(pointAt, indices = period.indices) {
  const runs = [[]];
  for (const index of indices) {
    const point = pointAt(index);
    if (point) runs.at(-1).push(point);
    else if (runs.at(-1).length) runs.push([]);
  }
  return runs.filter((run) => run.length);
}

// "h0" makes a run of one point show as a dot.
const pathOf = (runs) => runs.map((run) => `M${run.join("L")}h0`).join("");
const isKnown = (value) => value !== null;
const seconds = (time_s) => `${(time_s - data.origin_s).toFixed(1)} s`;
const metres = (length_m) => `${length_m.toFixed(length_m < 100 ? 1 : 0)} m`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function nearest(items, distanceOf) {
  return items.reduce((best, item) => (distanceOf(item) < distanceOf(best) ? item : best));
}

// The least of 1, 2 and 5 times a power of ten that is at least `value`.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= value);
}

// ---- The map. Its units are metres east and south.

const view = { x: 0, y: 0, metresPerPx: 1, zoom: 1 };
const layers = {};

function drawMap() {
  const [x, y, width, height] = data.overview.box_m;
  draw(map, "image", { href: data.overview.picture, x, y, width, height, preserveAspectRatio: "none" });
  draw(map, "path", { class: "elsewhen", d: pathOf(runsOf((i) => samples.track[i], INDICES)) });
  for (const name of ["ellipses", "tracks", "chosen"]) layers[name] = draw(map, "g", {});
}

function drawTracks() {
  layers.tracks.replaceChildren();
  const lines = {
    receiver: runsOf((i) => samples.gnss[i] && samples.gnss[i] !== REJECTED && samples.receiver[i]),
    rejected: runsOf((i) => samples.gnss[i] === REJECTED && samples.receiver[i]),
    truth: runsOf((i) => samples.truth[i]),
  };
  for (const [name, runs] of Object.entries(lines)) byId(`legend-${name}`).hidden = !runs.length;
  // A state's line reaches on to the next sample, so that the two colours join.
  for (const state of [0, 1]) {
    const inState = (i) => samples.state[i] === state || samples.state[i - 1] === state;
    lines[STATES[state]] = runsOf((i) => inState(i) && samples.track[i]);
  }
  for (const runs of Object.values(lines)) draw(layers.tracks, "path", { class: "casing", d: pathOf(runs) });
  for (const [name, runs] of Object.entries(lines)) draw(layers.tracks, "path", { class: name, d: pathOf(runs) });
}

function drawEllipse(parent, index, kind) {
  const [cx, cy] = samples.track[index];
  const transform = `rotate(${samples.turn_deg[index]} ${cx} ${cy})`;
  draw(parent, "ellipse", { class: kind, cx, cy, rx: samples.major_m[index], ry: samples.minor_m[index], transform });
}

// One ellipse in each cell of a grid, so that they stay apart at any zoom and on a route that is flown twice.
function drawEllipses() {
  layers.ellipses.replaceChildren();
  const taken = new Set();
  const cell_m = ELLIPSES_APART_PX * view.metresPerPx;
  let last = null;
  for (const index of period.indices.filter((i) => samples.track[i] && isInView(samples.track[i]))) {
    const [x, y] = samples.track[index];
    const cell = `${Math.round(x / cell_m)} ${Math.round(y / cell_m)}`;
    const crowded = last && Math.hypot(x - last[0], y - last[1]) < Math.max(cell_m, samples.minor_m[index]);
    if (taken.has(cell) || crowded) continue;
    taken.add(cell);
    last = [x, y];
    drawEllipse(layers.ellipses, index, STATES[samples.state[index]]);
  }
}

function isInView([x, y]) {
  const { width, height } = map.viewBox.baseVal;
  return Math.abs(x - view.x) < width / 2 && Math.abs(y - view.y) < height / 2;
}

// The whole track, the truth and the picture under them.
function wholeBox() {
  const [x, y, width, height] = data.overview.box_m;
  const points = [[x, y], [x + width, y + height], ...samples.track, ...samples.truth].filter(isKnown);
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return { left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs), bottom: Math.max(...ys) };
}

const WHOLE = wholeBox();

function showView() {
  const { width, height } = map.getBoundingClientRect();
  if (!width || !height) return;
  if (view.zoom === 1) {
    view.x = (WHOLE.left + WHOLE.right) / 2;
    view.y = (WHOLE.top + WHOLE.bottom) / 2;
  }
  view.metresPerPx = Math.max((WHOLE.right - WHOLE.left) / width, (WHOLE.bottom - WHOLE.top) / height) / view.zoom;
  const width_m = width * view.metresPerPx;
  const height_m = height * view.metresPerPx;
  map.setAttribute("viewBox", `${view.x - width_m / 2} ${view.y - height_m / 2} ${width_m} ${height_m}`);
  map.classList.toggle("zoomed", view.zoom > 1);
  const bar_m = roundUp(60 * view.metresPerPx);
  byId("scale").style.width = `${bar_m / view.metresPerPx}px`;
  byId("scale").textContent = bar_m < 1000 ? `${bar_m} m` : `${bar_m / 1000} km`;
  byId("zoom-out").disabled = byId("zoom-all").disabled = view.zoom === 1;
  byId("zoom-in").disabled = view.metresPerPx < 0.05;
  drawEllipses();
}

const placeOf = (index) => samples.track[index] || samples.truth[index];

function centreOnChosen() {
  if (placeOf(chosen)) [view.x, view.y] = placeOf(chosen);
  showView();
}

function zoomBy(factor) {
  view.zoom = Math.max(1, view.zoom * factor);
  centreOnChosen();
}

// A drag moves a zoomed map, and a click chooses the nearest moment.
function listenToMap() {
  let drag = null;
  map.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, y: event.clientY, from: { ...view }, moved: false };
    map.setPointerCapture(event.pointerId);
  });
  map.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 4;
    if (!drag.moved) return;
    view.x = drag.from.x - (event.clientX - drag.x) * view.metresPerPx;
    view.y = drag.from.y - (event.clientY - drag.y) * view.metresPerPx;
    showView();
  });
  map.addEventListener("pointercancel", () => (drag = null));
  map.addEventListener("pointerup", (event) => {
    const placed = period.indices.filter(placeOf);
    if (drag && !drag.moved && placed.length) {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
      choose(nearest(placed, (i) => Math.hypot(placeOf(i)[0] - x, placeOf(i)[1] - y)));
    }
    drag = null;
  });
  byId("zoom-in").addEventListener("click", () => zoomBy(2));
  byId("zoom-out").addEventListener("click", () => zoomBy(0.5));
  byId("zoom-all").addEventListener("click", () => zoomBy(0));
}

function markOnMap(moment) {
  layers.chosen.replaceChildren();
  if (moment?.outline_m) draw(layers.chosen, "polygon", { class: "chosen", points: moment.outline_m.join(" ") });
  if (samples.track[chosen]) drawEllipse(layers.chosen, chosen, "chosen");
  for (const [kind, point] of [["truth", samples.truth[chosen]], ["chosen", samples.track[chosen]]]) {
    if (!point) continue;
    draw(layers.chosen, "path", { class: "dot casing", d: pathOf([[point]]) });
    draw(layers.chosen, "path", { class: `dot ${kind}`, d: pathOf([[point]]) });
  }
  if (view.zoom > 1 && placeOf(chosen) && !isInView(placeOf(chosen))) centreOnChosen();
}

// ---- The chart.

let plotWidth = 1;
const xAt = (time_s) => MARGIN.left + (plotWidth * (time_s - period.first_s)) / period.length_s;

// Metres to a share of the chart's height. It is logarithmic where one long coast would flatten all the rest.
function metreAxis() {
  const lengths_m = period.indices.flatMap((i) => [samples.error_m[i], samples.major_m[i], samples.gnss_miss_m[i]]);
  const most_m = Math.max(1, ...lengths_m.filter(isKnown));
  if (most_m <= LINEAR_UP_TO_M) {
    const step_m = roundUp(most_m / 5);
    const steps = Math.ceil(most_m / step_m);
    const ticks = Array.from({ length: steps + 1 }, (_, step) => Number((step * step_m).toFixed(1)));
    return { ticks, share: (length_m) => length_m / (steps * step_m) };
  }
  const top_m = roundUp(most_m);
  const ticks = Array.from({ length: Math.floor(Math.log10(top_m)) + 1 }, (_, power) => 10 ** power);
  return { ticks, share: (length_m) => Math.log(Math.max(length_m, 1)) / Math.log(top_m) };
}

function label(x, y, anchor, text) {
  draw(chart, "text", { x, y, "text-anchor": anchor }).textContent = text;
}

function drawChart() {
  const { width, height } = chart.getBoundingClientRect();
  const floor = height - MARGIN.bottom;
  const axis = metreAxis();
  const yAt = (length_m) => floor - (floor - MARGIN.top) * axis.share(length_m);
  plotWidth = Math.max(1, width - MARGIN.left - MARGIN.right);
  chart.replaceChildren();
  for (const tick of axis.ticks) {
    draw(chart, "path", { class: "grid", d: `M${MARGIN.left},${yAt(tick)}h${plotWidth}` });
    label(MARGIN.left - 5, yAt(tick) + 4, "end", tick < 1000 ? `${tick} m` : `${tick / 1000} km`);
  }
  const runsFor = (values) => runsOf((i) => isKnown(values[i]) && [xAt(samples.time_s[i]), yAt(values[i])]);
  const bands = runsFor(samples.major_m).map((run) => [[run[0][0], floor], ...run, [run.at(-1)[0], floor]]);
  draw(chart, "path", { class: "band", d: pathOf(bands) });
  for (const [name, values] of [["miss", samples.gnss_miss_m], ["sigma", samples.sigma_m], ["error", samples.error_m]]) {
    draw(chart, "path", { class: `line ${name}`, d: pathOf(runsFor(values)) });
  }
  drawStates(floor + 7, 16);
  drawTimeAxis(height - 6);
  drawHandover(floor);
  layers.cursor = draw(chart, "path", { class: "cursor", d: `M0,${MARGIN.top}V${floor + 26}` });
  markOnChart();
}

// Where a sample stands for several frames, its column is shared among their states.
function drawStates(top, height) {
  const paths = STATES.map(() => []);
  for (const index of period.indices) {
    const left = xAt(samples.start_s[index]);
    const right = Math.min(xAt(samples.start_s[index + 1] ?? Infinity), MARGIN.left + plotWidth);
    const counts = samples.counts.map((column) => column[index]);
    const frames = counts[0] + counts[1] + counts[2];
    let y = top;
    counts.forEach((count, state) => {
      if (count) paths[state].push(`M${left},${y}H${right}v${(height * count) / frames}H${left}z`);
      y += (height * count) / frames;
    });
  }
  paths.forEach((parts, state) => draw(chart, "path", { class: STATES[state], d: parts.join("") }));
  label(MARGIN.left - 5, top + 12, "end", "state");
}

function drawTimeAxis(y) {
  const step_s = roundUp((period.length_s * 70) / Math.max(plotWidth, 70));
  const first_s = period.first_s - data.origin_s;
  for (let step = Math.ceil(first_s / step_s); step * step_s <= first_s + period.length_s; step++) {
    const x = xAt(step * step_s + data.origin_s);
    const anchor = x > MARGIN.left + plotWidth - 15 ? "end" : "middle";
    label(x, y, anchor, `${Number((step * step_s).toFixed(3))} s`);
  }
}

function drawHandover(floor) {
  const until_s = data.gnss_until_s;
  if (until_s === null || until_s <= period.first_s || until_s >= period.first_s + period.length_s) return;
  const x = xAt(until_s);
  const onTheLeft = x > MARGIN.left + plotWidth - 90;
  draw(chart, "path", { class: "handover", d: `M${x},${MARGIN.top}V${floor}` });
  label(onTheLeft ? x - 4 : x + 4, MARGIN.top + 13, onTheLeft ? "end" : "start", "GPS withheld");
}

function markOnChart() {
  layers.cursor?.setAttribute("transform", `translate(${xAt(samples.time_s[chosen])})`);
}

function listenToChart() {
  const point = (event) => {
    const share = (event.clientX - chart.getBoundingClientRect().left - MARGIN.left) / plotWidth;
    const time_s = period.first_s + period.length_s * share;
    choose(nearest(period.indices, (i) => Math.abs(samples.time_s[i] - time_s)));
  };
  chart.addEventListener("pointerdown", (event) => {
    chart.setPointerCapture(event.pointerId);
    point(event);
  });
  chart.addEventListener("pointermove", (event) => chart.hasPointerCapture(event.pointerId) && point(event));
}

// Centres the period on the chosen moment.
function showPeriod(length_s) {
  period.length_s = Math.min(length_s, SPAN_S);
  const middle_s = samples.time_s[chosen];
  period.first_s = clamp(middle_s - period.length_s / 2, FIRST_S, FIRST_S + SPAN_S - period.length_s);
  const end_s = period.first_s + period.length_s;
  period.indices = INDICES.filter((i) => i === chosen || (samples.start_s[i] >= period.first_s && samples.time_s[i] <= end_s));
  byId("shorter").disabled = period.indices.length < FEWEST_SHOWN;
  byId("longer").disabled = period.length_s === SPAN_S;
  drawTracks();
  drawEllipses();
  drawChart();
}

// ---- The chosen moment.

const sampleOfFrame = (frame) => samples.start.findLastIndex((start) => start <= frame);
const PICTURED = [...new Set(data.moments.map((moment) => sampleOfFrame(moment.index)))];

function describe(index) {
  const sentences = [];
  if (samples.cause[index] >= 0) sentences.push(`${data.causes[samples.cause[index]]}.`);
  if (samples.lon_lat[index]) {
    const [lon, lat] = samples.lon_lat[index];
    const height = isKnown(samples.height_m[index]) ? `, ${samples.height_m[index].toFixed(0)} m up` : "";
    const error = isKnown(samples.error_m[index]) ? `, and ${metres(samples.error_m[index])} from the truth` : "";
    sentences.push(`At ${lat.toFixed(6)}, ${lon.toFixed(6)}${height}, with a sigma of ${metres(samples.sigma_m[index])}${error}.`);
  }
  if (samples.gnss[index]) {
    const miss_m = samples.gnss_miss_m[index];
    sentences.push(`GPS is ${GNSS[samples.gnss[index]]}${isKnown(miss_m) ? `, ${metres(miss_m)} from the camera's position` : ""}.`);
  }
  return sentences.join(" ");
}

function showPictures(moment) {
  byId("pair").hidden = !moment;
  if (!moment) return;
  byId("frame-picture").src = moment.frame;
  byId("frame-caption").textContent = moment.frame_caption;
  byId("map-picture").hidden = !moment.map;
  if (moment.map) byId("map-picture").src = moment.map;
  byId("map-caption").textContent = moment.map_caption;
  const same = Math.abs(moment.time_s - samples.time_s[chosen]) < 0.05;
  byId("moment-note").textContent = same ? "" : `These pictures are of the nearest frame that was kept, at ${seconds(moment.time_s)}.`;
}

function choose(index) {
  chosen = clamp(index, 0, COUNT - 1);
  const time_s = samples.time_s[chosen];
  const moment = data.moments.length ? nearest(data.moments, (each) => Math.abs(each.time_s - time_s)) : null;
  const title = `At ${seconds(time_s)}: ${STATES[samples.state[chosen]]}`;
  byId("moment-title").textContent = title;
  byId("moment-text").textContent = describe(chosen);
  byId("slider").value = chosen;
  byId("slider").setAttribute("aria-valuetext", title);
  byId("earlier").disabled = !PICTURED.some((each) => each < chosen);
  byId("later").disabled = !PICTURED.some((each) => each > chosen);
  if (chosen < period.indices[0] || chosen > period.indices.at(-1)) showPeriod(period.length_s);
  showPictures(moment);
  markOnMap(moment);
  markOnChart();
}

function listenToControls() {
  byId("slider").max = COUNT - 1;
  byId("slider").addEventListener("input", (event) => choose(event.target.valueAsNumber));
  byId("earlier").addEventListener("click", () => choose(PICTURED.findLast((each) => each < chosen)));
  byId("later").addEventListener("click", () => choose(PICTURED.find((each) => each > chosen)));
  byId("shorter").addEventListener("click", () => showPeriod(period.length_s / 4));
  byId("longer").addEventListener("click", () => showPeriod(period.length_s * 4));
  for (const button of document.querySelectorAll("[data-frame]")) {
    button.addEventListener("click", () => {
      choose(sampleOfFrame(Number(button.dataset.frame)));
      byId("when").scrollIntoView({ block: "start" });
    });
  }
}

// The page opens in the middle of the frames that were fixed, or else of the flight.
function firstChoice() {
  const fixed = PICTURED.filter((index) => samples.state[index] === 0);
  const choices = [fixed, PICTURED, INDICES].find((each) => each.length);
  return choices[Math.floor(choices.length / 2)];
}

byId("legend-error").hidden = !samples.error_m.some(isKnown);
byId("legend-miss").hidden = !samples.gnss_miss_m.some(isKnown);
drawMap();
listenToMap();
listenToChart();
listenToControls();
choose(firstChoice());
showView();
showPeriod(SPAN_S);
new ResizeObserver(showView).observe(map);
new ResizeObserver(drawChart).observe(chart);
