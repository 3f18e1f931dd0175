// The table's filter. Its conditions mean what they mean after --where, in load/filters.py.
"use strict";

class Mistake extends Error {}

const asNumber = (text) => (text.trim() === "" ? NaN : Number(text));

function equals(value, shown, text) {
  if (typeof value === "number") return value === asNumber(text) || [shown, shown.split(/[ /]/)[0]].includes(text);
  if (value === null) return ["none", "null", "-"].includes(text.toLowerCase());
  if (typeof value === "boolean") return text.toLowerCase() === String(value);
  if (!Array.isArray(value)) return text === shown;
  const items = text.replace(/^\[|\]$/g, "").split(",").map((item) => item.replace(/^[ '"]+|[ '"]+$/g, "")).filter(Boolean);
  return items.length === value.length && value.every((item, n) => equals(item, String(item), items[n]));
}

const usersKeys = () => new Set([...Object.keys(DATA.common), ...DATA.trials.flatMap((trial) => Object.keys(trial.params))]);

// A user's key wins over a name of ours. Any column can be named by its heading, and `steps` as `step` too.
function readerOf(name, columns) {
  const theirs = usersKeys();
  const spellings = [name, name.replaceAll("-", "_")];
  const own = spellings.find((each) => theirs.has(each));
  if (own) return (trial) => lookUp(trial, own);
  if (name === "value" || DATA.trials.some((trial) => trial.metric === name)) {
    return (trial) => (name === "value" || trial.metric === name ? [factOf(trial, "value"), trial.shown] : [null, "-"]);
  }
  const headings = [name, `${name}s`, name === "rank" && "#"].filter(Boolean).map((each) => each.toLowerCase());
  const column = columns.find((each) => !each.isState && headings.includes(each.name.toLowerCase()));
  if (column) return (trial) => [column.value(trial), String(column.text(trial))];
  const fact = spellings.find((each) => DATA.facts.includes(each));
  if (fact) return (trial) => lookUp(trial, fact);
  if (name === "group") return (trial) => [trial.group, trial.group];
  const known = new Set([...columns.map((each) => each.name), ...DATA.facts]);
  throw new Mistake(`No trial has a key “${name}”. Choose from ${[...known].slice(0, 40).join(", ")}.`);
}

function conditionOf(name, read, sign, wanted) {
  if (!wanted) throw new Mistake(`“${name}${sign}” needs a value.`);
  if (sign.startsWith("<") || sign.startsWith(">")) {
    const bound = asNumber(unquoted(wanted));
    if (Number.isNaN(bound)) throw new Mistake(`“${sign}” needs a number, such as 0.1 or 1e-4.`);
    const holds = (value) => ({ "<": value < bound, "<=": value <= bound, ">": value > bound, ">=": value >= bound })[sign];
    return (trial) => typeof read(trial)[0] === "number" && holds(read(trial)[0]);
  }
  const choices = [wanted, ...(wanted.match(new RegExp(VALUE, "g")) ?? [])].map(unquoted);
  const unknown = choices.slice(1).find((choice) => !DATA.states.includes(choice));
  if (name === "state" && unknown && !usersKeys().has(name)) {
    throw new Mistake(`“${unknown}” is none of the states ${DATA.states.join(", ")}.`);
  }
  return (trial) => {
    const [value, shown] = read(trial);
    return (Array.isArray(value) ? choices.slice(0, 1) : choices).some((choice) => equals(value, shown, choice)) !== (sign === "!=");
  };
}

function valuesThereAre(name, read) {
  const values = [...new Set(DATA.trials.map((trial) => shortened(read(trial)[1], 40)))];
  return `${name} is ${values.slice(0, 8).join(", ")}${values.length > 8 ? ", …" : ""}`;
}

// Quotes keep spaces and commas. One opens only at the start of a word or of a value, so that `it's` stays as typed.
const QUOTED = String.raw`"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’`;
const VALUE = String.raw`(?:${QUOTED})(?![^\s,])|[^\s,]+`;
const TERM = new RegExp(String.raw`(${QUOTED}|[^\s=!<>"']+)\s*(==|!=|<=|>=|=|<|>)\s*((?:(?:${VALUE})(?:\s*,\s*)?(?<=,\s*))*(?:${VALUE})?)|((?:${QUOTED})(?!\S)|\S+)`, "g");
const unquoted = (text) => (new RegExp(`^(?:${QUOTED})$`).test(text) ? text.slice(1, -1) : text);

// The trials that meet every condition and hold every other word, and a hint if there is none.
function filtered(typed, columns, textOf) {
  const readers = new Map();
  try {
    const tests = [...typed.matchAll(TERM)].map(([, key, sign, wanted, word]) => {
      if (word) return (trial) => textOf(trial).toLowerCase().includes(unquoted(word).toLowerCase());
      const name = unquoted(key);
      readers.set(name, readerOf(name, columns));
      return conditionOf(name, readers.get(name), sign, wanted);
    });
    // A mean has no seed or fold of its own, so a condition on those is met by its runs alone.
    const applies = (trial) => !trial.band || [...readers.values()].every((read) => read(trial)[0] !== null);
    const kept = DATA.trials.filter((trial) => applies(trial) && tests.every((test) => test(trial)));
    const there = [...readers].map(([name, read]) => valuesThereAre(name, read));
    return [kept, kept.length ? "" : `${["No trial matches", ...there].join("; ")}.`];
  } catch (error) {
    if (error instanceof Mistake) return [[], error.message];
    throw error;
  }
}
