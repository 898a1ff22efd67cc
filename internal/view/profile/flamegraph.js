"use strict";
// Names come from traced programs. They reach the page through textContent and title only.

const ROW = 20; // pixels
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const boxes = readBoxes(data.boxes);
const root = boxes[0];
const boxOf = new WeakMap();
let zoomed = root;
let matches = []; // by the index of a name

function readBoxes(numbers) {
  const all = [];
  const path = [];
  for (let i = 0; i < numbers.length; i += 3) {
    const [depth, name, total] = numbers.slice(i, i + 3);
    const caller = path[depth - 1];
    const box = { depth, name, total, self: total, start: 0, caller, callees: [] };
    if (caller) {
      box.start = caller.start + caller.total - caller.self;
      caller.self -= total;
      caller.callees.push(box);
    }
    path[depth] = box;
    all.push(box);
  }
  return all;
}

function amount(n) {
  if (data.weight === "calls" || data.weight === "events") return `${n.toLocaleString("en")} ${data.weight}`;
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => n >= size) ?? [1, "ns"];
  return `${Number((n / size).toPrecision(4))} ${unit}`;
}

const share = (n) => `${((100 * n) / (root.total || 1)).toFixed(1)}%`;
const describe = (box) => `${amount(box.total)} (${share(box.total)}), self ${amount(box.self)}: ${data.names[box.name]}`;

function colour(box) {
  const name = data.names[box.name];
  if (box === root || name.startsWith("[")) return "#c8c8c8";
  let hash = 0;
  for (const c of name) hash = (Math.imul(hash, 31) + c.codePointAt(0)) >>> 0;
  return `hsl(${8 + (hash % 45)} 90% ${62 + ((hash >>> 8) % 12)}%)`;
}

function element(box, left, width) {
  const div = document.createElement("div");
  div.className = "box";
  div.classList.toggle("caller", box.depth < zoomed.depth);
  div.classList.toggle("match", box !== root && matches[box.name] === true);
  Object.assign(div.style, { left: `${left}px`, width: `${width}px`, top: `${box.depth * ROW}px`, background: colour(box) });
  if (width > 24) div.textContent = data.names[box.name];
  div.title = describe(box);
  boxOf.set(div, box);
  return div;
}

function draw() {
  const width = $("graph").clientWidth;
  const scale = width / (zoomed.total || 1);
  const drawn = document.createDocumentFragment();
  for (let box = zoomed; box; box = box.caller) drawn.append(element(box, 0, width));
  let deepest = zoomed.depth;
  for (const todo = [...zoomed.callees]; todo.length > 0; ) {
    const box = todo.pop();
    if (box.total * scale < 0.5) continue;
    drawn.append(element(box, (box.start - zoomed.start) * scale, box.total * scale));
    deepest = Math.max(deepest, box.depth);
    for (const callee of box.callees) todo.push(callee);
  }
  $("graph").style.height = `${(deepest + 1) * ROW}px`;
  $("graph").replaceChildren(drawn);
  $("details").textContent = describe(zoomed);
  $("reset").disabled = zoomed === root;
}

function zoom(box) {
  zoomed = box;
  draw();
}

function search() {
  const text = $("search").value.toLowerCase();
  matches = data.names.map((name) => text !== "" && name.toLowerCase().includes(text));
  let sum = 0;
  let end = 0; // of the last match; a match inside it is counted already
  for (const box of boxes) {
    if (box !== root && matches[box.name] && box.start >= end) {
      sum += box.total;
      end = box.start + box.total;
    }
  }
  $("matched").textContent = text === "" ? "" : `matched ${amount(sum)} (${share(sum)})`;
  draw();
}

document.title = $("title").textContent = data.title || "Flame graph";
$("notes").textContent = (data.notes ?? []).join("\n");
$("graph").addEventListener("click", (e) => zoom(boxOf.get(e.target) ?? zoomed));
$("graph").addEventListener("mouseover", (e) => {
  $("details").textContent = describe(boxOf.get(e.target) ?? zoomed);
});
$("search").addEventListener("input", search);
$("reset").addEventListener("click", () => zoom(root));
addEventListener("resize", draw);
addEventListener("keydown", (e) => {
  if (e.key === "Escape") zoom(root);
  if (e.key === "/" && e.target !== $("search")) {
    e.preventDefault();
    $("search").focus();
  }
});
draw();
