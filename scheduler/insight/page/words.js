// Numbers, times and names, for people.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: 2 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part) => `${(100 * part).toLocaleString("en", { maximumFractionDigits: 1 })}%`;
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);
export const inOrder = new Intl.Collator("en", { numeric: true }).compare;
export const amounts = (byResource) => Object.entries(byResource).map(([name, amount]) => `${amount} ${name}`).join(", ");

/** As the commands write it. */
export function age(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["m", 60]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)}${unit}`;
  }
  return `${Math.max(Math.round(seconds), 0)}s`;
}

export const moment = (date) =>
  date.toLocaleString("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" });

export function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
