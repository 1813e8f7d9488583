// The map is painted into sheets a few milliseconds at a time. Each frame only moves finished
// sheets into place, so panning and zooming stay smooth however many roads there are.
"use strict";

const SLICE_MS = 8; // Painting allowed in one frame.
const REST_MS = 70; // How long the view must be still before a slow sheet is painted again.
const BATCH = 1500; // Vertices in one stroke.
const REACH_PX = 7; // How near the pointer must come to a line or a point.
const PX_PER_POINT = 4 / 3;
const PAPER = "#f8f6f1";
const INK = "#22303c";

const byId = (id) => document.getElementById(id);
const canvas = byId("map");
const screen = canvas.getContext("2d");
const tip = byId("tip");

const view = { x: 0, y: 0, scale: 1 }; // The centre in metres, and pixels per metre.
let scene, overview, sheet, painter, hovered;
let pinned = false, stale = true, quick = true, queued = false, movedAt = 0;

// Loading

async function load() {
  const bytes = atob(byId("data").textContent);
  const packed = new Uint8Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) packed[i] = bytes.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  for (const layer of data.layers) unpack(layer, data.unit);
  for (const backdrop of data.backdrops) {
    Object.assign(backdrop, { image: new Image(), visible: true, styles: [] });
    await new Promise((done) => Object.assign(backdrop.image, { onload: done, src: backdrop.url }));
  }
  return data;
}

// Path p is vertices starts[p] to starts[p + 1] of xy, inside boxes[4p..], and belongs to row rows[p].
function unpack(layer, unit) {
  const count = layer.counts.length;
  const xy = (layer.xy = new Float64Array(layer.steps.length));
  const starts = (layer.starts = new Uint32Array(count + 1));
  const boxes = (layer.boxes = new Float64Array(4 * count));
  for (const style of layer.styles) Object.assign(style, { paths: [], visible: true });
  for (let p = 0, i = 0, x = 0, y = 0; p < count; p++) {
    let west = Infinity, south = Infinity, east = -Infinity, north = -Infinity;
    for (starts[p + 1] = starts[p] + layer.counts[p]; i < 2 * starts[p + 1]; i += 2) {
      xy[i] = (x += layer.steps[i]) * unit;
      xy[i + 1] = (y += layer.steps[i + 1]) * unit;
      west = Math.min(west, xy[i]), east = Math.max(east, xy[i]);
      south = Math.min(south, xy[i + 1]), north = Math.max(north, xy[i + 1]);
    }
    boxes.set([west, south, east, north], 4 * p);
    if (p) layer.rows[p] += layer.rows[p - 1];
    layer.styles[layer.style[layer.rows[p]]].paths.push(p);
  }
  delete layer.steps;
}

// Painting

// A frame is a view with a size in pixels: the screen's, or a sheet's.
const screenFrame = () => ({ ...view, width: innerWidth, height: innerHeight });
const toMap = (frame, px, py) => [
  frame.x + (px - frame.width / 2) / frame.scale,
  frame.y - (py - frame.height / 2) / frame.scale,
];
const toPixels = (frame, x, y) => [
  frame.width / 2 + (x - frame.x) * frame.scale,
  frame.height / 2 - (y - frame.y) * frame.scale,
];

function* inBox(layer, paths, west, south, east, north) {
  const boxes = layer.boxes;
  for (const p of paths) {
    const k = 4 * p;
    if (boxes[k] <= east && boxes[k + 2] >= west && boxes[k + 1] <= north && boxes[k + 3] >= south) yield p;
  }
}

function lineWidth(style, scale) {
  const thinness = Math.min(Math.max(((scene.spacing * scale) / 40) ** 0.6, 0.3), 1.7);
  return style.width * PX_PER_POINT * thinness;
}

function dotRadius(layer, scale) {
  if (layer.marker === "ring") return 10;
  return Math.min(layer.dot * Math.sqrt(Math.max(scale / wholeView().scale, 1)), 9) * PX_PER_POINT / 2;
}

// Add one path to the context, without the vertices that would not show; return how many remain.
function trace(context, frame, layer, p) {
  const { xy, starts } = layer, scale = frame.scale;
  const left = frame.width / 2 - frame.x * scale, top = frame.height / 2 + frame.y * scale;
  let i = 2 * starts[p], x = left + xy[i] * scale, y = top - xy[i + 1] * scale, drawn = 1;
  if (layer.shape === "points") {
    const radius = dotRadius(layer, scale);
    if (layer.marker === "diamond") {
      const half = 1.4 * radius;
      context.moveTo(x + half, y);
      for (const [dx, dy] of [[0, half], [-half, 0], [0, -half]]) context.lineTo(x + dx, y + dy);
      context.closePath();
    } else {
      context.moveTo(x + radius, y);
      context.arc(x, y, radius, 0, 2 * Math.PI);
    }
    return 4;
  }
  context.moveTo(x, y);
  for (const last = 2 * starts[p + 1] - 2; i < last; ) {
    i += 2;
    const nextX = left + xy[i] * scale, nextY = top - xy[i + 1] * scale;
    if (i === last || Math.abs(nextX - x) + Math.abs(nextY - y) > 1.2) {
      context.lineTo((x = nextX), (y = nextY));
      drawn++;
    }
  }
  return drawn;
}

function stroke(context, colour, width, dashed = false) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.lineCap = dashed || width < 1.3 ? "butt" : "round";
  context.setLineDash(dashed ? [2 * width, 1.3 * width] : []);
  context.stroke();
}

function fill(context, colour, opacity) {
  Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
  context.fill();
  context.globalAlpha = 1;
}

function ink(context, layer, style, scale, casing) {
  if (layer.shape === "lines") {
    const width = lineWidth(style, scale);
    if (casing) stroke(context, scene.casing, width + Math.min(width, 1.6));
    else stroke(context, style.colour, width, style.dashed);
  } else if (layer.shape === "areas") {
    fill(context, style.colour, layer.opacity);
    stroke(context, style.colour, 0.7);
  } else if (layer.marker === "ring") {
    stroke(context, "#fff", 4.5);
    stroke(context, style.colour, 1.8);
  } else {
    fill(context, style.colour, layer.opacity);
    if (dotRadius(layer, scale) > 3.5) stroke(context, "#fff", 1.4);
  }
}

function numberPoints(context, frame, layer) {
  Object.assign(context, { font: "700 13px system-ui, sans-serif", strokeStyle: "#fff", lineWidth: 4, fillStyle: INK });
  layer.rows.forEach((row, p) => {
    const [x, y] = toPixels(frame, layer.xy[2 * p], layer.xy[2 * p + 1]);
    context.strokeText(row + 1, x + 10, y - 9);
    context.fillText(row + 1, x + 10, y - 9);
  });
}

// Paint a sheet, pausing after each batch.
function* paint(frame) {
  const page = document.createElement("canvas");
  const ratio = Math.min(devicePixelRatio, 2);
  Object.assign(page, { width: Math.max(frame.width * ratio, 1), height: Math.max(frame.height * ratio, 1) });
  const context = page.getContext("2d", { willReadFrequently: true });
  context.scale(page.width / frame.width, page.height / frame.height);
  context.fillStyle = PAPER;
  context.fillRect(0, 0, frame.width, frame.height);
  const pause = () => context.getImageData(0, 0, 1, 1); // Makes the browser draw now, within our slice.

  for (const { image, matrix } of scene.backdrops.filter((backdrop) => backdrop.visible)) {
    context.save();
    context.transform(frame.scale, 0, 0, -frame.scale, ...toPixels(frame, 0, 0));
    context.transform(...matrix);
    context.drawImage(image, 0, 0);
    context.restore();
    yield pause();
  }
  const box = [...toMap(frame, -12, frame.height + 12), ...toMap(frame, frame.width + 12, -12)];
  for (const layer of scene.layers.filter((layer) => layer.visible)) {
    const styles = layer.styles.filter((style) => style.visible).reverse();
    for (const casing of scene.casing && layer.shape === "lines" ? [true, false] : [false]) {
      for (const style of styles) {
        let drawn = 0;
        context.beginPath();
        for (const p of inBox(layer, style.paths, ...box)) {
          drawn += trace(context, frame, layer, p);
          if (drawn > BATCH && layer.shape !== "areas") { // An area's holes belong in its own fill.
            ink(context, layer, style, frame.scale, casing);
            yield pause();
            context.beginPath();
            drawn = 0;
          }
        }
        ink(context, layer, style, frame.scale, casing);
      }
    }
    if (layer.marker === "ring" && styles.length) numberPoints(context, frame, layer);
  }
  pause();
  return { page, frame };
}

function place({ page, frame }) {
  const [left, top] = toPixels(screenFrame(), ...toMap(frame, 0, 0));
  const zoom = view.scale / frame.scale;
  screen.drawImage(page, left, top, frame.width * zoom, frame.height * zoom);
}

function refresh() {
  if (!queued) requestAnimationFrame(render);
  queued = true;
  canvas.ariaBusy = "true";
}

// The sheet of the view comes first; then one of everything, which fills in while the view moves.
function render() {
  queued = false;
  const began = performance.now();
  if (!painter && (stale ? quick || began - movedAt > REST_MS : !overview)) {
    painter = { steps: paint(stale ? screenFrame() : wholeView()), ofView: stale, began };
  }
  while (painter && performance.now() - began < SLICE_MS) {
    const { done, value } = painter.steps.next();
    if (painter.ofView) quick = done && painter.began === began;
    if (!done) continue;
    if (painter.ofView) [sheet, stale] = [value, false];
    else overview = value;
    painter = null;
  }
  screen.setTransform(canvas.width / innerWidth, 0, 0, canvas.height / innerHeight, 0, 0);
  screen.clearRect(0, 0, innerWidth, innerHeight);
  if (overview && stale) place(overview);
  if (sheet) place(sheet);
  if (hovered) highlight(hovered);
  drawScale();
  if (stale || !overview) refresh();
  else canvas.ariaBusy = "false";
}

function highlight({ layer, style, row, path }) {
  let first = path;
  while (layer.rows[first - 1] === row) first--;
  screen.beginPath();
  for (let p = first; layer.rows[p] === row; p++) trace(screen, screenFrame(), layer, p);
  const width = layer.shape === "lines" ? lineWidth(style, view.scale) + 1 : 0;
  stroke(screen, "#fff", width + 6);
  stroke(screen, INK, width + 2.5);
  if (width) stroke(screen, style.colour, width);
}

function drawScale() {
  const most = 130 / view.scale, power = 10 ** Math.floor(Math.log10(most));
  const metres = [5, 2, 1].find((step) => step * power <= most) * power;
  byId("bar").style.width = `${metres * view.scale}px`;
  byId("bar").textContent = metres >= 1000 ? `${metres / 1000} km` : `${metres} m`;
}

// Moving

// Everything, beside the legend where there is room for that.
function wholeView() {
  const [width, height] = [Math.max(innerWidth, 1), Math.max(innerHeight, 1)];
  const aside = width > 720 ? 264 : 0;
  const scale = Math.min((width - aside) / scene.size[0], height / scene.size[1]);
  return { x: scene.size[0] / 2 - aside / 2 / scale, y: scene.size[1] / 2, scale, width, height };
}

function repaint() {
  [stale, painter, movedAt] = [true, null, performance.now()];
  refresh();
}

function moveTo({ x, y, scale }) {
  Object.assign(view, { x, y, scale });
  show(null);
  repaint();
}

function panBy(right, down) {
  moveTo({ x: view.x - right / view.scale, y: view.y + down / view.scale, scale: view.scale });
}

function zoomBy(factor, px = innerWidth / 2, py = innerHeight / 2) {
  const whole = wholeView().scale;
  const scale = Math.min(Math.max(view.scale * factor, whole / 4), Math.max(24, whole));
  const [x, y] = toMap(screenFrame(), px, py), kept = view.scale / scale;
  moveTo({ x: x + (view.x - x) * kept, y: y + (view.y - y) * kept, scale });
}

function listen() {
  const pointers = new Map();
  let travelled = 0, touched = false;
  const resize = () => {
    Object.assign(canvas, { width: innerWidth * devicePixelRatio, height: innerHeight * devicePixelRatio });
    overview = null;
    moveTo(touched ? view : wholeView());
  };
  addEventListener("resize", resize);
  for (const type of ["pointerdown", "wheel", "keydown"]) addEventListener(type, () => (touched = true));
  resize();

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    travelled = 0;
  };
  canvas.onpointermove = ({ pointerId, clientX, clientY }) => {
    if (!pointers.has(pointerId)) return pinned || show(pick(clientX, clientY), clientX, clientY);
    const [x, y] = pointers.get(pointerId);
    pointers.set(pointerId, [clientX, clientY]);
    travelled += Math.hypot(clientX - x, clientY - y);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    if (!other) return panBy(clientX - x, clientY - y);
    zoomBy(Math.hypot(clientX - other[0], clientY - other[1]) / Math.hypot(x - other[0], y - other[1]) || 1, ...other);
  };
  canvas.onpointerup = ({ pointerId, clientX, clientY }) => {
    if (pointers.delete(pointerId) && travelled < 4) show(pick(clientX, clientY), clientX, clientY, true);
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerleave = () => pinned || show(null);
  canvas.ondblclick = (event) => zoomBy(2, event.clientX, event.clientY);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    zoomBy(2 ** (-Math.min(Math.max(pixels, -300), 300) / 300), event.clientX, event.clientY);
  };
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("fit").onclick = () => moveTo(wholeView());
  const pans = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80], Escape: [0, 0] };
  const zooms = { "+": 2, "=": 2, "-": 0.5 };
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || !(event.key in pans || event.key in zooms)) return;
    event.preventDefault();
    if (event.key in pans) panBy(...pans[event.key]);
    else zoomBy(zooms[event.key]);
  };
}

// Details

// Give a point's distance from a path, and how many times the path winds round it.
function measure({ xy, starts }, p, x, y) {
  let gap = Math.hypot(xy[2 * starts[p]] - x, xy[2 * starts[p] + 1] - y), winding = 0;
  for (let i = 2 * starts[p]; i < 2 * starts[p + 1] - 2; i += 2) {
    const ax = x - xy[i], ay = y - xy[i + 1], dx = xy[i + 2] - xy[i], dy = xy[i + 3] - xy[i + 1];
    const share = Math.min(Math.max((ax * dx + ay * dy) / (dx * dx + dy * dy) || 0, 0), 1);
    gap = Math.min(gap, Math.hypot(ax - share * dx, ay - share * dy));
    if (ay >= 0 !== ay >= dy && (dx * ay - dy * ax) * dy > 0) winding += Math.sign(dy);
  }
  return { gap, winding };
}

// Find what lies under a pixel, in the highest layer that has anything there.
function pick(px, py) {
  const [x, y] = toMap(screenFrame(), px, py);
  for (const layer of scene.layers.filter((layer) => layer.visible).reverse()) {
    let best = null, reach = (REACH_PX + (layer.marker === "ring" ? 5 : 0)) / view.scale;
    for (const style of layer.styles.filter((style) => style.visible)) {
      const near = [...inBox(layer, style.paths, x - reach, y - reach, x + reach, y + reach)];
      const found = near.map((path) => ({ layer, style, path, row: layer.rows[path], ...measure(layer, path, x, y) }));
      for (const hit of found) {
        if (layer.shape === "areas") {
          if (found.reduce((sum, ring) => sum + (ring.row === hit.row) * ring.winding, 0)) return hit;
        } else if (hit.gap < reach) [best, reach] = [hit, hit.gap];
      }
    }
    if (best) return best;
  }
  return null;
}

// Users' text reaches the page only through here, as text.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function swatch(layer, style) {
  const node = element("span", `swatch ${layer.shape === "points" ? layer.marker : layer.shape}`);
  node.style.setProperty("--colour", style.colour);
  node.style.setProperty("--width", `${Math.round(style.width * 1.6)}px`);
  node.style.setProperty("--dash", style.dashed ? "dotted" : "solid");
  if (scene.casing && layer.shape === "lines") node.style.outline = `1px solid ${scene.casing}`;
  return node;
}

function show(hit, px, py, pin = false) {
  if (hit || hovered) refresh();
  [hovered, pinned, tip.hidden] = [hit, pin && Boolean(hit), !hit];
  tip.classList.toggle("pinned", pinned);
  canvas.classList.toggle("over", Boolean(hit));
  if (!hit) return;
  const { layer, style, row } = hit;
  const heading = layer.plain ? style.label : `${layer.name}: ${style.label}`;
  const facts = layer.columns
    .filter(({ texts, codes }) => texts[codes[row]])
    .flatMap(({ name, texts, codes }) => [element("dt", "", name), element("dd", "", texts[codes[row]])]);
  tip.replaceChildren(element("header", "", swatch(layer, style), heading), element("dl", "", ...facts));
  const { offsetWidth: width, offsetHeight: height } = tip;
  tip.style.left = `${px + width + 24 < innerWidth ? px + 16 : Math.max(px - width - 16, 8)}px`;
  tip.style.top = `${Math.max(Math.min(py + 16, innerHeight - height - 8), 8)}px`;
}

// Legend

function toggle(item) {
  [item.visible, overview] = [!item.visible, null];
  show(null);
  repaint();
  return item.visible;
}

function legendSection(layer) {
  const box = Object.assign(element("input", ""), { type: "checkbox", checked: layer.visible });
  const heading = element("label", "", box, element("span", "label", layer.name));
  const section = element("section", layer.visible ? "" : "off", heading);
  box.onchange = () => section.classList.toggle("off", !toggle(layer));
  if (layer.plain) heading.append(element("span", "total", layer.styles[0].total), swatch(layer, layer.styles[0]));
  for (const style of layer.plain ? [] : layer.styles) {
    const parts = [swatch(layer, style), element("span", "label", style.label), element("span", "total", style.total)];
    const button = Object.assign(element("button", "", ...parts), { title: style.label, ariaPressed: "true" });
    button.onclick = () => (button.ariaPressed = String(toggle(style)));
    section.append(button);
  }
  return section;
}

load().then((data) => {
  scene = data;
  byId("layers").append(...[...scene.backdrops, ...scene.layers].reverse().map(legendSection));
  byId("legend").open = innerWidth > 520;
  byId("credit").textContent = scene.credit;
  listen();
});
