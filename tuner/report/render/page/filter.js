// The table's filter. Its conditions mean what they mean after --where, in load/filters.py.
"use strict";

class Mistake extends Error {}

const asNumber = (text) => (text.trim() === "" ? NaN : Number(text));

function equals(value, shown, text) {
  if (typeof value === "number") return value === asNumber(text);
  if (value === null) return ["none", "null", "-"].includes(text.toLowerCase());
  if (typeof value === "boolean") return text.toLowerCase() === String(value);
  if (!Array.isArray(value)) return text === shown;
  const items = text.replace(/^\[|\]$/g, "").split(",").map((item) => item.replace(/^[ '"]+|[ '"]+$/g, "")).filter(Boolean);
  return items.length === value.length && value.every((item, n) => equals(item, String(item), items[n]));
}

const usersKeys = () => new Set([...Object.keys(DATA.common), ...DATA.trials.flatMap((trial) => Object.keys(trial.params))]);

// A user's key wins over a name of ours.
function readerOf(name) {
  const theirs = usersKeys();
  const key = [name, name.replaceAll("-", "_")].find((each) => theirs.has(each) || DATA.facts.includes(each));
  if (key) return (trial) => lookUp(trial, key);
  if (name === DATA.metric) return (trial) => [factOf(trial, "value"), trial.shown];
  if (name === "rank" || name === "#") return (trial) => [trial.rank, String(trial.rank ?? "-")];
  if (name === "group") return (trial) => [trial.group, trial.group];
  throw new Mistake(`No trial has a key “${name}”. Choose from ${[...new Set([...DATA.keys, ...DATA.facts])].join(", ")}.`);
}

function conditionOf(name, sign, wanted) {
  const read = readerOf(name);
  if (!wanted) throw new Mistake(`“${name}${sign}” needs a value.`);
  if (sign.startsWith("<") || sign.startsWith(">")) {
    const bound = asNumber(wanted);
    if (Number.isNaN(bound)) throw new Mistake(`“${sign}” needs a number, such as 0.1 or 1e-4.`);
    const holds = (value) => ({ "<": value < bound, "<=": value <= bound, ">": value > bound, ">=": value >= bound })[sign];
    return (trial) => typeof read(trial)[0] === "number" && holds(read(trial)[0]);
  }
  const choices = [wanted, ...wanted.split(",").map((choice) => choice.trim())];
  const unknown = choices.slice(1).find((choice) => !DATA.states.includes(choice));
  if (name === "state" && unknown && !usersKeys().has(name)) {
    throw new Mistake(`“${unknown}” is none of the states ${DATA.states.join(", ")}.`);
  }
  return (trial) => {
    const [value, shown] = read(trial);
    return (Array.isArray(value) ? [wanted] : choices).some((choice) => equals(value, shown, choice)) !== (sign === "!=");
  };
}

function valuesThereAre(name) {
  const read = readerOf(name);
  const values = [...new Set(DATA.trials.map((trial) => read(trial)[1]))];
  return `${name} is ${values.slice(0, 8).join(", ")}${values.length > 8 ? ", …" : ""}`;
}

// The trials that meet every condition and hold every other word, and a hint if there is none.
function filtered(typed, textOf) {
  const words = typed.replace(/\s*(==|!=|<=|>=|=|<|>|,)\s*/g, "$1").match(/(?:[^\s"]|"[^"]*"?)+/g) ?? [];
  const parsed = words.map((word) => word.replaceAll('"', "")).map((word) => word.match(/^([^=!<>]+)(==|!=|<=|>=|=|<|>)(.*)$/) ?? [word]);
  try {
    const tests = parsed.map(([word, name, sign, wanted]) =>
      name ? conditionOf(name, sign, wanted) : (trial) => textOf(trial).toLowerCase().includes(word.toLowerCase()));
    const kept = DATA.trials.filter((trial) => tests.every((test) => test(trial)));
    const names = [...new Set(parsed.map(([, name]) => name).filter(Boolean))];
    return [kept, kept.length ? "" : `${["No trial matches", ...names.map(valuesThereAre)].join("; ")}.`];
  } catch (error) {
    if (error instanceof Mistake) return [[], error.message];
    throw error;
  }
}
