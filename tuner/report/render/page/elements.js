// The page's data, and ways to change the page that leave the reader's place in it alone.
"use strict";

let DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

function element(tag, properties = {}, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Makes `old` look like `fresh` by changing only what differs, so that scrolling, focus and selected text survive.
function morph(old, fresh) {
  const children = [...fresh.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, n) => {
    const there = old.childNodes[n];
    if (!there) old.append(child);
    else if (there.nodeName !== child.nodeName) there.replaceWith(child);
    else if (there.isEqualNode(child)) return;
    else if (child.nodeType === Node.TEXT_NODE) there.data = child.data;
    else {
      for (const { name } of [...there.attributes]) if (!child.hasAttribute(name)) there.removeAttribute(name);
      for (const { name, value } of child.attributes) there.setAttribute(name, value);
      morph(there, child);
    }
  });
}

const shortened = (text, width) => {
  const letters = [...String(text)];
  return letters.length > width ? `${letters.slice(0, width >> 1).join("")}…${letters.slice(1 - (width >> 1)).join("")}` : String(text);
};

// Long text wraps in a box of its own, so that a path or a prompt does not widen its table.
const boxed = (text) => (String(text).length > 24 ? element("div", { className: "long" }, [text]) : text);

const fill = (target, children) => morph(target, element("div", {}, children));

// A child for each name, in order. One that was there before is kept, with its plots and controls.
function childrenFor(parent, names, make) {
  const before = new Map([...parent.children].map((child) => [child.dataset.name, child]));
  const children = names.map((name) => before.get(name) ?? make());
  for (const old of before.values()) {
    if (children.includes(old)) continue;
    for (const each of [old, ...old.querySelectorAll(".plot")]) if (each.matches(".js-plotly-plot")) Plotly.purge(each);
    old.remove();
  }
  children.forEach((child, n) => {
    child.dataset.name = names[n];
    if (parent.children[n] !== child) parent.insertBefore(child, parent.children[n] ?? null);
  });
  return children;
}

const fromTemplate = (id) => () => byId(id).content.firstElementChild.cloneNode(true);

// The reader's own choice stays, if it is still on offer.
function offer(select, labels, values = labels) {
  fill(select, labels.map((label, n) => new Option(label, values[n])));
  select.value = values.includes(select.dataset.chosen) ? select.dataset.chosen : values[0];
}

// A hyperparameter, or else one of tune's own facts about a trial: the value, and how it is written.
function lookUp(trial, key) {
  for (const values of [trial.params, DATA.common]) if (Object.hasOwn(values, key)) return values[key];
  const value = DATA.facts.includes(key) ? factOf(trial, key) : null;
  return [value, String(value ?? "-")];
}

const factOf = (trial, name) => trial.facts[DATA.facts.indexOf(name)];
